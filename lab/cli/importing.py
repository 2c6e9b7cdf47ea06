"""ksmlab import. It needs neither root nor libvirt nor Linux."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from lab.cli import options
from lab.cli.options import text
from lab.cli.output import say
from lab.errors import located
from lab.words import counted


def import_(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="A table, or saved output of ab, siege or wrk.")
    ],
    out: Annotated[Path, text("DIR", "The new run's folder.")],
    vms: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=10**6, help="The VM count of every run in the files.")
    ] = None,
    ksm: Annotated[str | None, text("STATE", "The state of KSM in every run in the files.")] = None,
    concurrency: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=10**6, help="The simultaneous requests of every run in the files."),
    ] = None,
    append: Annotated[bool, typer.Option("--append", help="Add to the imported run in --out.")] = False,
    decimal: Annotated[str | None, text("point|comma", "The decimal mark, where the numbers do not show it.")] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="HEADING=KEY", help="What a column holds. An empty KEY leaves it out. May be repeated."),
    ] = None,
) -> None:
    """Make a run from your own numbers. It is labelled as not verified by the lab."""
    from lab.importer.cells import state_of
    from lab.importer.headings import settled_by
    from lab.importer.row import Labels
    from lab.importer.rows import import_files

    with located("--ksm"):
        state = None if ksm is None else state_of(ksm)
    mark = None
    if decimal:
        mark = {"point": ".", "comma": ","}[options.choice("--decimal", decimal, ("point", "comma"))]
    notes: list[str] = []
    labels = Labels(vms, state, mark, concurrency, settled_by(column or []))
    rows = import_files(files, out, labels, append=append, note=notes.append)
    for note in notes:
        say(note)
    invalid = [row for row in rows if not row.valid]
    for row in invalid[:10]:
        say(f"kept as invalid: {row.source}, {row.label} at {counted(row.vms, 'VM')}: {'; '.join(row.problems)}")
    report = shlex.join(["ksmlab", "report", str(out)])
    say(f"Imported {counted(len(rows), 'row')} ({len(invalid)} invalid), not verified by the lab. Next: {report}")
