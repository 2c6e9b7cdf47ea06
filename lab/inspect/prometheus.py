"""A survey in Prometheus's text format, for node_exporter's textfile collector."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from lab.inspect.estimate import SavingEstimate
from lab.inspect.survey import Survey
from lab.words import visible

MIB = 1 << 20


def _quoted(value: str) -> str:
    lines = (visible(line).replace("\\", "\\\\").replace('"', '\\"') for line in value.split("\n"))
    return '"' + "\\n".join(lines) + '"'


def _family(
    name: str, meaning: str, samples: Iterable[tuple[Mapping[str, str], float | None]], kind: str = "gauge"
) -> Iterator[str]:
    """Write one metric. What is not known is left out, never given as 0."""
    known = [(labels, value) for labels, value in samples if value is not None]
    if known:
        yield f"# HELP ksmlab_{name} {meaning}"
        yield f"# TYPE ksmlab_{name} {kind}"
    for labels, value in known:
        spelt = ",".join(f"{key}={_quoted(text)}" for key, text in labels.items())
        braces = "{" + spelt + "}" if spelt else ""
        yield f"ksmlab_{name}{braces} {value:.15g}"


def _single(name: str, meaning: str, value: float | None) -> Iterator[str]:
    return _family(name, meaning, [({}, value)])


def _bytes(mib: float | None) -> int | None:
    return None if mib is None else round(mib * MIB)


def _labels(owner: Mapping[str, Any]) -> dict[str, str]:
    """Only a process has labels. Its name need not be unique, and one repeated series would void the whole file."""
    if "pid" not in owner:
        return {}
    return {"name": owner["name"], "pid": str(owner["pid"]), "kind": "vm" if owner["vm"] else "other"}


def _sizes(prefix: str, owners: Sequence[Mapping[str, Any]], **meanings: str) -> Iterator[str]:
    """Write each owner's field NAME_mib as the metric NAME_bytes, for each NAME that is given a meaning."""
    for name, meaning in meanings.items():
        samples = [(_labels(owner), _bytes(owner[f"{name}_mib"])) for owner in owners]
        yield from _family(f"{prefix}{name}_bytes", meaning, samples)


def _host(survey: Survey) -> Iterator[str]:
    cpu = survey["ksmd_cpu_percent"]
    yield from _single("scanning", "1 if ksmd runs.", survey["state"] == "scanning")
    yield from _single("side_channel_open", "1 if ksmd runs or pages are still merged.", survey["risk"] is not None)
    yield from _single("all_processes_visible", "0 if run without root.", survey["all_processes_visible"])
    yield from _single("ksmd_cpu_ratio", "The share of one CPU that ksmd took.", None if cpu is None else cpu / 100)
    yield from _family("full_scans_total", "ksmd's passes.", [({}, survey["counters"]["full_scans"])], "counter")
    yield from _sizes(
        "",
        [survey],
        saved="What KSM saves now, by the page tables.",
        unmerge_needs="The most that unmerging would need, by KSM's counters.",
        memory="The host's MemTotal.",
        available="The host's MemAvailable, and what ZFS's cache can give back.",
    )
    numeric = [({"setting": name}, int(value)) for name, value in survey["settings"].items() if value.isdigit()]
    yield from _family("setting", "A numeric file of /sys/kernel/mm/ksm.", numeric)
    named = [({"manager": name}, 1) for name in survey["managers"]]
    yield from _family("manager_info", "Something that writes KSM's settings.", named)


def _processes(processes: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    yield from _sizes(
        "process_",
        processes,
        resident="Resident guest RAM or mergeable memory.",
        pss="The same, with shared pages divided among their users.",
        saved="The process's share of what KSM saves now.",
    )
    blocked = []
    for process in processes:
        for obstacle in process["unmergeable"]:
            blocked.append((_labels(process) | {"reason": obstacle["reason"]}, _bytes(obstacle["resident_mib"])))
    yield from _family("process_unmergeable_bytes", "Resident memory that KSM cannot take.", blocked)


def _estimate(estimate: SavingEstimate) -> Iterator[str]:
    yield from _sizes(
        "estimate_",
        [estimate],
        saving="What KSM would save once level, with what it saves now.",
        zero="The part of that saving that is pages of zeros.",
        resident="The memory that KSM can take, as if none were merged.",
        error="Half the width of the saving's 95% interval, from sampling.",
    )
    yield from _single("estimate_left_out", "Processes that ended or could not be read.", len(estimate["left_out"]))
    yield from _sizes("process_estimate_", estimate["processes"], saving="The process's share of what KSM would save.")


def exposition(survey: Survey) -> str:
    lines = [*_host(survey), *_processes(survey["processes"])]
    if "estimate" in survey:
        lines += _estimate(survey["estimate"])
    return "".join(f"{line}\n" for line in lines)
