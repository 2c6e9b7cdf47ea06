"""Tables, styled text and progress. Nothing that a user wrote is read as mark-up."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.progress import Progress, ProgressColumn, TaskID, TextColumn
from rich.table import Table
from rich.text import Text

from lab.cli.output import printable, say
from lab.words import visible

Bars = TypeVar("Bars", bound=Progress)
out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def print_statements(statements: Iterable[tuple[str, str]], *, spaced: bool = False) -> None:
    """Print each topic with its text. Lines are broken only on a terminal, which alone has a width."""
    for topic, text in statements:
        line = Text.assemble("\n" if spaced else "", (f"{printable(topic)}: ", "bold"), printable(text))
        out.print(line, soft_wrap=not out.is_terminal)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[int] = (0,)) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for place, heading in enumerate(header):
        table.add_column(Text(printable(heading)), justify="left" if place in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    out.print(table)


@contextlib.contextmanager
def progress_bars(kind: type[Bars], *columns: ProgressColumn) -> Iterator[Bars]:
    """Show progress, on a terminal only. It is redrawn only when asked, to spend no CPU during a measurement."""
    bars = kind(
        TextColumn("{task.description}", markup=False),
        *columns,
        console=err,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
    bars.start()
    try:
        yield bars
    finally:
        # A terminal that has gone away must not end what was told to outlive it.
        with contextlib.suppress(OSError):
            bars.live.stop()


@contextlib.contextmanager
def latest_lines() -> Iterator[Callable[[str, str], None]]:
    """Yield a function that shows a host's news: in a live list on a terminal, or else as a line for each change."""
    tasks: dict[str, TaskID] = {}
    lines: dict[str, str] = {}

    def tell(host: str, news: str) -> None:
        line = visible(f"{host}: {news}")
        if bars.disable and lines.get(host) != line:
            say(line)
        lines[host] = line
        with contextlib.suppress(OSError):
            if host not in tasks:
                tasks[host] = bars.add_task(line)
            bars.update(tasks[host], description=line, refresh=True)

    with progress_bars(Progress) as bars:
        yield tell
