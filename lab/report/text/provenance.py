"""Where a run's numbers came from: its recorded facts, how they differ from another's, and how to repeat it."""

import hashlib
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from lab import paths
from lab.plan import attachments, forms
from lab.plan.factors import LISTED
from lab.plan.model import PRIVATE_KEYS
from lab.plan.values import spell
from lab.plan.workload import DISK, Workload
from lab.report.study import Study, labelled
from lab.report.text.phrases import NOT_AVAILABLE, TextTable
from lab.results.run import Run
from lab.words import counted, flag_for

MOST_LEVELS_SHOWN = 20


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


def _settled_plan(run: Run) -> dict[str, Any]:
    """The plan with the values that were used, also where it left them to the workload, the image or the host."""
    info = run.info
    plan = {key: value for key, value in info.plan.items() if key not in ("contrast", "description")}
    if info.imported:
        return plan
    used: dict[str, Any] = dict(info.ksm_found)
    # A run that varies the workload has no such copy.
    with suppress(OSError, ValueError, RecursionError):
        text = "" if plan.get("workload") == DISK else (run.folder / "workload.toml").read_text(encoding="utf-8")
        used |= Workload.model_validate(tomllib.loads(text)).model_dump()
    if not any(fleet.disk for fleet in info.fleets):
        used["interface"] = None
    # These are known only where all fleets agree.
    releases = {None if fleet.disk else fleet.image.get("release") for fleet in info.fleets}
    firmwares = {(fleet.disk or {}).get("firmware") for fleet in info.fleets}
    used |= {key: values.pop() for key, values in (("release", releases), ("firmware", firmwares)) if len(values) == 1}
    return plan | {key: used.get(key) for key in plan if plan[key] is None and key not in info.grid} | info.fixed


def facts(study: Study) -> dict[str, str]:
    """All that the run records of its host and settings, one line each."""
    run = study.run
    values = run.info.model_dump(mode="json", exclude={"format", "seed", "measurements", "grid", "fixed"})
    values["plan"] = _settled_plan(run)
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
    return {key: _absent(key) if value in (None, []) else spell(value) or '""' for key, value in flat.items()}


def _row_facts(study: Study) -> dict[str, str]:
    """An imported run has no plan, so its rows must speak for it."""
    info = study.run.info
    levels = {key: [level] for key, level in info.fixed.items()} | info.grid
    levels |= {key: list({getattr(row, key) for row in study.rows}) for key in ("vms", "label")}
    spelt = {key: [spell(level) for level in levels[key] if level is not None] for key in levels}
    return {
        f"rows.{key}": spell(sorted(texts, key=lambda text: (len(text), text))[:MOST_LEVELS_SHOWN])
        for key, texts in spelt.items()
        if texts
    }


def differences(studies: Sequence[Study]) -> TextTable:
    names = [run.name for run in labelled(studies)]
    any_imported = any(study.run.info.imported for study in studies)
    known = [facts(study) | (_row_facts(study) if any_imported else {}) for study in studies]
    keys = dict.fromkeys(key for own in known for key in own)
    rows = [[key, *(own.get(key, _absent(key)) for own in known)] for key in keys]
    return TextTable("", ["", *names], [row for row in rows if len(set(row[1:])) > 1], tuple(range(len(names) + 1)))


class Repetition(NamedTuple):
    command: str
    notes: list[str]


def _workload(run: Run, name: str) -> str:
    """The shipped workload's name if that is what ran, or else the run's own copy."""
    copy = f"workloads/{name}.toml" if "workload" in run.info.plan.get("vary", {}) else "workload.toml"
    text = _read(run.folder / copy)
    is_shipped = text is None or text == _read(paths.IMAGES / "workloads" / f"{name}.toml")
    return name if is_shipped else f"./{run.name}/{copy}"


def repetition(study: Study) -> Repetition:
    run = study.run
    plan = forms.as_file(run.info.plan | {"description": None})
    vary = plan.get("vary", {})
    if plan.get("workload") == DISK:
        del plan["workload"]
    forms.rename(plan, "workload", lambda name: _workload(run, name))
    # The run knows the user's files only by their digests.
    own = [key for key in attachments.KEYS if key in plan or key in vary]
    plan |= {key: key.upper() for key in own if key in plan}
    if "disk" in vary:
        forms.rename(plan, "disk", lambda digest: f"DISK-{digest}")
    # An older run's headline need not be the first level, which a new run would take.
    for key in LISTED:
        headline = getattr(run.info.contrast, key)
        if headline in plan.get(key, [])[1:]:
            plan.setdefault("contrast", {})[key] = headline
    command = shlex.join(["sudo", "ksmlab", "sweep", *forms.as_flags(plan)])

    notes = []
    if any(f"./{run.name}/" in str(name) for name in vary.get("workload", [plan.get("workload")])):
        notes.append("Run it in the folder that holds the run's folder, which has the workload.")
    if private := [flag_for(key) for key in PRIVATE_KEYS if run.info.plan.get(key)]:
        notes.append(f"Add your own {', '.join(private)}: a run does not store private settings.")
    if own:
        notes.append(
            f"Put your own files in place of {' and '.join(map(str.upper, own))}: a run stores only their digests."
        )
    if "workload" in vary and any(fleet.disk for fleet in run.info.fleets):
        notes.append("A workload's copy has its files' digests in place of their paths: put the paths back.")
    if run.info.format == 1 and not plan.get("balancer_with_guests"):
        notes.append("This run merged the balancer along with the guests. A new one leaves it unmerged.")
    if any(row.roles_swapped for row in study.rows):
        notes.append("In this run the twins swapped roles. In a new one KSM never touches the baseline's guests.")
    return Repetition(command, notes)
