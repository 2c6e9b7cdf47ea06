"""The pairing `twins`: one pool in the arm and one unmerged, loaded in turn in short slices."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from lab.errors import Mishap
from lab.load.tools import TOOLS
from lab.plan import slices
from lab.plan.arms import Arm
from lab.plan.experiment import Cell
from lab.plan.schedule import Block
from lab.plan.slices import ROUNDS, Slicing, slice_order
from lab.rig.evidence import Burst
from lab.rig.protocol import Load, Rig
from lab.sweep.measurement import Measurement, Side, Stay, Warmup, Wreck
from lab.sweep.warmup import warm_up

POOLS = (0, 1)
# After a change of pool the caches hold the other's pages, and a merged pool has fewer to fetch again.
# So the first requests go unmeasured: this share of a slice, and at least one for each guest.
LEAD_IN = 0.1
# Through ssh, starting the tool takes a good part of a second.
SHORTEST_REMOTE_S = 1.0


def merging_pool(repeat: int) -> int:
    """The pool that takes the arm first; or always, where roles cannot swap. 0110, since fleets grow 0101."""
    return repeat // 2 % 2


def _slicing(cell: Cell, rps: float) -> Slicing:
    plan, tool = cell.plan, TOOLS[cell.plan.tool]
    assert plan.seconds is not None
    slice_s = max(plan.slice_seconds, tool.shortest_s, SHORTEST_REMOTE_S if plan.load_host else 0)
    if tool.counts:
        return slices.counted(plan.seconds, slice_s, rps, cell.concurrency)
    return slices.timed(plan.seconds, slice_s)


@dataclass
class _Meeting:
    """One arm against the baseline. Every round has the same slices, by pool."""

    rig: Rig
    block: Block
    arm: Arm
    rng: random.Random
    # The pool in the arm, in the round under way.
    pool: int = 0
    # The load tool has failed in a slice.
    is_spoilt: bool = False
    _slices: tuple[list[int], Load, Load] | None = None

    def _plan_slices(self, warmups: dict[int, Warmup]) -> tuple[list[int], Load, Load]:
        cell, rps = self.block.cell, max(warmup.rps or 0 for warmup in warmups.values())
        slicing = _slicing(cell, rps)
        per_slice = slicing.requests or rps * (slicing.seconds or 0)
        lead_in = Load(requests=max(self.block.vms, cell.concurrency, round(LEAD_IN * per_slice)), lead_in=True)
        return slice_order(self.rng, slicing.groups), lead_in, Load(slicing.seconds, slicing.requests, samples=True)

    def round(self, pool: int, *, mirrored: bool) -> tuple[Stay, Stay]:
        """The arm's stay and the baseline's. `mirrored` exchanges the pools in the order of the slices."""
        rig, cell, self.pool = self.rig, self.block.cell, pool
        reached = rig.enter(self.arm, cell, pool)
        step_s, turn = math.ceil(cell.plan.warmup_seconds / ROUNDS), [one ^ mirrored for one in POOLS]
        warmups = {one: warm_up(rig, cell, one, step_s) for one in turn}
        order, lead_in, load = self._slices = self._slices or self._plan_slices(warmups)
        bursts: dict[int, list[Burst]] = {one: [] for one in POOLS}
        lead_ins: dict[int, list[Burst]] = {one: [] for one in POOLS}
        before = {one: rig.observe(one) for one in turn}
        with rig.counting(0) as first_events, rig.counting(1) as second_events:
            previous = None
            for place, one in enumerate(planned ^ mirrored for planned in order):
                # The row is lost, and each further slice might wait for a time-out. Both pools have had a slice.
                if self.is_spoilt and place >= len(POOLS):
                    break
                if one != previous:
                    lead_ins[one].append(rig.load(cell, one, lead_in))
                bursts[one].append(rig.load(cell, one, load))
                self.is_spoilt = self.is_spoilt or bool(bursts[one][-1].outcome.reading.faults)
                previous = one
        after = {one: rig.observe(one) for one in turn}
        aftermath = rig.leave()

        def stay(one: int) -> Stay:
            return Stay(
                arm=self.arm if one == pool else Arm.OFF,
                reached=reached if one == pool else None,
                warmup=warmups[one],
                before=before[one],
                bursts=bursts[one],
                after=after[one],
                aftermath=aftermath if one == pool else replace(aftermath, zero_pages=None),
                events=(first_events, second_events)[one],
                lead_ins=lead_ins[one],
                troubles=rig.troubles(one),
            )

        return stay(pool), stay(1 - pool)


def measure(
    rig: Rig, block: Block, announce: Callable[[str], None], *, swaps: bool, seed: str
) -> Iterator[Measurement | Wreck]:
    """A row for each arm, and last the baseline's, which covers its slices against them all."""
    *labels, baseline = block.labels
    first, rng = merging_pool(block.repeat), random.Random(seed)
    baseline_stays: list[Stay] = []
    for label in labels:
        announce(f"{label} and {baseline} in turn")
        meeting = _Meeting(rig, block, block.cell.plan.arms[label], rng)
        try:
            # Either way, in the second round the arm has the places in the order that the baseline had in the first.
            rounds = [meeting.round(first, mirrored=False), meeting.round(first ^ swaps, mirrored=not swaps)]
        except Mishap as mishap:
            own, other = rig.troubles(meeting.pool), rig.troubles(1 - meeting.pool)
            problems = rig.troubles() or [mishap.message]
            yield Wreck(label, problems, in_twin=bool(other and not own))
            yield Wreck(baseline, problems, in_twin=bool(own and not other))
            return
        own_stays, twin_stays = map(list, zip(*rounds, strict=True))
        baseline_stays += twin_stays
        yield Measurement(label, Side(own_stays), Side(twin_stays))
    yield Measurement(baseline, Side(baseline_stays))
