"""The order of a sweep. It follows from the experiment alone."""

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from lab.plan.choices import Pairing
from lab.plan.experiment import Cell, Experiment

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


def _cell_order(items: Sequence[T], turn: int, place: int, repeats: int) -> tuple[T, ...]:
    """Two cells must follow neither the fleet's direction (0101) nor two arms' order (0110). That leaves 0011."""
    if len(items) != 2:
        return _order(items, turn, place)
    return counterbalanced(items, place + (turn // 2 if turn < repeats - repeats % 4 else turn))


def schedule(experiment: Experiment) -> list[Block]:
    plan, is_old = experiment.plan, experiment.is_format_1
    rng = random.Random(experiment.seed)

    def shuffled(count: int) -> list[int]:
        return rng.sample(range(count), count)

    last = (experiment.contrast.baseline or "",) if experiment.pairing is Pairing.TWINS else ()
    labels = [label for label in plan.arms if label not in last]
    groups = experiment.cells_by_fleet
    # The draws come in this order in format 1 too.
    labels, positions = [labels[place] for place in shuffled(len(labels))], shuffled(len(groups[0]))
    groups = [groups[place] for place in shuffled(len(groups))]

    def in_turn(items: Sequence[T], turn: int, place: int = 0) -> tuple[T, ...]:
        return counterbalanced(items, turn + place) if is_old else _order(items, turn, place)

    def fleet_blocks(
        turn: int, group: Sequence[Cell], own_arm: str | None
    ) -> Iterator[tuple[Cell, int, tuple[str, ...]]]:
        for place, vms in list(enumerate(plan.vms))[:: -1 if turn % 2 else 1]:
            order = in_turn(positions, turn, place) if is_old else _cell_order(positions, turn, place, plan.repeats)
            for position in order:
                arms = (own_arm,) if own_arm else in_turn(labels, turn, place + is_old * positions.index(position))
                yield group[position], vms, arms + last

    blocks: list[Block] = []
    fleets = itertools.count(1)
    for turn in range(plan.repeats):
        for group in in_turn(groups, turn):
            fleet_per_arm = not last and group[0].plan.keeps_arms_apart
            for own_arm in in_turn(labels, turn) if fleet_per_arm else (None,):
                fleet = next(fleets)
                for cell, vms, arms in fleet_blocks(turn, group, own_arm):
                    blocks.append(Block(len(blocks) + 1, turn + 1, fleet, cell, vms, arms))
    return blocks
