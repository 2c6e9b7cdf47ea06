"""One sitting of a sweep: what its loops work with, and the one policy by which they try again."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from lab import interrupts
from lab.fleet.spec import Layout
from lab.plan import costs
from lab.plan.experiment import Experiment, PlannedSetting
from lab.plan.schedule import Block
from lab.plan.values import Accel
from lab.results.row import Row
from lab.results.run import Run
from lab.rig.evidence import FleetFacts
from lab.rig.protocol import Rig, RunningFleet
from lab.sweep.history import History
from lab.sweep.progress import Progress


class Tries:
    """A block, a burst and a ramp each get the plan's `attempts`, and as many again when the run is resumed.

    After that it is given up: its failures stay in the run, the sweep goes on, and it ends with an error. Only
    VMs that have never booted end it at once (see `blocks.record_failure`).
    """

    def __init__(self, attempts: int) -> None:
        self._attempts = attempts
        self._failures: Counter[Hashable] = Counter()

    def left(self, task: Hashable) -> int:
        return self._attempts - self._failures[task]

    def fail(self, task: Hashable) -> None:
        self._failures[task] += 1


@dataclass
class Attempt:
    """One try at a block."""

    block: Block
    number: int
    # None until the VMs are ready.
    facts: FleetFacts | None = None
    # The labels that have a row so far.
    measured: list[str] = field(default_factory=list)
    # The problems of those rows.
    problems: list[str] = field(default_factory=list)


class Sitting:
    def __init__(
        self, experiment: Experiment, rig: Rig, run: Run, progress: Progress, after_blocks_s: list[float]
    ) -> None:
        """`after_blocks_s` is the estimated time of each burst and ramp."""
        self.experiment = experiment
        self.run = run
        self.progress = progress
        self.history = History(run)
        self.tries = Tries(experiment.plan.attempts)
        # The attempt that is to blame if the fleet breaks now. In blocks.py it begins with a boot or a retry, and ends
        # when its rows are stored or its failure is. In between it is None.
        self.attempt: Attempt | None = None
        # The number of the fleet that runs, counted over the whole run.
        self.boot_number = self.history.last_boot
        # The speed of this fleet's last measurement under each setting, if it was valid. It sizes the next warm-up.
        self.last_rps: dict[PlannedSetting, float | None] = {}
        self._rig = rig
        self._after_blocks_s = after_blocks_s

    def is_open(self, block: Block) -> bool:
        """Whether the block is neither finished nor given up."""
        return not self.history.is_finished(block) and self.tries.left(block.number) > 0

    def expect(self, blocks: Iterable[Block]) -> None:
        """Tell the progress bar how long the rest will take, given the blocks that are not finished."""
        accel = Accel(self.run.info.accel or Accel.TCG)
        blocks_s = costs.blocks_s(filter(self.is_open, blocks), self.experiment.pools, accel)
        self.progress.expect(blocks_s + self._after_blocks_s)

    def boot(self, setting: PlannedSetting, layout: Layout) -> AbstractContextManager[RunningFleet]:
        self.boot_number += 1
        self.last_rps.clear()
        return self._rig.boot(setting, layout)

    def store(self, row: Row, attempt: Attempt) -> None:
        with interrupts.shielded():
            self.run.append(row)
        self.history.add(row)
        attempt.measured.append(row.label)
        attempt.problems += row.problems
        self.last_rps[attempt.block.setting] = row.rps if row.valid else None
        self.progress.measured(row)

    def keep_consoles(self, consoles: Mapping[str, str], occasion: str, setting: PlannedSetting) -> None:
        """A user's own system may print anything, so its console is private."""
        for name, console in consoles.items():
            text = f"--- {name}, {occasion}\n{console}\n"
            self.run.keep_raw(f"consoles-boot{self.boot_number}.txt", text, private=setting.serving.disk is not None)
