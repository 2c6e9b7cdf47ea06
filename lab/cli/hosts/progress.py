"""Each host's latest news: a live list on a terminal, a line for each change anywhere else."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from rich.live import Live
from rich.text import Text

from lab.cli.console import err
from lab.cli.output import say
from lab.hosts.names import shown


@contextlib.contextmanager
def showing() -> Iterator[Callable[[str, str], None]]:
    lines: dict[str, str] = {}
    live = Live(Text(), console=err, auto_refresh=False, transient=True, redirect_stdout=False)

    def tell(host: str, news: str) -> None:
        line = shown(f"{host}: {news}")
        if lines.get(host) == line:
            return
        lines[host] = line
        if not live.is_started:
            say(line)
            return
        with contextlib.suppress(OSError):
            text = "\n".join(lines[name] for name in sorted(lines))
            live.update(Text(text, no_wrap=True, overflow="ellipsis"), refresh=True)

    if sys.stderr.isatty():
        live.start()
    try:
        yield tell
    finally:
        with contextlib.suppress(OSError):
            live.stop()
