"""ksmlab report and export. They need neither root nor libvirt nor Linux."""

import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from lab.cli import options
from lab.cli.console import out as console
from lab.cli.console import print_table
from lab.cli.options import text
from lab.cli.output import print_json, printable, reader_may_leave, say
from lab.errors import BadInput

if TYPE_CHECKING:
    from lab.report.study import Study
    from lab.results.run import Run


def _print_statement(topic: str, statement: str) -> None:
    console.print(Text.assemble((f"{printable(topic)}: ", "bold"), printable(statement)))


def _print_study(study: "Study", name: str, prefix: str) -> None:
    from lab.report.text import conditions, tables
    from lab.report.text.summary import answer

    console.print(printable(" ".join([f"\nRun {name}.", *study.caveats])), style="bold")
    results = [tables.results(study, finding) for finding in study.analysis.findings]
    for table in results + tables.level_effects(study) + tables.rates(study):
        console.print(printable(f"\n{table.title}" if table.title else ""))
        print_table(table.header, table.rows, left=table.text_columns)
    for statement in [*conditions.in_detail(study), *answer(study, prefix)]:
        console.print()
        _print_statement(*statement)


def _print_summary(study: "Study", title: str, prefix: str) -> None:
    from lab.report.text.summary import summary

    console.print(printable(f"\n{title}"), style="bold underline")
    for statement in summary(study, prefix):
        _print_statement(*statement)


def show(runs: Sequence["Run"], folder: Path, *, as_json: bool, as_markdown: bool = False, paper: bool = False) -> None:
    from lab.report import markdown, page
    from lab.report.as_json import document
    from lab.report.study import Study
    from lab.report.text import provenance
    from lab.results.export import labels_of

    studies, names = [Study.of(run) for run in runs], labels_of(runs)
    differences, prefixes = provenance.differences(studies, names), page.prefixes(studies)
    each = list(zip(studies, names, prefixes, strict=True))
    where = (
        f"\nThe report is {page.write(studies, folder, for_a_paper=paper)}; the pictures are beside it, as PNG and SVG."
    )
    if paper:
        where += f"\nThe PDFs, the table and the method for a paper are in {folder / 'paper'}."
    if as_json:
        documents = [document(*one) for one in each]
        changed = {row[0]: row[1:] for row in differences.rows}
        print_json(documents[0] if len(runs) == 1 else {"runs": documents, "differences": changed})
    elif as_markdown:
        print(markdown.render(studies, names, prefixes), end="")
    else:
        for one in each:
            _print_study(*one)
        if len(runs) > 1:
            console.print("\nWhat differs between the runs", style="bold")
            print_table(differences.header, differences.rows, left=range(len(runs) + 1))
    say(where)
    for study, name, prefix in [] if as_json or as_markdown else each:
        _print_summary(study, "In short" + (f": {name}" if len(runs) > 1 else ""), prefix)


def _default_folder(runs: Sequence["Run"], as_given: str) -> Path:
    """The run's own folder; or a new one here, for a comparison, a shipped recording or someone else's run."""
    if len(runs) > 1:
        return Path("-vs-".join(run.name[:40] for run in runs[:4]))
    run = runs[0]
    return run.folder if Path(as_given).exists() and os.access(run.folder, os.W_OK) else Path(f"{run.name}-report")


def report(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Run folders, or recorded-sweep.")],
    as_json: options.Json = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the answer and its table as Markdown.")] = False,
    paper: Annotated[bool, typer.Option("--paper", help="Also write PDFs, a table and a method for LaTeX.")] = False,
    out: Annotated[Path | None, text("DIR", "Where to write. Default: the run's folder; A-vs-B for several.")] = None,
) -> None:
    """Answer the question: write report.html and the pictures, and print the verdict. Several runs are compared."""
    from lab.results.run import Run, find_run

    if as_json and markdown:
        raise BadInput("--json and --markdown both ask for the output", "give one of the two")
    opened = [Run.open(find_run(name)) for name in runs]
    show(opened, out or _default_folder(opened, runs[0]), as_json=as_json, as_markdown=markdown, paper=paper)


def export(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Run folders, or recorded-sweep.")],
    kind: Annotated[str, text("csv|json", "Default: csv.", "--format")] = "csv",
) -> None:
    """Print one row per measurement, the invalid ones too. Several runs make one table."""
    from lab.results.export import write_csv, write_json
    from lab.results.run import Run, find_run

    write = {"csv": write_csv, "json": write_json}[options.choice("--format", kind, ("csv", "json"))]
    whole = io.StringIO()  # a damaged line must not leave half a table on stdout
    write([Run.open(find_run(name)) for name in runs], whole)
    left = memoryview(whole.getvalue().encode(errors="replace"))
    with reader_may_leave():
        # Unbuffered, as under python -u, a write may take only a part.
        while left:
            left = left[sys.stdout.buffer.write(left) :]
