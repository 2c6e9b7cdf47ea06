"""How many repeats a run has: as planned, as fit into its minutes, or more than it had.

Only the clock decides it, never a measured speed.
"""

import math
import statistics
import time
from collections.abc import Sequence

from lab.analysis.intervals import MIN_REPEATS
from lab.errors import BadInput
from lab.plan import costs
from lab.plan.experiment import Experiment
from lab.plan.values import Accel
from lab.results.run import Run
from lab.sweep.timeline import Timeline


def _whole_repeats(run: Run) -> int:
    last = max((row.repeat for row in run), default=1)
    return last if run.info.finished else last - 1


def settled(experiment: Experiment, stored: Run | None, repeat_s: float) -> Experiment:
    """With the repeats that it starts with, if one is thought to take `repeat_s`.

    A run never gets fewer than it had, or one could end it when the numbers please.
    """
    plan = experiment.plan
    before = int(stored.info.plan["repeats"]) if stored else 0
    if plan.minutes:
        fitting = math.floor(60 * plan.minutes / repeat_s)
        wanted = (_whole_repeats(stored) if stored else 0) + max(1, fitting)
        return experiment.with_repeats(max(before, min(wanted, plan.most_repeats)))
    if plan.repeats < before:
        raise BadInput(
            f"--resume: the run has {before} repeats, and cannot be cut to {plan.repeats}",
            "give more --repeats, or leave out the plan and the flag",
        )
    return experiment


class Length:
    """Keeps a run's own record of its length true, and fits it to the time as the host's pace becomes known."""

    def __init__(self, experiment: Experiment, run: Run, timelines: Sequence[Timeline]) -> None:
        self._experiment = experiment
        self._run = run
        self._repeats_before = int(run.info.plan["repeats"])
        self._extensions_before = run.info.extensions
        self._repeats_begun = max((row.repeat for row in run), default=0)
        if experiment.plan.repeats > self._repeats_before:
            self._store()
        self._started = time.monotonic()
        self._repeat_began = self._started
        self._repeats_s: list[float] = []
        accel = Accel(run.info.accel or Accel.TCG)
        self.after_blocks_s = [costs.timeline_s(timeline.setting, timeline.vms, accel) for timeline in timelines]

    def refit(self, repeats_done: int) -> Experiment:
        """The experiment with as many repeats as fit into its minutes, at the pace of those that are done."""
        plan = self._experiment.plan
        assert plan.minutes
        now = time.monotonic()
        # The rest of a repeat that was resumed shows no pace.
        if repeats_done > self._repeats_begun:
            self._repeats_s.append(now - self._repeat_began)
        self._repeat_began = now
        if self._repeats_s:
            left_s = 60 * plan.minutes - (now - self._started) - sum(self.after_blocks_s)
            more = max(0, math.floor(left_s / statistics.fmean(self._repeats_s)))
            least = self._repeats_before if self._repeats_begun else 1
            self._experiment = self._experiment.with_repeats(max(least, min(repeats_done + more, plan.most_repeats)))
            self._store()
        return self._experiment

    def _store(self) -> None:
        plan = self._experiment.plan
        # Whoever has seen no interval yet has had no verdict to dislike.
        is_extension = self._repeats_begun >= MIN_REPEATS and plan.repeats > self._repeats_before
        self._run.amend(
            plan=self._run.info.plan | {"repeats": plan.repeats},
            measurements=plan.measurements,
            finished=False,
            extensions=self._extensions_before + is_extension,
        )
