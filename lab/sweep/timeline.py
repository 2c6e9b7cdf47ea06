"""Sample a fleet of its own over time, after the blocks."""

import logging
from collections.abc import Callable
from typing import Protocol

from lab.errors import FleetError
from lab.fleet.spec import Layout
from lab.plan.experiment import Cell
from lab.results.run import Run
from lab.rig.evidence import Sample
from lab.rig.protocol import Rig, RunningFleet
from lab.sweep.progress import Progress, Step

log = logging.getLogger(__name__)
# Samples grow sparser, so that a moment is seen at most this much too late.
LATE_SHARE, LATE_S = 0.03, 0.1


class Timeline(Protocol):
    cell: Cell
    title: str

    def vms(self, run: Run) -> int:
        """How many guests it takes, given the blocks. 0 if there is nothing to watch."""

    def take(self, fleet: RunningFleet, run: Run) -> bool:
        """Fill an empty fleet, watch it and store the result. False asks for another fleet."""


def sample_until(
    fleet: RunningFleet, first: Sample, limit_s: float, is_over: Callable[[list[Sample]], bool]
) -> list[Sample]:
    samples, elapsed_s = [first], 0.0
    while elapsed_s < limit_s and not is_over(samples):
        samples.append(fleet.sample(after_s=min(max(LATE_S, LATE_SHARE * elapsed_s), limit_s - elapsed_s)))
        elapsed_s = samples[-1].at_s - first.at_s
    return samples


def record(timeline: Timeline, rig: Rig, run: Run, progress: Progress) -> None:
    cell, failures = timeline.cell, 0
    while failures < cell.plan.attempts and (vms := timeline.vms(run)):
        progress.step(Step(None, cell.idle_levels, vms), timeline.title)
        try:
            with rig.boot(cell, Layout(vms)) as fleet:
                if timeline.take(fleet, run):
                    break
        except FleetError as error:
            failures += 1
            log.info("  that failed: %s", error.message.splitlines()[0])
    progress.block_done()
