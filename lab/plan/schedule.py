"""The order of a sweep, and what it will cost. Both follow from the plan alone."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from lab.plan.model import Plan

T = TypeVar("T")
BALANCER_MIB = 256
# QEMU's own memory beside the guest's RAM. The emulator also keeps the code that it has translated.
QEMU_OVERHEAD_MIB = {"kvm": 64, "tcg": 192}
# Rough costs for the estimate; once a sweep runs, its own pace replaces them.
BOOT_S = {"kvm": 1.5, "tcg": 3.5}
REQUESTS_PER_S = {"kvm": 4000, "tcg": 150}


@dataclass(frozen=True)
class Block:
    """Measurements taken back to back on one fleet at one size: the unit of retry and resume."""

    number: int
    repeat: int
    fleet: int
    smt: str | None
    vms: int
    concurrency: int
    labels: tuple[str, ...]


def counterbalanced(items: Sequence[T], turn: int) -> tuple[T, ...]:
    """Row `turn` of a Williams design: every item takes every place, and follows every other, equally often."""
    size = len(items)
    first_row = [(place + 1) // 2 if place % 2 else -(place // 2) for place in range(size)]
    row = tuple(items[(index + turn) % size] for index in first_row)
    return row[::-1] if size % 2 and turn // size % 2 else row


def schedule(plan: Plan) -> list[Block]:
    rng = random.Random(plan.seed)

    def shuffled(items: Sequence[T]) -> list[T]:
        return rng.sample(list(items), len(items))

    labels, concurrencies = shuffled(list(plan.arms)), shuffled(plan.concurrency)
    states: Sequence[str | None] = shuffled(plan.smt) if plan.smt else [None]
    blocks: list[Block] = []
    fleets = itertools.count(1)
    for turn in range(plan.repeats):
        sizes = list(enumerate(plan.vms))[:: -1 if turn % 2 else 1]
        own_arms = counterbalanced(labels, turn) if plan.keeps_arms_apart else (None,)
        for smt, own_arm in itertools.product(counterbalanced(states, turn), own_arms):
            fleet = next(fleets)
            for place, vms in sizes:
                for concurrency in counterbalanced(concurrencies, turn + place):
                    offset = place + concurrencies.index(concurrency)
                    order = (own_arm,) if own_arm else counterbalanced(labels, turn + offset)
                    blocks.append(Block(len(blocks) + 1, turn + 1, fleet, smt, vms, concurrency, order))
    return blocks


def ram_needed_mib(vms: int, memory_mib: int, accel: str) -> int:
    """The whole fleet with nothing merged."""
    return vms * memory_mib + BALANCER_MIB + (vms + 1) * QEMU_OVERHEAD_MIB[accel]


def estimate_s(plan: Plan, blocks: Sequence[Block], accel: str) -> list[float]:
    """Roughly how long each block takes, with the guests that it must boot first."""
    load_s = plan.seconds or (plan.requests or 0) / REQUESTS_PER_S[accel]
    costs = []
    fleet, running = 0, 0
    for block in blocks:
        boots = block.vms + 1 if block.fleet != fleet else max(0, block.vms - running)
        fleet, running = block.fleet, block.vms
        costs.append(boots * BOOT_S[accel] + len(block.labels) * (plan.warmup_seconds + load_s + 0.2 * block.vms + 0.5))
    return costs
