"""The density run: under a RAM limit, each state's fleet grows until it no longer fits."""

from collections.abc import Iterator
from dataclasses import replace

from lab.analysis.density import climbs_of
from lab.errors import FleetError
from lab.plan.experiment import Experiment, PlannedSetting
from lab.plan.schedule import Block, Line, density_lines
from lab.plan.states import State
from lab.results.run import Run
from lab.rig.evidence import FleetFacts
from lab.rig.protocol import RunningFleet
from lab.sweep import burst, fits, ramp, wall
from lab.sweep.blocks import Method, boot_for, measure_until_valid, record_failure
from lab.sweep.history import History
from lab.sweep.measurement import Measurement, Observation, StateData
from lab.sweep.sitting import Attempt, Sitting
from lab.sweep.timeline import Timeline
from lab.sweep.warm_up import warm_up


def measure_repeat(sitting: Sitting, repeat: int) -> None:
    for line in density_lines(sitting.experiment, repeat):
        while first_block := _next_block(sitting, line):
            try:
                with boot_for(sitting, first_block) as fleet:
                    # A fleet only grows, so a smaller count needs a fresh one.
                    while (block := _next_block(sitting, line)) and block.vms >= fleet.vms:
                        measure_until_valid(sitting, fleet, block, Method(_admit, _measure))
                        sitting.expect(blocks_left(sitting.experiment, sitting.history))
            except FleetError as error:
                record_failure(sitting, line.setting, error)
                sitting.expect(blocks_left(sitting.experiment, sitting.history))


def _next_block(sitting: Sitting, line: Line) -> Block | None:
    blocks = wall.blocks_left(sitting.experiment, line, sitting.history)
    return next(filter(sitting.is_open, blocks), None)


def _admit(fleet: RunningFleet, block: Block) -> FleetFacts:
    return fits.admit(fleet, block.setting, block.setting.plan.states[block.labels[0]], block.vms)


def _measure(sitting: Sitting, fleet: RunningFleet, attempt: Attempt) -> Iterator[Measurement]:
    """Load the VMs until their reads from swap have settled. The last load is the measurement, the others warm up."""
    block = attempt.block
    setting = block.setting
    (label,) = block.labels
    state = setting.plan.states[label]
    start = fleet.enter(state, setting)
    warmup = warm_up(fleet, block, 0, sitting.last_rps.get(setting))
    settling = fits.Settling(setting.plan, warmup.rps)
    while True:
        before = fleet.observe(0)
        with fleet.counting(0) as events:
            load = fleet.load(setting, 0, settling.load)
        after = fleet.observe(0, with_data=True)
        if settling.is_over(load.outcome.reading, after.swap_reads_since(before)):
            break
        warmup = replace(warmup, loads=[*warmup.loads, load])
    seen = Observation(state, start, warmup, before, [load], after, fleet.leave(), events, troubles=fleet.troubles(0))
    yield Measurement(label, StateData([seen]))


def blocks_left(experiment: Experiment, history: History) -> list[Block]:
    """Of a line that has not met its wall, this is a guess."""
    lines = (line for repeat in range(experiment.plan.repeats) for line in density_lines(experiment, repeat + 1))
    return [block for line in lines for block in wall.blocks_left(experiment, line, history, guess=True)]


def timelines_left(experiment: Experiment, run: Run | None) -> list[Timeline]:
    """A burst takes as many VMs as fit in its state, and a ramp as many as fit unmerged."""

    def vms_that_fit(setting: PlannedSetting, label: str) -> int:
        if run is None or not run.info.finished:
            return wall.likely_count(experiment, setting, label)
        return next((climb.fits for climb in climbs_of(run, run.info) if climb.is_of(setting.levels, label)), 0)

    timelines: list[Timeline] = []
    for setting, label in burst.missing(experiment, run):
        timelines.append(burst.BurstTimeline(setting, label, vms_that_fit(setting, label)))
    unmerged = [label for label, state in experiment.plan.states.items() if state is State.OFF]
    for setting, label in ramp.missing(experiment, run):
        vms = min((vms_that_fit(setting, off) for off in unmerged), default=0)
        timelines.append(ramp.RampTimeline(setting, label, vms))
    return [timeline for timeline in timelines if timeline.vms]
