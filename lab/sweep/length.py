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
from lab.plan.experiment import Cell, Experiment
from lab.plan.schedule import schedule
from lab.plan.values import Accel
from lab.results.run import Run


def _whole_repeats(run: Run) -> int:
    last = max((point.repeat for point in run), default=1)
    return last if run.info.finished else last - 1


def settled(experiment: Experiment, stored: Run | None, accel: Accel) -> Experiment:
    """With the repeats that it starts with. A run never gets fewer, or one could end it when the numbers please."""
    plan, before = experiment.plan, int(stored.info.plan["repeats"]) if stored else 0
    if plan.minutes:
        fitting = math.floor(60 * plan.minutes / costs.repeat_s(experiment, accel))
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

    def __init__(self, experiment: Experiment, run: Run, timelines: Sequence[Cell]) -> None:
        self.experiment, self._run = experiment, run
        before, begun = int(run.info.plan["repeats"]), max((point.repeat for point in run), default=0)
        self._before, self._earlier_extensions = before, run.info.extensions
        # Whoever has seen no interval yet has had no verdict to dislike.
        self._had_interval = begun >= MIN_REPEATS
        if experiment.plan.repeats > before:
            self._store()
        self._least = before if begun else 1
        self._started = self._repeat_began = time.monotonic()
        self._blocks_a_repeat, self._blocks_done = len(schedule(experiment.with_repeats(1))), 0
        self._repeats_s: list[float] = []
        self._after_s = sum(costs.estimate_s([], experiment.pools, Accel(run.info.accel or Accel.TCG), timelines))

    def block_done(self) -> None:
        self._blocks_done += 1

    def refit(self, repeats_done: int) -> None:
        """Between two repeats, in a plan with minutes. The rest of a repeat that was resumed shows no pace."""
        plan, now = self.experiment.plan, time.monotonic()
        assert plan.minutes
        if self._blocks_done == self._blocks_a_repeat:
            self._repeats_s.append(now - self._repeat_began)
        self._repeat_began, self._blocks_done = now, 0
        if not self._repeats_s:
            return
        left_s = 60 * plan.minutes - (now - self._started) - self._after_s
        more = max(0, math.floor(left_s / statistics.fmean(self._repeats_s)))
        self.experiment = self.experiment.with_repeats(max(self._least, min(repeats_done + more, plan.most_repeats)))
        self._store()

    def _store(self) -> None:
        plan = self.experiment.plan
        is_extension = self._had_interval and plan.repeats > self._before
        self._run.amend(
            plan=self._run.info.plan | {"repeats": plan.repeats},
            measurements=plan.measurements,
            finished=False,
            extensions=self._earlier_extensions + 1 if is_extension else self._earlier_extensions,
        )
