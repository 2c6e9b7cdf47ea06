"""A sweep's progress: growing curves and a bar on a terminal, plain lines anywhere else, and the page so far."""

import contextlib
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import rich.progress
from rich.console import RenderableType

from lab.cli.chart import chart
from lab.cli.console import err, progress_bars
from lab.cli.output import printable, say
from lab.plan import factors
from lab.report import page
from lab.report.kinds import result_of
from lab.report.study import Study
from lab.report.text import density
from lab.report.text.phrases import state_name
from lab.results.row import Environment, Row
from lab.results.run import Run
from lab.sweep import hazards
from lab.sweep.progress import Step
from lab.words import counted, duration

log = logging.getLogger(__name__)
# Drawing may take at most this share of the sweep's time.
DRAWING_SHARE = 0.02


class _BarUnderChart(rich.progress.Progress):
    above: Sequence[RenderableType] = ()

    def get_renderables(self) -> Iterable[RenderableType]:
        return [*self.above, *super().get_renderables()]


class SweepProgress:
    def __init__(self, bars: _BarUnderChart, folder: Path) -> None:
        self._folder = folder
        self._drawing_s = 0.0
        self._bars = bars
        self._task = bars.add_task("", total=None, left="")
        self._costs_s: list[float] = []
        self._done = 0
        self._started = time.monotonic()
        self._last_done = self._started
        self._warned: set[str] = set()

    def expect(self, costs_s: Sequence[float]) -> None:
        """Take the estimated seconds of each block that is still to come."""
        if not self._done:
            if costs_s:
                # A resumed run has rows to show before its first block ends.
                self._draw()
            self._started = time.monotonic()
            self._last_done = self._started
        self._costs_s[self._done :] = costs_s

    def _left_s(self) -> float:
        """Estimate the seconds left. Rich's own estimate would need steps of one size, several of them a minute."""
        # The pace is the real time over the estimated time of the blocks that are done.
        pace = 1.0
        if self._done:
            pace = (self._last_done - self._started) / sum(self._costs_s[: self._done])
        elapsed_s = time.monotonic() - self._started
        # A block that overruns shows the host to be slower than thought, before it ends.
        pace = max(pace, elapsed_s / sum(self._costs_s[: self._done + 1]))
        return max(10, pace * sum(self._costs_s) - elapsed_s)

    def step(self, step: Step, doing: str) -> None:
        where = [f"repeat {step.repeat}" if step.repeat else "", factors.spell(step.levels), counted(step.vms, "VM")]
        line = printable(f"{', '.join(filter(None, where))}: {doing}")
        left = f"about {duration(self._left_s())} left"
        if self._bars.disable:
            say(f"[{self._done + 1}/{len(self._costs_s)}, {left}] {line}")
        with contextlib.suppress(OSError):
            done_s = sum(self._costs_s[: self._done])
            total_s = sum(self._costs_s)
            self._bars.update(self._task, description=line, completed=done_s, total=total_s, left=left, refresh=True)

    def measured(self, row: Row) -> None:
        what = f"{state_name(row.label)} at {counted(row.vms, 'VM')}"
        if not row.valid:
            say(f"  {what}: INVALID: {'; '.join(row.problems)}")
            return
        if row.failed_by:
            say(f"  {what}: they do not fit: {density.CAUSES[row.failed_by]}")
        if row.rps is None:
            return
        for warning in hazards.of_a_row(row):
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning(warning)
        label = "" if row.environment == Environment.HARDWARE else f" ({row.environment})"
        if self._bars.disable:
            say(f"  {what}: {row.rps:,.1f} requests/s, {row.fleet_mib:,.0f} MiB{label}")

    def block_done(self) -> None:
        self._done += 1
        self._last_done = time.monotonic()
        if self._done < len(self._costs_s):
            self._draw()

    def _draw(self) -> None:
        """Redraw the page and the chart. They show no verdict, so that nobody stops when the numbers please."""
        began = time.monotonic()
        if self._drawing_s > DRAWING_SHARE * (began - self._started):
            return
        study = Study.of(Run.open(self._folder))
        if study.lead is None:
            return
        written = page.write_so_far(study)
        if not self._drawing_s:
            say(f"The page grows as the run does: {written}")
        if not self._bars.disable:
            emulated = [" ".join(study.caveats)] if study.emulated else []
            self._bars.above = [chart(result_of(study), err), *emulated]
        self._drawing_s += time.monotonic() - began


@contextlib.contextmanager
def showing(folder: Path) -> Iterator[SweepProgress]:
    columns = rich.progress.BarColumn(20), rich.progress.TextColumn("{task.fields[left]}")
    with progress_bars(_BarUnderChart, *columns) as bars:
        yield SweepProgress(bars, folder)
