"""The sweep: boot each fleet of the schedule, and measure its arms at each count."""

from collections.abc import Iterator

from lab.plan.experiment import Experiment
from lab.plan.schedule import Block
from lab.plan.values import Pairing
from lab.results.run import Run
from lab.rig.evidence import FleetFacts
from lab.rig.protocol import Rig, RunningFleet
from lab.sweep import burst, fits, ramp, timeline, toggle, twins
from lab.sweep.attempts import Attempt, Attempts
from lab.sweep.measurement import Measurement
from lab.sweep.progress import Progress
from lab.sweep.timeline import Timeline


def sweep(experiment: Experiment, rig: Rig, run: Run, progress: Progress) -> list[Block]:
    """Measure what the run still lacks. Return the blocks that got no valid result."""
    timelines = missing_timelines(experiment, run)
    attempts = Attempts(experiment, run, progress, [one.cell for one in timelines])

    for cell, layout in attempts.boots():
        with attempts.surviving_a_broken_fleet(), rig.boot(cell, layout) as fleet:
            for attempt in attempts.on(fleet):
                facts = _resize(fleet, attempt.block)
                attempts.record(facts, _measure(fleet, attempt, experiment))

    for one in timelines:
        timeline.record(one, rig, run, progress)
    return attempts.given_up


def missing_timelines(experiment: Experiment, run: Run | None) -> list[Timeline]:
    return [*burst.missing(experiment, run), *ramp.missing(experiment, run)]


def _resize(fleet: RunningFleet, block: Block) -> FleetFacts:
    plan = block.cell.plan
    if plan.ram_limit:
        return fits.admit(fleet, block.cell, plan.arms[block.labels[0]], block.vms)
    return fleet.resize(block.vms)


def _measure(fleet: RunningFleet, attempt: Attempt, experiment: Experiment) -> Iterator[Measurement]:
    if experiment.pairing is Pairing.TWINS:
        return twins.measure(fleet, attempt.block, attempt.rng, attempt.last_rps)
    return toggle.measure(fleet, attempt.block, attempt.last_rps)
