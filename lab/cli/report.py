"""ksmlab report and export. They need neither root nor libvirt nor Linux."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lab.cli import options
from lab.cli.options import text
from lab.cli.output import print_bytes, print_json, say
from lab.errors import BadInput
from lab.results.finding import recordings

if TYPE_CHECKING:
    from lab.results.run import Run


def _default_folder(runs: Sequence["Run"], as_given: str) -> Path:
    """The run's own folder; or a new one here, for a comparison, a shipped recording or someone else's run."""
    if len(runs) > 1:
        return Path("-vs-".join(run.name[:40] for run in runs[:4]))
    run = runs[0]
    is_shipped = run.folder in recordings() and not Path(as_given).exists()
    return run.folder if os.access(run.folder, os.W_OK) and not is_shipped else Path(f"{run.name}-report")


def report(
    runs: options.Runs = None,
    full: options.Full = False,
    as_json: options.Json = False,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print a recommendation to paste, and draw its slide.")
    ] = False,
    paper: Annotated[bool, typer.Option("--paper", help="Also write PDFs, a table and a method for LaTeX.")] = False,
    out: Annotated[Path | None, text("DIR", "Where to write. Default: the run's folder; A-vs-B for several.")] = None,
) -> None:
    """Print a run's curves and answer, and write report.html and the pictures. Several runs are compared."""
    if as_json and markdown:
        raise BadInput("--json and --markdown both ask for the output", "give one of the two")
    opened = options.open_runs(runs)
    from lab.cli import answers
    from lab.report import page
    from lab.report.as_json import documents
    from lab.report.study import Study

    studies = [Study.of(run) for run in opened]
    folder = out or _default_folder(opened, runs[0] if runs else "")
    written = page.write(studies, folder, for_a_paper=paper)
    if as_json:
        print_json(documents(studies))
    elif markdown:
        from lab.report.markdown import render, write_slide

        slide = write_slide(studies, folder)
        print(render(studies, slide.name), end="")
        say(f"The slide to attach: {slide}")
    else:
        answers.show(studies, full=full)
    answers.say_where(written)
    if paper:
        say(f"For a paper: {folder / 'paper'}")


def export(
    runs: options.Runs = None,
    summary: Annotated[
        bool, typer.Option("--summary", help="Print the plotted means and their intervals instead.")
    ] = False,
    kind: Annotated[str, text("csv|json", "Default: csv.", "--format")] = "csv",
) -> None:
    """Print one row per measurement, the invalid ones too. Several runs make one table."""
    from lab.results import export

    is_json = options.choice("--format", kind, ("csv", "json")) == "json"
    opened = options.open_runs(runs)
    if summary:
        from lab.report import means

        rows = means.rows(opened)
        columns = means.COLUMNS
    else:
        rows = export.rows(*opened)
        columns = export.COLUMNS
    # The table is printed only once it is whole, so that a damaged line cannot leave half of it on stdout.
    print_bytes(export.as_json(rows) if is_json else export.as_csv(rows, columns))
