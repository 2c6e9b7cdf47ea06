"""The pairing `twins`: one pool in the state and one that KSM never touches, loaded in turn in short slices."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

from lab.load.tools import TOOLS
from lab.plan.experiment import PlannedSetting
from lab.plan.schedule import Block
from lab.plan.states import State
from lab.rig.evidence import LoadRun
from lab.rig.protocol import Load, RunningFleet
from lab.sweep.measurement import Measurement, Observation, StateData
from lab.sweep.warm_up import REQUESTS_PER_CLIENT, warm_up

# The second half of the slices mirrors the first, so that each pool has every place in the order once.
HALVES = 2
# Every slice's output is kept, so a long load gets longer slices and not more.
MOST_GROUPS = 50


@dataclass(frozen=True)
class Slicing:
    """How a pool's load is cut up. In a group the pools A and B take four slices, as A, B, B, A."""

    # In each half of the measurement.
    groups: int
    # One of the two is set. A counted slice leaves no request under way when it ends.
    requests: int | None = None
    seconds: int | None = None


def slice_order(rng: random.Random, groups: int, first_pool: int) -> list[int]:
    """The pool of each slice. Within each group of four, a steady drift falls on both pools alike."""
    leaders = [first_pool, *(rng.choice((0, 1)) for _ in range(groups - 1))]
    half = [pool for leader in leaders for pool in (leader, 1 - leader, 1 - leader, leader)]
    return half + [1 - pool for pool in half]


def _groups(seconds: int, slice_s: float) -> int:
    """How many give each pool about `seconds`. It has two slices in each group, in each half."""
    return min(MOST_GROUPS, max(1, round(seconds / (2 * HALVES * slice_s))))


def counted(seconds: int, slice_s: float, rps: float, concurrency: int) -> Slicing:
    """Slices of about `slice_s` that add up to about `seconds` for each pool, if the rate stays as it is."""
    fewest = REQUESTS_PER_CLIENT * concurrency
    groups = _groups(seconds, max(slice_s, fewest / rps)) if rps else 1
    return Slicing(groups, requests=max(fewest, round(rps * seconds / (2 * HALVES * groups))))


def timed(seconds: int, slice_s: float) -> Slicing:
    """Slices of whole seconds, for a tool that cannot stop after a number of requests."""
    whole_s = max(1, round(slice_s), math.ceil(seconds / (2 * HALVES * MOST_GROUPS)))
    return Slicing(_groups(seconds, whole_s), seconds=whole_s)


# After a change of pool the caches hold the other's pages, and a merged pool has fewer to fetch again.
# So the first requests go unmeasured: this share of a slice, and at least one for each VM.
LEAD_IN = 0.1
# Through ssh, starting the tool takes a good part of a second.
SHORTEST_REMOTE_S = 1.0


def _slicing(setting: PlannedSetting, rps: float) -> Slicing:
    plan = setting.plan
    tool = TOOLS[plan.tool]
    assert plan.seconds is not None
    slice_s = max(plan.slice_seconds, tool.shortest_s, SHORTEST_REMOTE_S if plan.load_host else 0)
    if tool.counts:
        return counted(plan.seconds, slice_s, rps, setting.concurrency)
    return timed(plan.seconds, slice_s)


def _meet(
    fleet: RunningFleet, block: Block, state: State, rng: random.Random, last_rps: float | None
) -> tuple[Observation, Observation]:
    """One state against the baseline. Returns what was seen of the state's pool, and of the baseline's."""
    setting = block.setting
    pools = (block.first_pool, 1 - block.first_pool)
    start = fleet.enter(state, setting)
    warmups = {pool: warm_up(fleet, block, pool, last_rps) for pool in pools}
    rps = max(warmup.rps or 0 for warmup in warmups.values())
    slicing = _slicing(setting, rps)
    per_slice = slicing.requests or rps * (slicing.seconds or 0)
    lead_in = Load(requests=max(block.vms, setting.concurrency, round(LEAD_IN * per_slice)), lead_in=True)
    loads: dict[int, list[LoadRun]] = {pool: [] for pool in pools}
    lead_ins: dict[int, list[LoadRun]] = {pool: [] for pool in pools}
    before = {pool: fleet.observe(pool) for pool in pools}
    with fleet.counting(pools[0]) as first_events, fleet.counting(pools[1]) as second_events:
        previous = None
        is_spoilt = False
        for pool in slice_order(rng, slicing.groups, block.first_pool):
            # The row is lost, and each further slice might wait for a time-out.
            if is_spoilt and all(loads.values()):
                break
            if pool != previous:
                lead_ins[pool].append(fleet.load(setting, pool, lead_in))
            loads[pool].append(fleet.load(setting, pool, Load(slicing.seconds, slicing.requests, samples=True)))
            previous = pool
            if loads[pool][-1].outcome.reading.faults:
                is_spoilt = True
    after = {pool: fleet.observe(pool, with_data=True) for pool in pools}
    end = fleet.leave()

    def seen(pool: int) -> Observation:
        in_state = pool == block.state_pool
        return Observation(
            state=state if in_state else State.OFF,
            start=start if in_state else None,
            warmup=warmups[pool],
            before=before[pool],
            loads=loads[pool],
            after=after[pool],
            end=end if in_state else replace(end, zero_pages=None),
            events=first_events if pool == pools[0] else second_events,
            lead_ins=lead_ins[pool],
            troubles=fleet.troubles(pool),
        )

    return seen(block.state_pool), seen(1 - block.state_pool)


def measure(fleet: RunningFleet, block: Block, rng: random.Random, last_rps: float | None) -> Iterator[Measurement]:
    """A measurement for each state, and last the baseline's, which covers its slices against them all."""
    *labels, baseline = block.labels
    of_baseline = []
    for label in labels:
        of_state, of_twin = _meet(fleet, block, block.setting.plan.states[label], rng, last_rps)
        of_baseline.append(of_twin)
        yield Measurement(label, StateData([of_state]), StateData([of_twin]))
    yield Measurement(baseline, StateData(of_baseline))
