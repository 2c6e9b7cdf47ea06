"""A survey in Prometheus's text format, for node_exporter's textfile collector."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from lab.inspect.estimate import SavingEstimate
from lab.inspect.survey import Survey
from lab.words import visible

Sample = tuple[Mapping[str, str], float | None]
MIB = 1 << 20


def _quoted(value: str) -> str:
    lines = (visible(line).replace("\\", "\\\\").replace('"', '\\"') for line in value.split("\n"))
    return '"' + "\\n".join(lines) + '"'


def _family(name: str, meaning: str, samples: Iterable[Sample], kind: str = "gauge") -> Iterator[str]:
    """What is not known is left out, never given as 0."""
    known = [(labels, value) for labels, value in samples if value is not None]
    if known:
        yield f"# HELP ksmlab_{name} {meaning}"
        yield f"# TYPE ksmlab_{name} {kind}"
    for labels, value in known:
        spelt = ",".join(f"{key}={_quoted(text)}" for key, text in labels.items())
        yield f"ksmlab_{name}{f'{{{spelt}}}' if spelt else ''} {value:.15g}"


def _one(name: str, meaning: str, value: float | None, kind: str = "gauge") -> Iterator[str]:
    return _family(name, meaning, [({}, value)], kind)


def _bytes(mib: float | None) -> int | None:
    return None if mib is None else round(mib * MIB)


def _who(process: Mapping[str, Any]) -> dict[str, str]:
    # Names need not be unique, and one repeated series would void the whole file.
    return {"name": process["name"], "pid": str(process["pid"]), "kind": "vm" if process["vm"] else "other"}


def _host(found: Survey) -> Iterator[str]:
    cpu = found["ksmd_cpu_percent"]
    yield from _one("scanning", "1 if ksmd runs.", found["state"] == "scanning")
    yield from _one("side_channel_open", "1 if ksmd runs or pages are still merged.", found["risk"] is not None)
    yield from _one("all_processes_visible", "0 if run without root.", found["all_processes_visible"])
    yield from _one("ksmd_cpu_ratio", "The share of one CPU that ksmd took.", None if cpu is None else cpu / 100)
    yield from _one("full_scans_total", "ksmd's passes.", found["counters"]["full_scans"], "counter")
    for name, meaning, mib in (
        ("saved", "What KSM saves now, by the page tables.", found["saved_mib"]),
        ("unmerge_needs", "The most that unmerging would need, by KSM's counters.", found["unmerge_needs_mib"]),
        ("memory", "The host's MemTotal.", found["memory_mib"]),
        ("available", "The host's MemAvailable.", found["available_mib"]),
    ):
        yield from _one(f"{name}_bytes", meaning, _bytes(mib))
    numeric = [({"setting": name}, int(value)) for name, value in found["settings"].items() if value.isdigit()]
    yield from _family("setting", "A numeric file of /sys/kernel/mm/ksm.", numeric)
    named = [({"manager": name}, 1) for name in found["managers"]]
    yield from _family("manager_info", "Something that writes KSM's settings.", named)


def _processes(processes: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    for name, meaning in (
        ("resident", "Resident guest RAM or mergeable memory."),
        ("pss", "The same, with shared pages divided among their users."),
        ("saved", "The process's share of what KSM saves now."),
    ):
        sizes = [(_who(process), _bytes(process[f"{name}_mib"])) for process in processes]
        yield from _family(f"process_{name}_bytes", meaning, sizes)
    blocked = [
        (_who(one) | {"reason": obstacle["reason"]}, _bytes(obstacle["resident_mib"]))
        for one in processes
        for obstacle in one["unmergeable"]
    ]
    yield from _family("process_unmergeable_bytes", "Resident memory that KSM cannot take.", blocked)


def _estimate(estimate: SavingEstimate) -> Iterator[str]:
    for name, meaning, mib in (
        ("saving", "What KSM would save once level, with what it saves now.", estimate["saving_mib"]),
        ("zero", "The part of that saving that is pages of zeros.", estimate["zero_mib"]),
        ("resident", "The memory that KSM can take, as if none were merged.", estimate["resident_mib"]),
        ("error", "Half the width of the saving's 95% interval, from sampling.", estimate["error_mib"]),
    ):
        yield from _one(f"estimate_{name}_bytes", meaning, _bytes(mib))
    yield from _one("estimate_left_out", "Processes that ended or could not be read.", len(estimate["left_out"]))
    shares = [(_who(one), _bytes(one["saving_mib"])) for one in estimate["processes"]]
    yield from _family("process_estimate_saving_bytes", "The process's share of what KSM would save.", shares)


def exposition(found: Survey) -> str:
    lines = [*_host(found), *_processes(found["processes"])]
    if "estimate" in found:
        lines += _estimate(found["estimate"])
    return "".join(f"{line}\n" for line in lines)
