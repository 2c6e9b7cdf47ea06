"""Retrying and resuming: which block comes next, and what is stored of each attempt at it."""

import logging
import random
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from lab import interrupts
from lab.errors import FleetError
from lab.fleet.spec import Layout
from lab.plan.costs import estimate_s
from lab.plan.experiment import Cell, Experiment
from lab.plan.schedule import Block, schedule
from lab.plan.values import Accel, Pairing
from lab.results.point import FailedIn, Point
from lab.results.run import Run
from lab.rig.evidence import FleetFacts
from lab.rig.protocol import BrokenFleet, RunningFleet
from lab.sweep import fits, rows
from lab.sweep.length import Length
from lab.sweep.measurement import Measurement
from lab.sweep.progress import Progress, Step

log = logging.getLogger(__name__)


class History:
    """What a run already holds."""

    def __init__(self, points: Iterable[Point]) -> None:
        # By block: the number of its last attempt, and the labels that have a valid row.
        self.attempts: Counter[int] = Counter()
        self.valid: dict[int, set[str]] = {}
        self.boots = 0
        # By block, under a RAM limit.
        self._unfit: dict[int, Point] = {}
        for point in points:
            self.add(point)

    def add(self, point: Point) -> None:
        block = point.block or 0
        self.attempts[block] = max(self.attempts[block], point.attempt or 0)
        self.boots = max(self.boots, point.boot or 0)
        if point.valid:
            self.valid.setdefault(block, set()).add(point.label)
        if point.valid and point.failed_by:
            self._unfit[block] = point

    def is_finished(self, block: Block) -> bool:
        if self.valid.get(block.number) == set(block.labels):
            return True
        if not self._unfit:
            return False
        smaller = range(block.number - block.cell.plan.vms.index(block.vms), block.number)
        return fits.is_past_the_wall([self._unfit.get(number) for number in smaller])


@dataclass
class Attempt:
    block: Block
    number: int
    is_last: bool
    rng: random.Random
    # The rate of this fleet's last valid measurement under the same load.
    last_rps: float | None
    # None until the guests are ready.
    facts: FleetFacts | None = None
    measured: list[str] = field(default_factory=list)


class Attempts:
    """A block is tried until all its arms are valid back to back, or the plan's `attempts` are used up."""

    def __init__(self, experiment: Experiment, run: Run, progress: Progress, timelines: Sequence[Cell]) -> None:
        self._experiment, self._run, self._progress, self._timelines = experiment, run, progress, timelines
        self._history, self._length = History(run), Length(experiment, run, timelines)
        self.given_up: list[Block] = []
        # The cells whose guests are known to boot.
        self._proven = {block.cell for block in schedule(experiment) if block.number in self._history.valid}
        self._last_rps: dict[Cell, float | None] = {}
        self._tries = 0
        self._current: Attempt | None = None
        self._look_ahead(after=0)

    def _look_ahead(self, after: int) -> None:
        """Find the blocks that are left after that repeat."""
        blocks = (block for block in schedule(self._length.experiment) if block.repeat > after)
        self.left = deque(block for block in blocks if not self._history.is_finished(block))
        self._tell_what_is_left()

    def _tell_what_is_left(self) -> None:
        accel = Accel(self._run.info.accel or Accel.TCG)
        self._progress.expect(estimate_s(self.left, self._experiment.pools, accel, self._timelines))

    def boots(self) -> Iterator[tuple[Cell, Layout]]:
        """Each fleet of the schedule, and the same again after one has broken."""
        experiment = self._experiment
        while self.left:
            self._history.boots += 1
            self._last_rps.clear()
            block = self._begin().block
            merges_balancer = experiment.merges_balancer(block.cell)
            yield block.cell, Layout(max(block.cell.plan.vms), experiment.pools, block.arm_pool, merges_balancer)
        self._run.amend(finished=True)

    def on(self, fleet: RunningFleet) -> Iterator[Attempt]:
        """The attempts that this fleet can take."""
        first = self._attempt.block
        while True:
            yield self._attempt
            if troubles := fleet.troubles():
                log.info("%s; ending this fleet", troubles[0])
                self._keep_consoles(fleet.consoles(), "after a failure")
            elif not first.cell.serving.disk:
                self._keep_consoles(fleet.consoles(only_new=True), "boot")
            self._end()
            if troubles or not self.left or self.left[0].fleet != first.fleet:
                return
            self._begin()

    def record(self, facts: FleetFacts, measurements: Iterable[Measurement]) -> None:
        attempt, block = self._attempt, self._attempt.block
        attempt.facts = facts
        self._proven.add(block.cell)
        if self._history.valid.pop(block.number, None):
            self._run.supersede(block.number)
        self._announce("measuring")
        for measurement in measurements:
            name = f"block{block.number:04}-try{attempt.number}-{measurement.label}"
            for suffix, output in zip(("", ".warmup"), rows.raw_output(measurement.own), strict=True):
                self._run.keep_raw(f"{name}{suffix}.txt", output)
            point = rows.judged(self._setting(measurement.label), measurement, block.cell, facts)
            self._store(point)
            # After an invalid arm the rest matter only if no retry follows. A twin's baseline is measured already.
            if not (point.valid or attempt.is_last or self._experiment.pairing is Pairing.TWINS):
                break

    @contextmanager
    def surviving_a_broken_fleet(self) -> Iterator[None]:
        try:
            yield
        except FleetError as error:
            attempt, cell = self._attempt, self._attempt.block.cell
            broken = error if isinstance(error, BrokenFleet) else BrokenFleet(error)
            shortage, booted = broken.shortage, attempt.facts is not None
            if shortage and (cause := fits.failed_by(shortage, cell.plan, booted=booted, answered=False)):
                self._store(rows.unfit(self._setting(attempt.block.labels[0]), shortage, cause))
                self._end()
                return
            for label, where in self._blame(broken).items():
                self._store(rows.failed(self._setting(label), broken.problems, where))
            self._keep_consoles(broken.consoles, "after a failure")
            # Guests that have never booted will not do so for the next block either. A disk's boot takes minutes.
            is_proven = any(proven.fleet_levels == cell.fleet_levels for proven in self._proven)
            if (attempt.is_last or cell.serving.disk) and not is_proven:
                raise
            self._end()

    @property
    def _attempt(self) -> Attempt:
        assert self._current is not None
        return self._current

    def _begin(self) -> Attempt:
        block, self._tries = self.left[0], self._tries + 1
        number = self._history.attempts[block.number] + 1
        rng = random.Random(f"{self._experiment.seed} {block.number} {number}")
        is_last = self._tries >= self._experiment.plan.attempts
        self._current = Attempt(block, number, is_last, rng, self._last_rps.get(block.cell))
        self._announce("getting the guests ready")
        return self._current

    def _end(self) -> None:
        is_finished = self._history.is_finished(self._attempt.block)
        if is_finished or self._attempt.is_last:
            block, self._tries = self.left.popleft(), 0
            if not is_finished:
                self.given_up.append(block)
            self._length.block_done()
            self._progress.block_done()
            self._skip_what_cannot_fit()
            if self._experiment.plan.minutes and not (self.left and self.left[0].repeat == block.repeat):
                self._length.refit(block.repeat)
                self._look_ahead(after=block.repeat)

    def _skip_what_cannot_fit(self) -> None:
        before = len(self.left)
        while self.left and self._history.is_finished(self.left[0]):
            self.left.popleft()
            self._length.block_done()
        if len(self.left) < before:
            self._tell_what_is_left()

    def _blame(self, broken: BrokenFleet) -> dict[str, FailedIn]:
        """For the arm that was being measured, and under twins for its baseline."""
        attempt, block = self._attempt, self._attempt.block
        label = next((label for label in block.labels if label not in attempt.measured), block.labels[-1])
        if attempt.facts is None:
            return {label: FailedIn.BOOT}
        if self._experiment.pairing is not Pairing.TWINS:
            return {label: broken.seen_from(block.arm_pool)}
        return {label: broken.seen_from(block.arm_pool), block.labels[-1]: broken.seen_from(1 - block.arm_pool)}

    def _announce(self, doing: str) -> None:
        block = self._attempt.block
        self._progress.step(Step(block.repeat, block.cell.levels, block.vms), doing)

    def _setting(self, label: str) -> rows.Columns:
        attempt = self._attempt
        when = {"attempt": attempt.number, "boot": self._history.boots}
        return rows.setting(self._experiment, self._run.info, attempt.block, label, attempt.facts) | when

    def _store(self, point: Point) -> None:
        with interrupts.shielded():
            self._run.append(point)
        self._attempt.measured.append(point.label)
        self._history.add(point)
        self._last_rps[self._attempt.block.cell] = point.rps if point.valid else None
        self._progress.measured(point)

    def _keep_consoles(self, consoles: Mapping[str, str], occasion: str) -> None:
        """A user's own system may print anything, so its console is private."""
        file, private = f"consoles-boot{self._history.boots}.txt", self._attempt.block.cell.serving.disk is not None
        for name, console in consoles.items():
            self._run.keep_raw(file, f"--- {name}, {occasion}\n{console}\n", private=private)
