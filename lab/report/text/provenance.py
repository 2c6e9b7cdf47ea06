"""Where a run's numbers came from: its recorded facts, how they differ from another's, and how to repeat it."""

import csv
import hashlib
import io
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from lab import paths
from lab.analysis.setting import KEYS, Setting
from lab.plan.model import PRIVATE_KEYS, Plan
from lab.plan.values import spell_counts
from lab.plan.workload import DISK
from lab.report.study import Study, labelled
from lab.report.text.phrases import NOT_AVAILABLE, TextTable
from lab.results.export import guest_ram_mib, predates_twins
from lab.results.run import Run
from lab.words import counted, flag_for

# Given as flags even at their defaults. Any other key is given with --set, where it is not at its default.
_FLAGS = (
    "vms",
    "ksm",
    "concurrency",
    "seconds",
    "requests",
    "repeats",
    "guest",
    "workload",
    "disk",
    "user_data",
    "accel",
    "pairing",
    "seed",
)
_OWN_FILES = ("disk", "user_data")
MOST_LEVELS_SHOWN = 20


def _text(value: Any) -> str:
    """As a flag takes it. A list's items are quoted as in CSV, so that one may be empty or hold a comma."""
    if isinstance(value, list):
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(map(_text, value))
        return line.getvalue()
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _flatten(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            value = {str(place): item for place, item in enumerate(value, 1)}
        flat |= _flatten(f"{prefix}{key}.", value) if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def _read(path: Path) -> bytes | None:
    with suppress(OSError, ValueError):
        return path.read_bytes()
    return None


def _absent(key: str) -> str:
    return "not set" if key.startswith(("plan.", "contrast.")) else NOT_AVAILABLE


def lab(study: Study) -> str:
    info = study.run.info
    commit, *changes = (info.commit or "").partition("+")
    return f"ksmlab {info.ksmlab}" + (f" (commit {commit[:12]}{''.join(changes)})" if commit else "")


def origin(study: Study) -> str:
    info = study.run.info
    host = f" on {info.host['cpu']}" if info.host.get("cpu") else ""
    made = f"Imported on {info.started[:10]}" if info.imported else f"Measured on {info.started[:10]}{host}"
    return f"{made}, with {lab(study)}: {counted(len(study.valid), 'valid measurement')}."


def facts(study: Study) -> dict[str, str]:
    """All that the run records of its host and settings, one line each."""
    run = study.run
    values = run.info.model_dump(mode="json", exclude={"format", "seed", "measurements"})
    values["plan"] = {key: value for key, value in values["plan"].items() if key not in ("contrast", "description")}
    if not run.info.imported:
        values["plan"]["pairing"] = study.pairing
    values["guest_ram_mib"] = sorted({fleet.memory_mib for fleet in run.info.fleets}) or guest_ram_mib(run, {})
    values["balancer_merged"] = sorted(study.balancer_merged)
    for copy in [run.folder / "workload.toml", *sorted(run.folder.glob("workloads/*.toml"))]:
        if text := _read(copy):
            values[copy.relative_to(run.folder).as_posix()] = f"sha256:{hashlib.sha256(text).hexdigest()[:16]}"
    # A user's disk boots its own kernel, which leaves these to describe the balancer alone.
    on_disks = [fleet for fleet in values["fleets"] if fleet.get("disk")]
    if on_disks and on_disks[0] is values["fleets"][0]:
        on_disks.append(values)
    for described in on_disks:
        described |= {f"balancer_{key}": described.pop(key) for key in ("image", "kernel_args")}
    flat = _flatten("", values)
    return {key: _absent(key) if value in (None, []) else _text(value) or '""' for key, value in flat.items()}


def _row_facts(study: Study) -> dict[str, str]:
    """An imported run has no plan, so its rows must speak for it."""
    settings = {Setting.of(point) for point in study.points}
    seen = {key: {_text(setting[key]) for setting in settings if setting[key] is not None} for key in KEYS}
    seen |= {key: {str(getattr(point, key)) for point in study.points} for key in ("vms", "label")}
    return {
        f"rows.{key}": _text(sorted(texts, key=lambda text: (len(text), text))[:MOST_LEVELS_SHOWN])
        for key, texts in seen.items()
        if texts
    }


def differences(studies: Sequence[Study]) -> TextTable:
    names = [one.name for one in labelled(studies)]
    any_imported = any(study.run.info.imported for study in studies)
    known = [facts(study) | (_row_facts(study) if any_imported else {}) for study in studies]
    keys = dict.fromkeys(key for own in known for key in own)
    rows = [[key, *(own.get(key, _absent(key)) for own in known)] for key in keys]
    return TextTable("", ["", *names], [row for row in rows if len(set(row[1:])) > 1], tuple(range(len(names) + 1)))


class Repetition(NamedTuple):
    command: str
    notes: list[str]


def _workload(run: Run, name: str, copy: str) -> str:
    """The shipped workload's name if that is what ran, or else the run's own copy."""
    text = _read(run.folder / copy)
    is_shipped = text is None or text == _read(paths.IMAGES / "workloads" / f"{name}.toml")
    return name if is_shipped else f"./{run.name}/{copy}"


def repetition(study: Study) -> Repetition:
    run, defaults = study.run, Plan().model_dump(mode="json")
    plan = {key: value for key, value in run.info.plan.items() if key != "description"}
    plan["pairing"] = study.pairing
    vary, private = dict(plan.pop("vary", None) or {}), [key for key in PRIVATE_KEYS if plan.pop(key, None)]
    if "workload" in vary:
        vary["workload"] = [_workload(run, name, f"workloads/{name}.toml") for name in vary["workload"]]
    elif "workload" in plan:
        plan["workload"] = _workload(run, plan["workload"], "workload.toml")
    # The run knows the user's files only by their digests.
    if plan.get("workload") and run.info.plan["workload"] == DISK:
        del plan["workload"]
    own = [key for key in _OWN_FILES if plan.get(key) or key in vary]
    plan |= {key: key.upper() for key in own if plan.get(key)}
    if "disk" in vary:
        vary["disk"] = [level and f"DISK-{level}" for level in vary["disk"]]
    words = ["sudo", "ksmlab", "sweep"]
    for key, value in _flatten("", plan).items():
        if value is not None and key not in vary and (key in _FLAGS or value != defaults.get(key)):
            text = spell_counts(value) if key == "vms" else _text(value)
            words += [flag_for(key), text] if key in _FLAGS else ["--set", f"{key}={text}"]
    for key, levels in vary.items():
        words += ["--vary", f"{key}={_text(levels)}"]
    notes = {
        "Run it in the folder that holds the run's folder, which has the workload.": any(
            f"./{run.name}/" in word for word in words
        ),
        f"Add your own {', '.join(map(flag_for, private))}: a run does not store private settings.": bool(private),
        f"Put your own files in place of {' and '.join(map(str.upper, own))}: a run stores only their digests.": bool(
            own
        ),
        "A workload's copy has its files' digests in place of their paths: put the paths back.": "workload" in vary
        and any(fleet.disk for fleet in run.info.fleets),
        "This run merged the balancer along with the guests. A new one leaves it unmerged.": predates_twins(run.info)
        and not plan.get("balancer_with_guests"),
        "In this run the twins swapped roles. In a new one KSM never touches the baseline's guests.": any(
            point.roles_swapped for point in study.points
        ),
    }
    return Repetition(shlex.join(words), [note for note, applies in notes.items() if applies])
