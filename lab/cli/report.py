"""ksmlab report. It needs neither root nor libvirt nor Linux."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from lab.cli import options
from lab.cli.console import out as console
from lab.cli.console import print_table
from lab.cli.options import text
from lab.cli.output import print_json, printable, say

if TYPE_CHECKING:
    from lab.report.study import Study
    from lab.results.run import Run


def _print_study(study: "Study", name: str) -> None:
    from lab.report import conditions, tables
    from lab.report.answer import answer

    console.print(printable(" ".join([f"\nRun {name}.", *study.caveats])), style="bold")
    shown = [(tables.results(study, finding), (1, 4)) for finding in study.analysis.findings]
    for table, left in shown + [(table, (0, 1)) for table in tables.level_effects(study)]:
        console.print(printable(f"\n{table.title}" if table.title else ""))
        print_table(table.header, table.rows, left=left)
    for topic, statement in [*answer(study), *conditions.in_detail(study)]:
        console.print(Text.assemble("\n", (f"{printable(topic)}: ", "bold"), printable(statement)))


def show(runs: Sequence["Run"], folder: Path, *, as_json: bool) -> None:
    from lab.report import page, provenance
    from lab.report.answer import answer
    from lab.report.study import Study
    from lab.results.export import labels_of

    studies, names = [Study.of(run) for run in runs], labels_of(runs)
    differences = provenance.differences(studies, names)
    written = page.write(studies, folder)
    if as_json:
        documents = [
            study.to_json() | {"run": name, "answer": dict(answer(study))}
            for study, name in zip(studies, names, strict=True)
        ]
        changed = {row[0]: row[1:] for row in differences.rows}
        print_json(documents[0] if len(runs) == 1 else {"runs": documents, "differences": changed})
    else:
        for study, name in zip(studies, names, strict=True):
            _print_study(study, name)
        if len(runs) > 1:
            console.print("\nWhat differs between the runs", style="bold")
            print_table(differences.header, differences.rows, left=range(len(runs) + 1))
    say(f"\nThe report is {written}; the pictures are beside it, as PNG and SVG.")


def _default_folder(runs: Sequence["Run"], as_given: str) -> Path:
    """The run's own folder; or a new one here, for a comparison, a shipped recording or someone else's run."""
    if len(runs) > 1:
        return Path("-vs-".join(run.name[:40] for run in runs[:4]))
    run = runs[0]
    return run.folder if Path(as_given).exists() and os.access(run.folder, os.W_OK) else Path(f"{run.name}-report")


def report(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Run folders, or recorded-sweep.")],
    as_json: options.Json = False,
    out: Annotated[Path | None, text("DIR", "Where to write. Default: the run's folder; A-vs-B for several.")] = None,
) -> None:
    """Answer the question: write report.html and the pictures, and print the verdict. Several runs are compared."""
    from lab.results.run import Run, find_run

    opened = [Run.open(find_run(name)) for name in runs]
    show(opened, out or _default_folder(opened, runs[0]), as_json=as_json)
