"""Where a run's numbers came from: its recorded facts, how they differ from another's, and how to repeat it."""

import hashlib
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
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
    """Turn nested values into one level with dotted keys, such as `fleets.1.image.kernel`."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            value = {str(place): item for place, item in enumerate(value, 1)}
        if isinstance(value, dict):
            flat |= _flatten(f"{prefix}{key}.", value)
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _read(path: Path) -> bytes | None:
    with suppress(OSError, ValueError):
        return path.read_bytes()
    return None


def _absent(key: str) -> str:
    """The words for a fact without a value: the user left it out, or the run did not record it."""
    return "not set" if key.startswith(("plan.", "contrast.")) else NOT_AVAILABLE


def lab(study: Study) -> str:
    info = study.run.info
    commit, plus, changes = (info.commit or "").partition("+")
    if commit:
        return f"ksmlab {info.ksmlab} (commit {commit[:12]}{plus}{changes})"
    return f"ksmlab {info.ksmlab}"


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
    # The workload supplies defaults. A run that varies the workload has no single copy to read them from.
    workload = Workload() if plan.get("workload") == DISK else run.workload()
    if workload:
        used |= workload.model_dump()
    if not any(fleet.disk for fleet in info.fleets):
        used["interface"] = None
    # The release and the firmware are known only where all fleets agree.
    releases = {None if fleet.disk else fleet.image.get("release") for fleet in info.fleets}
    if len(releases) == 1:
        used["release"] = releases.pop()
    firmwares = {(fleet.disk or {}).get("firmware") for fleet in info.fleets}
    if len(firmwares) == 1:
        used["firmware"] = firmwares.pop()
    left_open = [key for key in plan if plan[key] is None and key not in info.grid]
    return plan | {key: used.get(key) for key in left_open} | info.fixed


def facts(study: Study) -> dict[str, str]:
    """All that the run records of its host and settings, one line each."""
    run = study.run
    values = run.info.model_dump(mode="json", exclude={"format", "seed", "measurements", "grid", "fixed"})
    values["plan"] = _settled_plan(run)
    values["balancer_merged"] = sorted(study.balancer_merged)
    for copy in [run.folder / "workload.toml", *sorted(run.folder.glob("workloads/*.toml"))]:
        if text := _read(copy):
            values[copy.relative_to(run.folder).as_posix()] = f"sha256:{hashlib.sha256(text).hexdigest()[:16]}"
    # A user's disk boots its own kernel, so the image and its arguments describe the balancer alone.
    on_disks = [fleet for fleet in values["fleets"] if fleet.get("disk")]
    if on_disks and on_disks[0] is values["fleets"][0]:
        on_disks.append(values)
    for described in on_disks:
        described |= {f"balancer_{key}": described.pop(key) for key in ("image", "kernel_args")}
    flat = _flatten("", values)
    return {key: _absent(key) if value in (None, []) else spell(value) or '""' for key, value in flat.items()}


def _row_facts(study: Study) -> dict[str, str]:
    """The levels that the rows have. They stand in for the plan, which an imported run lacks."""
    info = study.run.info
    levels = {key: [level] for key, level in info.fixed.items()} | info.grid
    levels["vms"] = list({row.vms for row in study.rows})
    levels["label"] = list({row.label for row in study.rows})
    row_facts = {}
    for key, values in levels.items():
        texts = [spell(level) for level in values if level is not None]
        # Sorting by length first puts numbers in their order.
        texts.sort(key=lambda text: (len(text), text))
        if texts:
            row_facts[f"rows.{key}"] = spell(texts[:MOST_LEVELS_SHOWN])
    return row_facts


def differences(studies: Sequence[Study]) -> TextTable:
    """A table of the facts in which the runs differ, with a column for each run."""
    names = [run.name for run in labelled(studies)]
    any_imported = any(study.run.info.imported for study in studies)
    columns = [facts(study) | (_row_facts(study) if any_imported else {}) for study in studies]
    rows = []
    for key in dict.fromkeys(chain.from_iterable(columns)):
        values = [column.get(key, _absent(key)) for column in columns]
        if len(set(values)) > 1:
            rows.append([key, *values])
    return TextTable("", ["", *names], rows, tuple(range(len(names) + 1)))


class Repetition(NamedTuple):
    command: str
    notes: list[str]


def _workload(run: Run, name: str) -> str:
    """The shipped workload's name if that is what ran, or else the run's own copy."""
    copy = run.workload_copy(name)
    text = _read(copy)
    is_shipped = text is None or text == _read(paths.IMAGES / "workloads" / f"{name}.toml")
    return name if is_shipped else f"./{run.name}/{copy.relative_to(run.folder).as_posix()}"


def repetition(study: Study) -> Repetition:
    """The command that repeats the run, and notes on what the user must add or expect to differ."""
    run = study.run
    plan = forms.as_file(run.info.plan | {"description": None})
    vary = plan.get("vary", {})
    if plan.get("workload") == DISK:
        del plan["workload"]
    forms.rename(plan, "workload", lambda name: _workload(run, name))
    # The run knows the user's files only by their digests.
    file_keys = [key for key in attachments.KEYS if key in plan or key in vary]
    plan |= {key: key.upper() for key in file_keys if key in plan}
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
    if file_keys:
        placeholders = " and ".join(map(str.upper, file_keys))
        notes.append(f"Put your own files in place of {placeholders}: a run stores only their digests.")
    if "workload" in vary and any(fleet.disk for fleet in run.info.fleets):
        notes.append("A workload's copy has its files' digests in place of their paths: put the paths back.")
    if run.info.format == 1 and not plan.get("balancer_with_guests"):
        notes.append("This run merged the balancer along with the web VMs. A new one leaves it unmerged.")
    if any(row.roles_swapped for row in study.rows):
        notes.append("In this run the twins swapped roles. In a new one KSM never touches the baseline's VMs.")
    return Repetition(command, notes)
