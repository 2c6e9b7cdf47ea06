"""The curve: every state at every count of the plan, in the order of the schedule."""

from lab.errors import FleetError
from lab.plan.experiment import Experiment
from lab.plan.schedule import Block, curve_fleets, schedule
from lab.results.run import Run
from lab.rig.evidence import FleetFacts
from lab.rig.protocol import RunningFleet
from lab.sweep import ramp
from lab.sweep.blocks import boot_for, measure_until_valid, record_failure
from lab.sweep.history import History
from lab.sweep.sitting import Sitting
from lab.sweep.timeline import Timeline


def measure_repeat(sitting: Sitting, repeat: int) -> None:
    for fleet_blocks in curve_fleets(sitting.experiment, repeat):
        while open_blocks := [block for block in fleet_blocks if sitting.is_open(block)]:
            try:
                with boot_for(sitting, open_blocks[0]) as fleet:
                    for block in open_blocks:
                        measure_until_valid(sitting, fleet, block, _resize)
            except FleetError as error:
                record_failure(sitting, open_blocks[0].setting, error)


def _resize(fleet: RunningFleet, block: Block) -> FleetFacts:
    return fleet.resize(block.vms)


def blocks_left(experiment: Experiment, history: History) -> list[Block]:
    return [block for block in schedule(experiment) if not history.is_finished(block)]


def timelines_left(experiment: Experiment, run: Run | None) -> list[Timeline]:
    return [
        ramp.RampTimeline(setting, label, max(setting.plan.vms)) for setting, label in ramp.missing(experiment, run)
    ]
