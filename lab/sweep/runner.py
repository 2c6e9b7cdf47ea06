"""The sweep: its repeats one after the other, and then what is watched over time."""

from typing import Protocol

from lab.plan.experiment import Experiment
from lab.plan.schedule import Block
from lab.results.run import Run
from lab.rig.protocol import Rig
from lab.sweep import curve, density
from lab.sweep.history import History
from lab.sweep.length import Length
from lab.sweep.progress import Progress
from lab.sweep.sitting import Sitting
from lab.sweep.timeline import Timeline, take_until_valid


class Kind(Protocol):
    """A kind of experiment. Each is a module with these functions."""

    def measure_repeat(self, sitting: Sitting, repeat: int) -> None:
        """Measure whatever the repeat still lacks."""

    def blocks_left(self, experiment: Experiment, history: History) -> list[Block]: ...

    def timelines_left(self, experiment: Experiment, run: Run | None) -> list[Timeline]: ...


def kind_of(experiment: Experiment) -> Kind:
    if experiment.plan.ram_limit:
        return density
    return curve


def sweep(experiment: Experiment, rig: Rig, run: Run, progress: Progress) -> list[Block]:
    """Measure what the run still lacks. Return the blocks that were given up."""
    kind = kind_of(experiment)
    length = Length(experiment, run, kind.timelines_left(experiment, run))
    sitting = Sitting(experiment, rig, run, progress, length.after_blocks_s)
    sitting.expect(kind.blocks_left(experiment, sitting.history))

    repeat = 0
    while repeat < sitting.experiment.plan.repeats:
        repeat += 1
        kind.measure_repeat(sitting, repeat)
        if experiment.plan.minutes:
            sitting.experiment = length.refit(repeat)
            sitting.expect(kind.blocks_left(sitting.experiment, sitting.history))
    # This says that the planned repeats were gone through, which decides the confidence. Blocks may have been given up.
    run.amend(finished=True)

    for timeline in kind.timelines_left(sitting.experiment, run):
        take_until_valid(sitting, timeline)
    return kind.blocks_left(sitting.experiment, sitting.history)
