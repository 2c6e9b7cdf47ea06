"""A sweep's progress: a bar on a terminal, plain lines anywhere else."""

import contextlib
import logging
import time
from collections.abc import Iterator, Sequence

import rich.progress

from lab.analysis.table import fleet_mib
from lab.cli.console import progress_bars
from lab.cli.output import printable, say
from lab.plan import factors
from lab.results.point import Environment, Point
from lab.sweep.progress import Step
from lab.sweep.validity import RESTLESS
from lab.words import counted, duration

log = logging.getLogger(__name__)


class SweepProgress:
    def __init__(self, bars: rich.progress.Progress) -> None:
        self._bars, self._task = bars, bars.add_task("", total=None, left="")
        self._costs_s: Sequence[float] = ()
        self._done = 0
        self._started = self._last_done = time.monotonic()
        self._warned: set[str] = set()

    def begin(self, costs_s: Sequence[float]) -> None:
        self._costs_s = costs_s
        self._started = self._last_done = time.monotonic()

    def _left_s(self) -> float:
        """Rich's own estimate would need steps of one size, and several of them a minute."""
        pace = (self._last_done - self._started) / sum(self._costs_s[: self._done]) if self._done else 1
        elapsed_s = time.monotonic() - self._started
        # A block that overruns shows the host to be slower than thought, before it ends.
        pace = max(pace, elapsed_s / sum(self._costs_s[: self._done + 1]))
        return max(10, pace * sum(self._costs_s) - elapsed_s)

    def step(self, step: Step, doing: str) -> None:
        where = [f"repeat {step.repeat}" if step.repeat else "", factors.spell(step.levels), counted(step.vms, "VM")]
        line, left = printable(f"{', '.join(filter(None, where))}: {doing}"), f"about {duration(self._left_s())} left"
        if self._bars.disable:
            say(f"[{self._done + 1}/{len(self._costs_s)}, {left}] {line}")
        with contextlib.suppress(OSError):
            done_s, total_s = sum(self._costs_s[: self._done]), sum(self._costs_s)
            self._bars.update(self._task, description=line, completed=done_s, total=total_s, left=left, refresh=True)

    def measured(self, point: Point) -> None:
        what = f"{point.label} at {counted(point.vms, 'VM')}"
        if not point.valid:
            say(f"  {what}: INVALID: {'; '.join(point.problems)}")
            return
        for warning in (one for one in point.warnings if one.startswith(RESTLESS) and one not in self._warned):
            self._warned.add(warning)
            log.warning(warning)
        label = "" if point.environment == Environment.HARDWARE else f" ({point.environment})"
        if self._bars.disable:
            say(f"  {what}: {point.rps:,.1f} requests/s, {fleet_mib(point):,.0f} MiB{label}")

    def block_done(self) -> None:
        self._done += 1
        self._last_done = time.monotonic()


@contextlib.contextmanager
def showing() -> Iterator[SweepProgress]:
    with progress_bars(rich.progress.BarColumn(20), rich.progress.TextColumn("{task.fields[left]}")) as bars:
        yield SweepProgress(bars)
