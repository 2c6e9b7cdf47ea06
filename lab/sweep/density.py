"""The density run: under a RAM limit, each state's fleet grows until it no longer fits."""

from lab.analysis.density import climbs_of
from lab.errors import FleetError
from lab.plan.experiment import Experiment, PlannedSetting
from lab.plan.schedule import Block, Line, density_lines
from lab.plan.states import State
from lab.results.row import FailedBy
from lab.results.run import Run
from lab.rig.evidence import FleetFacts
from lab.rig.protocol import RunningFleet
from lab.sweep import burst, fits, ramp
from lab.sweep.blocks import boot_for, measure_until_valid, record_failure
from lab.sweep.history import History
from lab.sweep.sitting import Sitting
from lab.sweep.timeline import Timeline

# While VMs that do not fit still serve, so many more counts show how their speed falls.
COUNTS_PAST_THE_WALL = 2


def measure_repeat(sitting: Sitting, repeat: int) -> None:
    for line in density_lines(sitting.experiment, repeat):
        while first_block := next_block(sitting, line):
            try:
                with boot_for(sitting, first_block) as fleet:
                    while block := next_block(sitting, line):
                        measure_until_valid(sitting, fleet, block, _admit)
            except FleetError as error:
                record_failure(sitting, line.setting, error)
        # The counts past the wall were in the estimate of the time.
        sitting.expect(blocks_left(sitting.experiment, sitting.history))


def next_block(sitting: Sitting, line: Line) -> Block | None:
    """The smallest count that is worth trying, given the line's rows so far."""
    return next((block for block in _up_to_the_wall(line, sitting.history) if sitting.is_open(block)), None)


def _up_to_the_wall(line: Line, history: History) -> list[Block]:
    blocks = [line.block(vms) for vms in line.setting.plan.vms]
    end = len(blocks)
    for place, block in enumerate(blocks, 1):
        for row in history.valid_rows(block):
            if row.failed_by is FailedBy.STALLED:
                end = min(end, place + COUNTS_PAST_THE_WALL)
            elif row.failed_by:
                end = min(end, place)
    return blocks[:end]


def _admit(fleet: RunningFleet, block: Block) -> FleetFacts:
    return fits.admit(fleet, block.setting, block.setting.plan.states[block.labels[0]], block.vms)


def blocks_left(experiment: Experiment, history: History) -> list[Block]:
    """At most these: a line that has not met its wall may do so sooner."""
    lines = (line for repeat in range(experiment.plan.repeats) for line in density_lines(experiment, repeat + 1))
    return [block for line in lines for block in _up_to_the_wall(line, history) if not history.is_finished(block)]


def timelines_left(experiment: Experiment, run: Run | None) -> list[Timeline]:
    """A burst takes as many VMs as fit in its state, and a ramp as many as fit unmerged."""
    timelines: list[Timeline] = []
    for setting, label in burst.missing(experiment, run):
        timelines.append(burst.BurstTimeline(setting, label, _vms_that_fit(run, setting, label)))
    unmerged = [label for label, state in experiment.plan.states.items() if state is State.OFF]
    for setting, label in ramp.missing(experiment, run) if unmerged else ():
        timelines.append(ramp.RampTimeline(setting, label, min(_vms_that_fit(run, setting, off) for off in unmerged)))
    return [timeline for timeline in timelines if timeline.vms]


def _vms_that_fit(run: Run | None, setting: PlannedSetting, label: str) -> int:
    """Until the blocks are done, the plan's largest count stands in, for the estimate of the time."""
    if run is None or not run.info.finished:
        return max(setting.plan.vms)
    return next((climb.fits for climb in climbs_of(run, run.info) if climb.is_of(setting.levels, label)), 0)
