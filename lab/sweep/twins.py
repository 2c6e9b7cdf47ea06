"""The pairing `twins`: one pool in the arm and one that KSM never touches, loaded in turn in short slices."""

import random
from collections.abc import Iterator
from dataclasses import replace

from lab.load.tools import TOOLS
from lab.plan import slices
from lab.plan.arms import Arm
from lab.plan.experiment import Cell
from lab.plan.schedule import Block
from lab.plan.slices import Slicing, slice_order
from lab.rig.evidence import Burst
from lab.rig.protocol import Load, RunningFleet
from lab.sweep.measurement import Measurement, Side, Stay
from lab.sweep.warmup import warm_up

# After a change of pool the caches hold the other's pages, and a merged pool has fewer to fetch again.
# So the first requests go unmeasured: this share of a slice, and at least one for each guest.
LEAD_IN = 0.1
# Through ssh, starting the tool takes a good part of a second.
SHORTEST_REMOTE_S = 1.0


def _slicing(cell: Cell, rps: float) -> Slicing:
    plan, tool = cell.plan, TOOLS[cell.plan.tool]
    assert plan.seconds is not None
    slice_s = max(plan.slice_seconds, tool.shortest_s, SHORTEST_REMOTE_S if plan.load_host else 0)
    if tool.counts:
        return slices.counted(plan.seconds, slice_s, rps, cell.concurrency)
    return slices.timed(plan.seconds, slice_s)


def _meet(fleet: RunningFleet, block: Block, arm: Arm, rng: random.Random) -> tuple[Stay, Stay]:
    """One arm against the baseline. Returns what was seen of the arm's pool, and of the baseline's."""
    cell, pools = block.cell, (block.first_pool, 1 - block.first_pool)
    reached = fleet.enter(arm, cell)
    warmups = {pool: warm_up(fleet, cell, pool) for pool in pools}
    rps = max(warmup.rps or 0 for warmup in warmups.values())
    slicing = _slicing(cell, rps)
    per_slice = slicing.requests or rps * (slicing.seconds or 0)
    lead_in = Load(requests=max(block.vms, cell.concurrency, round(LEAD_IN * per_slice)), lead_in=True)
    bursts: dict[int, list[Burst]] = {pool: [] for pool in pools}
    lead_ins: dict[int, list[Burst]] = {pool: [] for pool in pools}
    before = {pool: fleet.observe(pool) for pool in pools}
    with fleet.counting(pools[0]) as first_events, fleet.counting(pools[1]) as second_events:
        previous, is_spoilt = None, False
        for pool in slice_order(rng, slicing.groups, block.first_pool):
            # The row is lost, and each further slice might wait for a time-out.
            if is_spoilt and all(bursts.values()):
                break
            if pool != previous:
                lead_ins[pool].append(fleet.load(cell, pool, lead_in))
            bursts[pool].append(fleet.load(cell, pool, Load(slicing.seconds, slicing.requests, samples=True)))
            previous, is_spoilt = pool, is_spoilt or bool(bursts[pool][-1].outcome.reading.faults)
    after = {pool: fleet.observe(pool) for pool in pools}
    aftermath = fleet.leave()

    def stay(pool: int) -> Stay:
        in_arm = pool == block.arm_pool
        return Stay(
            arm=arm if in_arm else Arm.OFF,
            reached=reached if in_arm else None,
            warmup=warmups[pool],
            before=before[pool],
            bursts=bursts[pool],
            after=after[pool],
            aftermath=aftermath if in_arm else replace(aftermath, zero_pages=None),
            events=first_events if pool == pools[0] else second_events,
            lead_ins=lead_ins[pool],
            troubles=fleet.troubles(pool),
        )

    return stay(block.arm_pool), stay(1 - block.arm_pool)


def measure(fleet: RunningFleet, block: Block, rng: random.Random) -> Iterator[Measurement]:
    """One for each arm, and last the baseline's, which covers its slices against them all."""
    *labels, baseline = block.labels
    baseline_stays = []
    for label in labels:
        own, twin = _meet(fleet, block, block.cell.plan.arms[label], rng)
        baseline_stays.append(twin)
        yield Measurement(label, Side([own]), Side([twin]))
    yield Measurement(baseline, Side(baseline_stays))
