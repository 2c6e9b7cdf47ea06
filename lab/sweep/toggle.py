"""The pairing `toggle`: one pool takes a block's states one after the other."""

from collections.abc import Iterator

from lab.plan.schedule import Block
from lab.rig.protocol import Load, RunningFleet
from lab.sweep.measurement import Measurement, Observation, StateData
from lab.sweep.warm_up import warm_up


def measure(fleet: RunningFleet, block: Block, last_rps: float | None) -> Iterator[Measurement]:
    setting = block.setting
    pool = block.state_pool
    for label in block.labels:
        state = setting.plan.states[label]
        start = fleet.enter(state, setting)
        warmup = warm_up(fleet, block, pool, last_rps)
        before = fleet.observe(pool)
        with fleet.counting(pool) as events:
            load = fleet.load(setting, pool, Load(setting.plan.seconds, setting.plan.requests))
        after = fleet.observe(pool, with_data=True)
        seen = Observation(
            state, start, warmup, before, [load], after, fleet.leave(), events, troubles=fleet.troubles(pool)
        )
        yield Measurement(label, StateData([seen]))
