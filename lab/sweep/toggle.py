"""The pairing `toggle`: one pool takes a block's arms one after the other."""

from collections.abc import Iterator

from lab.plan.schedule import Block
from lab.rig.protocol import Load, RunningFleet
from lab.sweep.measurement import ArmData, Measurement, Observation, warm_up


def measure(fleet: RunningFleet, block: Block, last_rps: float | None) -> Iterator[Measurement]:
    cell, pool = block.cell, block.arm_pool
    for label in block.labels:
        arm = cell.plan.arms[label]
        start = fleet.enter(arm, cell)
        warmup = warm_up(fleet, block, pool, last_rps)
        before = fleet.observe(pool)
        with fleet.counting(pool) as events:
            load = fleet.load(cell, pool, Load(cell.plan.seconds, cell.plan.requests))
        after = fleet.observe(pool, with_data=True)
        seen = Observation(
            arm, start, warmup, before, [load], after, fleet.leave(), events, troubles=fleet.troubles(pool)
        )
        yield Measurement(label, ArmData([seen]))
