"""The order of a sweep. It follows from the experiment alone."""

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from lab.plan.experiment import Cell, Experiment
from lab.plan.values import Pairing

T = TypeVar("T")


@dataclass(frozen=True)
class Block:
    """Measurements taken back to back on one fleet at one size: the unit of retry and resume."""

    number: int
    repeat: int
    fleet: int
    cell: Cell
    vms: int
    # In the order of their rows. Under twins the last is the baseline, which every other meets in turn.
    labels: tuple[str, ...]
    # The pool that takes the arms, for as long as the fleet lives. KSM never touches the other.
    arm_pool: int
    # The pool that is warmed first, and has the first slice.
    first_pool: int


def counterbalanced(items: Sequence[T], row: int) -> tuple[T, ...]:
    """A row of a Williams design: every item takes every place, and follows every other, equally often."""
    size = len(items)
    first_row = [(place + 1) // 2 if place % 2 else -(place // 2) for place in range(size)]
    order = tuple(items[(index + row) % size] for index in first_row)
    return order[::-1] if size % 2 and row // size % 2 else order


def _order(items: Sequence[T], turn: int, place: int = 0) -> tuple[T, ...]:
    """The order in a repeat, at the count in that `place`. It says nothing of whether the fleet grows or shrinks.

    The growing repeats take the design's rows one by one, and each shrinking repeat reverses the one before it.
    """
    order = counterbalanced(items, (turn // 2 + place) % len(items))
    return order[::-1] if turn % 2 else order


def _cell_order(items: Sequence[T], turn: int, place: int) -> tuple[T, ...]:
    """Two cells must follow neither the fleet's direction (0101) nor two arms' order (0110). That leaves 0011."""
    return counterbalanced(items, place + turn // 2) if len(items) == 2 else _order(items, turn, place)


def schedule(experiment: Experiment) -> list[Block]:
    """A plan with more repeats has the same blocks, and then more."""
    plan, rng = experiment.plan, random.Random(experiment.seed)

    def shuffled(items: Sequence[T]) -> list[T]:
        return rng.sample(items, len(items))

    baseline = (experiment.contrast.baseline or "",) if experiment.pairing is Pairing.TWINS else ()
    labels = shuffled([label for label in plan.arms if label not in baseline])
    # Swap and merging have a history, so under a RAM limit every cell has a fleet of its own, which only grows.
    sharing_a_fleet = [[cell] for cell in experiment.cells] if plan.ram_limit else experiment.cells_by_fleet
    groups = [shuffled(cells) for cells in shuffled(sharing_a_fleet)]
    pools, arm_leads = shuffled(range(experiment.pools)), shuffled([True, False])

    def fleets(turn: int) -> Iterator[tuple[list[Cell], list[str]]]:
        for cells in _order(groups, turn):
            if not baseline and cells[0].plan.keeps_arms_apart:
                yield from ((cells, [label]) for label in _order(labels, turn))
            else:
                yield cells, labels

    blocks: list[Block] = []
    numbers = itertools.count(1)
    for turn in range(plan.repeats):
        arm_pool = _order(pools, turn)[0]
        for cells, arms in fleets(turn):
            fleet = next(numbers)
            for place, vms in list(enumerate(plan.vms))[:: -1 if turn % 2 and not plan.ram_limit else 1]:
                baseline_leads = baseline and not _cell_order(arm_leads, turn, place)[0]
                for cell in _cell_order(cells, turn, place):
                    block = Block(
                        number=len(blocks) + 1,
                        repeat=turn + 1,
                        fleet=fleet,
                        cell=cell,
                        vms=vms,
                        labels=_order(arms, turn, place) + baseline,
                        arm_pool=arm_pool,
                        first_pool=1 - arm_pool if baseline_leads else arm_pool,
                    )
                    blocks.append(block)
    return blocks
