"""The pairing `toggle`: one pool takes the arms one after the other."""

from collections.abc import Callable, Iterator

from lab.errors import Mishap
from lab.plan.arms import Arm
from lab.plan.experiment import Cell
from lab.plan.schedule import Block
from lab.rig.protocol import Load, Rig
from lab.sweep.measurement import Measurement, Side, Stay, Wreck
from lab.sweep.warmup import warm_up

POOL = 0


def _stay(rig: Rig, cell: Cell, arm: Arm) -> Stay:
    reached = rig.enter(arm, cell, POOL)
    warmup = warm_up(rig, cell, POOL, cell.plan.warmup_seconds)
    before = rig.observe(POOL)
    with rig.counting(POOL) as events:
        burst = rig.load(cell, POOL, Load(cell.plan.seconds, cell.plan.requests))
    after = rig.observe(POOL)
    return Stay(arm, reached, warmup, before, [burst], after, rig.leave(), events, troubles=rig.troubles())


def measure(rig: Rig, block: Block, announce: Callable[[str], None]) -> Iterator[Measurement | Wreck]:
    for label in block.labels:
        announce(label)
        try:
            stay = _stay(rig, block.cell, block.cell.plan.arms[label])
        except Mishap as mishap:
            yield Wreck(label, rig.troubles() or [mishap.message])
            return
        yield Measurement(label, Side([stay]))
