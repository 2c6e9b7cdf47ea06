"""The curve: every state at every count of the plan, in the order of the schedule."""

import random
from collections.abc import Iterator

from lab.errors import FleetError
from lab.plan.experiment import Experiment
from lab.plan.schedule import Block, curve_fleets, schedule
from lab.plan.values import Pairing
from lab.results.run import Run
from lab.rig.evidence import FleetFacts
from lab.rig.protocol import RunningFleet
from lab.sweep import ramp, toggle, twins
from lab.sweep.blocks import Method, boot_for, measure_until_valid, record_failure
from lab.sweep.history import History
from lab.sweep.measurement import Measurement
from lab.sweep.sitting import Attempt, Sitting
from lab.sweep.timeline import Timeline


def measure_repeat(sitting: Sitting, repeat: int) -> None:
    for fleet_blocks in curve_fleets(sitting.experiment, repeat):
        while open_blocks := [block for block in fleet_blocks if sitting.is_open(block)]:
            try:
                with boot_for(sitting, open_blocks[0]) as fleet:
                    for block in open_blocks:
                        measure_until_valid(sitting, fleet, block, Method(_resize, _measure))
            except FleetError as error:
                record_failure(sitting, open_blocks[0].setting, error)


def _resize(fleet: RunningFleet, block: Block) -> FleetFacts:
    return fleet.resize(block.vms)


def _measure(sitting: Sitting, fleet: RunningFleet, attempt: Attempt) -> Iterator[Measurement]:
    block = attempt.block
    last_rps = sitting.last_rps.get(block.setting)
    if sitting.experiment.pairing is Pairing.TOGGLE:
        return toggle.measure(fleet, block, last_rps)
    rng = random.Random(f"{sitting.experiment.seed} {block.number} {attempt.number}")
    return twins.measure(fleet, block, rng, last_rps)


def blocks_left(experiment: Experiment, history: History) -> list[Block]:
    return [block for block in schedule(experiment) if not history.is_finished(block)]


def timelines_left(experiment: Experiment, run: Run | None) -> list[Timeline]:
    return [
        ramp.RampTimeline(setting, label, max(setting.plan.vms)) for setting, label in ramp.missing(experiment, run)
    ]
