"""ksmlab export. It needs neither root nor libvirt nor Linux."""

import io
import sys
from typing import Annotated

import typer

from lab.cli import options
from lab.cli.options import text
from lab.cli.output import reader_may_leave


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
