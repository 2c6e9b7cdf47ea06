"""ksmlab list"""

import re
import tomllib
from pathlib import Path

from lab import paths
from lab.cli.console import out, print_table
from lab.errors import LabError
from lab.plan.values import Accel, spell_counts
from lab.results.finding import own_runs, recordings
from lab.words import counted, visible


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=[.?])\s", " ".join(text.split()))[0]


def _shipped(folder: Path) -> list[list[str]]:
    """The name and the first sentence of each TOML file in the folder. The plan to start with comes first."""
    files = sorted(folder.glob("*.toml"), key=lambda file: (file.stem != "curve", file.stem))
    return [[file.stem, _first_sentence(tomllib.loads(file.read_text())["description"])] for file in files]


def _about(folder: Path) -> str:
    """Describe a run in one line."""
    from lab.results.run import Run

    try:
        info = Run.open(folder).info
    except LabError:
        return "cannot be read; `report` says why"
    plan = info.plan
    parts = [info.started[:10]]
    if info.imported:
        parts.append("imported")
    elif plan.keys() >= {"ksm", "repeats"}:
        # A density run that searches for its wall names no counts.
        if plan.get("vms"):
            parts.append(f"VMs {spell_counts(plan['vms'])}")
        parts += [f"KSM {','.join(plan['ksm'])}", counted(plan["repeats"], "repeat")]
    if plan.get("ram_limit"):
        parts.append("RAM limit")
    if info.accel == Accel.TCG:
        parts.append("emulated")
    if info.finished is False:
        parts.append("unfinished")
    return "; ".join(parts)


def list_() -> None:
    """List the shipped plans and workloads, and the runs under results/."""
    runs = [[folder.name, _about(folder)] for folder in (*recordings(), *own_runs())]
    for heading, rows in (
        (["Plan", "the question that `sweep PLAN` answers"], _shipped(paths.PLANS)),
        (["Workload", "for `--workload NAME`"], _shipped(paths.IMAGES / "workloads")),
        (["Run", "for `report RUN`; `latest` is the newest of your own"], runs),
    ):
        print_table(heading, ([visible(text) for text in row] for row in rows), left=(0, 1))
        out.print()
