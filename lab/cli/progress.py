"""A sweep's progress: a live line on a terminal, plain lines anywhere else."""

import contextlib
import sys
import time
from collections.abc import Iterator, Sequence

from rich.live import Live
from rich.text import Text

from lab.cli.console import err
from lab.cli.output import duration, printable, say
from lab.plan import factors
from lab.results.point import Environment, Point
from lab.sweep.progress import Step
from lab.sweep.validity import RESTLESS


class Progress:
    def __init__(self, live: Live | None) -> None:
        self._live = live
        self._costs_s: Sequence[float] = ()
        self._done = 0
        self._started = self._last_done = time.monotonic()
        self._latest = ""
        self._warned: set[str] = set()

    def begin(self, costs_s: Sequence[float]) -> None:
        self._costs_s = costs_s
        self._started = self._last_done = time.monotonic()

    def _position(self) -> str:
        pace = (self._last_done - self._started) / sum(self._costs_s[: self._done]) if self._done else 1
        elapsed_s = time.monotonic() - self._started
        # A block that overruns shows the host to be slower than thought, before it ends.
        pace = max(pace, elapsed_s / sum(self._costs_s[: self._done + 1]))
        left_s = pace * sum(self._costs_s) - elapsed_s
        return f"[{self._done + 1}/{len(self._costs_s)}, about {duration(max(1, left_s))} left]"

    def step(self, step: Step, doing: str) -> None:
        where = [
            step.repeat and f"repeat {step.repeat}",
            factors.spell(step.levels),
            f"{step.vms} VM{'s' * (step.vms > 1)}",
        ]
        line = printable(f"{self._position()} {', '.join(str(part) for part in where if part)}: {doing}")
        if self._live:
            self._live.update(Text(f"{line}\n{self._latest}".strip()), refresh=True)
        else:
            say(line)

    def measured(self, point: Point) -> None:
        what = f"{point.label} at {point.vms} VM{'s' * (point.vms > 1)}, concurrency {point.concurrency}"
        if not point.valid:
            say(f"  {what}: INVALID: {'; '.join(point.problems)}")
            return
        for warning in (one for one in point.warnings if one.startswith(RESTLESS) and one not in self._warned):
            self._warned.add(warning)
            say(f"  warning: {warning}")
        label = "" if point.environment == Environment.HARDWARE else f" ({point.environment})"
        self._latest = f"  {what}: {point.rps:,.1f} req/s, the guests use {point.guest_ram_mib:,.0f} MiB{label}"
        if not self._live:
            say(self._latest)

    def block_done(self) -> None:
        self._done += 1
        self._last_done = time.monotonic()


@contextlib.contextmanager
def showing() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield Progress(None)
        return
    # No refresh thread: the lab should not spend CPU while it measures.
    live = Live(Text(), console=err, auto_refresh=False, transient=True, redirect_stdout=False)
    live.start()
    try:
        yield Progress(live)
    finally:
        with contextlib.suppress(OSError):
            live.stop()
