"""The steps that a curve and a density run share: boot for a block, measure it until valid, or record its failure."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

from lab.errors import FleetError
from lab.fleet.spec import Layout
from lab.plan.experiment import PlannedSetting
from lab.plan.schedule import Block
from lab.plan.values import Pairing
from lab.results.row import FailedIn
from lab.rig.evidence import FleetFacts
from lab.rig.protocol import BrokenFleet, RunningFleet
from lab.sweep import fits, rows, validity
from lab.sweep.columns import Columns
from lab.sweep.measurement import Measurement
from lab.sweep.progress import Step
from lab.sweep.sitting import Attempt, Sitting

log = logging.getLogger(__name__)


class Method(NamedTuple):
    """What a kind of experiment does in an attempt at a block."""

    resize: Callable[[RunningFleet, Block], FleetFacts]
    measure: Callable[[Sitting, RunningFleet, Attempt], Iterator[Measurement]]


def boot_for(sitting: Sitting, block: Block) -> AbstractContextManager[RunningFleet]:
    """An empty fleet. If it does not start, that is a failed attempt at this block."""
    experiment = sitting.experiment
    _begin_attempt(sitting, block)
    layout = Layout(
        max(block.setting.plan.vms), experiment.pools, block.state_pool, experiment.merges_balancer(block.setting)
    )
    return sitting.boot(block.setting, layout)


def measure_until_valid(sitting: Sitting, fleet: RunningFleet, block: Block, method: Method) -> None:
    """Until all its states are valid back to back, or it is given up. A FleetError asks for a fresh fleet."""
    while sitting.is_open(block):
        attempt = sitting.attempt or _begin_attempt(sitting, block)
        attempt.facts = method.resize(fleet, block)
        _announce(sitting, block, "measuring")
        _judge_and_store(sitting, method.measure(sitting, fleet, attempt), attempt, attempt.facts)
        in_swap = [problem for problem in attempt.problems if validity.HOST_SWAPPED in problem]
        if troubles := fleet.troubles() or in_swap:
            log.info("%s; ending this fleet", troubles[0])
        elif not block.setting.serving.disk:
            sitting.keep_consoles(fleet.consoles(only_new=True), "boot", block.setting)
        _end_attempt(sitting, block)
        if troubles:
            raise FleetError(troubles[0])


def record_failure(sitting: Sitting, setting: PlannedSetting, error: FleetError) -> None:
    """Store what a fleet's end means for the attempt that was under way."""
    broken = BrokenFleet.of(error)
    attempt = sitting.attempt
    if attempt and broken.shortage:
        booted = attempt.facts is not None
        if cause := fits.failed_by(broken.shortage, setting.plan, booted=booted, answered=False):
            # The VMs ran out of their RAM limit, which is a result and no fault.
            conditions = _conditions(sitting, attempt, attempt.block.labels[0])
            sitting.store(rows.unfit(conditions, broken.shortage, cause), attempt)
            _end_attempt(sitting, attempt.block)
            return
    sitting.keep_consoles(broken.consoles, "after a failure", setting)
    if attempt is None:
        return
    for label, where in _blame(sitting, attempt, broken).items():
        sitting.store(rows.failed(_conditions(sitting, attempt, label), broken.problems, where), attempt)
    # VMs that have never booted will not do so for the next block either. A disk's boot takes minutes, so it gets one.
    is_hopeless = sitting.tries.left(attempt.block.number) == 1 or setting.serving.disk
    if is_hopeless and not sitting.history.has_booted(setting):
        raise error
    _end_attempt(sitting, attempt.block)


def _begin_attempt(sitting: Sitting, block: Block) -> Attempt:
    # A block's states count only if they were measured back to back.
    if sitting.history.valid_rows(block):
        sitting.run.supersede(block.number)
    sitting.attempt = Attempt(block, sitting.history.last_attempt(block) + 1)
    _announce(sitting, block, "getting the VMs ready")
    return sitting.attempt


def _end_attempt(sitting: Sitting, block: Block) -> None:
    sitting.attempt = None
    if not sitting.history.is_finished(block):
        sitting.tries.fail(block.number)
    if not sitting.is_open(block):
        sitting.progress.block_done()


def _judge_and_store(sitting: Sitting, taken: Iterator[Measurement], attempt: Attempt, facts: FleetFacts) -> None:
    """Each measurement is taken only when the one before it has been stored."""
    block = attempt.block
    for measurement in taken:
        name = f"block{block.number:04}-try{attempt.number}-{measurement.label}"
        output, warm_up_output = rows.raw_output(measurement.own)
        sitting.run.keep_raw(f"{name}.txt", output)
        sitting.run.keep_raw(f"{name}.warmup.txt", warm_up_output)
        row = rows.judged(_conditions(sitting, attempt, measurement.label), measurement, block.setting, facts)
        sitting.store(row, attempt)
        # After an invalid row, the other states matter only if no retry follows. A twin's baseline is measured already.
        will_be_retried = not row.valid and sitting.tries.left(block.number) > 1
        if will_be_retried and sitting.experiment.pairing is Pairing.TOGGLE:
            return


def _blame(sitting: Sitting, attempt: Attempt, broken: BrokenFleet) -> dict[str, FailedIn]:
    """Where the fault lay for the state that was being measured, and under twins for its baseline."""
    block = attempt.block
    label = next((label for label in block.labels if label not in attempt.measured), block.labels[-1])
    if attempt.facts is None:
        return {label: FailedIn.BOOT}
    if sitting.experiment.pairing is Pairing.TOGGLE:
        return {label: broken.seen_from(block.state_pool)}
    return {label: broken.seen_from(block.state_pool), block.labels[-1]: broken.seen_from(1 - block.state_pool)}


def _announce(sitting: Sitting, block: Block, doing: str) -> None:
    sitting.progress.step(Step(block.repeat, block.setting.levels, block.vms), doing)


def _conditions(sitting: Sitting, attempt: Attempt, label: str) -> Columns:
    columns = rows.conditions(sitting.experiment, sitting.run.info, attempt.block, label, attempt.facts)
    return columns | {"attempt": attempt.number, "boot": sitting.boot_number}
