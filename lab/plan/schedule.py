"""The order of a sweep. It follows from the experiment alone, and a plan with more repeats only adds to it.

Whatever drifts, such as the host's speed, must not favour a state or a setting. So the seed gives each list a first
order, and the repeats rearrange it until every item has had every place. `_order` arranges the states, the fleets and
the pools, and `_independent_order` the choices within a fleet. docs/method.md has the result as a table.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from lab.plan.experiment import Experiment, PlannedSetting
from lab.plan.values import Pairing

T = TypeVar("T")


@dataclass(frozen=True)
class Block:
    """Measurements taken back to back on one fleet at one size: the unit of retry and resume."""

    number: int
    repeat: int
    fleet: int
    setting: PlannedSetting
    vms: int
    # In the order of their rows. Under twins the last is the baseline, which every other meets in turn.
    labels: tuple[str, ...]
    # The pool that takes the states, for as long as the fleet lives. KSM never touches the other.
    state_pool: int = 0
    # The pool that is warmed first, and has the first slice.
    first_pool: int = 0


def counterbalanced(items: Sequence[T], row: int) -> tuple[T, ...]:
    """A row of a Williams design: over its rows every item takes every place equally often.

    The first row takes the items 0, 1, -1, 2, -2 and so on, and each further row adds 1 to those. Every item also
    follows every other equally often, though an odd number of items needs the rows reversed too, as in `_order`.
    """
    size = len(items)
    first_row = [(place + 1) // 2 if place % 2 else -(place // 2) for place in range(size)]
    return tuple(items[(index + row) % size] for index in first_row)


def _order(items: Sequence[T], turn: int, place: int = 0) -> tuple[T, ...]:
    """The items' order in one repeat (`turn` counts them from 0), at the count that has that `place` in the plan.

    Repeats come in pairs, one with a growing fleet and one with a shrinking fleet. Each pair takes the design's next
    row, and its second repeat reverses it. Two items A and B thus lead four repeats as A, B, B, A.
    """
    order = counterbalanced(items, turn // 2 + place)
    return order[::-1] if turn % 2 else order


def _independent_order(items: Sequence[T], turn: int, place: int) -> tuple[T, ...]:
    """Like `_order`, for a second choice within a fleet, which must not always go with the states' order.

    Over four repeats a fleet grows, shrinks, grows and shrinks, and two states lead as A, B, B, A. Two settings
    that share a fleet therefore lead as A, A, B, B, the one even pattern that is tied to neither. So do the twins.
    """
    if len(items) == 2:
        return counterbalanced(items, place + turn // 2)
    return _order(items, turn, place)


def _shuffled(items: Sequence[T], rng: random.Random) -> list[T]:
    return rng.sample(items, len(items))


def curve_fleets(experiment: Experiment, repeat: int) -> list[list[Block]]:
    """The fleets of one repeat of a curve, each as the blocks that are measured on it."""
    plan = experiment.plan
    turn = repeat - 1
    is_twinned = experiment.pairing is Pairing.TWINS
    baseline = (experiment.contrast.baseline or "",) if is_twinned else ()

    # Every repeat draws the same first orders.
    rng = random.Random(experiment.seed)
    labels = _shuffled([label for label in plan.states if label not in baseline], rng)
    groups = [_shuffled(settings, rng) for settings in _shuffled(experiment.settings_by_fleet, rng)]
    pools = _shuffled(range(experiment.pools), rng)
    state_leads = _shuffled([True, False], rng)

    # Settings that need no new boot share a fleet. So do the states, unless the plan keeps them apart.
    contents: list[tuple[list[PlannedSetting], list[str]]] = []
    for settings in _order(groups, turn):
        if not is_twinned and settings[0].plan.keeps_states_apart:
            contents += [(settings, [label]) for label in _order(labels, turn)]
        else:
            contents.append((settings, labels))

    # A fleet grows in one repeat and shrinks in the next, so that its size does not go with its age.
    counts = list(enumerate(plan.vms))
    if turn % 2:
        counts.reverse()

    state_pool = _order(pools, turn)[0]
    number = turn * len(counts) * sum(len(settings) for settings, _ in contents)
    fleets = []
    for fleet, (settings, own_labels) in enumerate(contents, turn * len(contents) + 1):
        blocks = []
        for place, vms in counts:
            baseline_leads = is_twinned and not _independent_order(state_leads, turn, place)[0]
            first_pool = 1 - state_pool if baseline_leads else state_pool
            ordered_labels = _order(own_labels, turn, place) + baseline
            for setting in _independent_order(settings, turn, place):
                number += 1
                blocks.append(Block(number, repeat, fleet, setting, vms, ordered_labels, state_pool, first_pool))
        fleets.append(blocks)
    return fleets


@dataclass(frozen=True)
class Line:
    """One state under one setting in one repeat of a density run: a fleet that grows until it no longer fits."""

    fleet: int
    repeat: int
    setting: PlannedSetting
    label: str

    def block(self, vms: int) -> Block:
        """Its number is the same whichever other counts are measured."""
        counts = self.setting.plan.vms
        number = (self.fleet - 1) * len(counts) + counts.index(vms) + 1
        return Block(number, self.repeat, self.fleet, self.setting, vms, (self.label,))


def density_lines(experiment: Experiment, repeat: int) -> list[Line]:
    """The lines of one repeat. Swap and merging leave a history in a fleet, so each line has its own."""
    turn = repeat - 1
    rng = random.Random(experiment.seed)
    labels = _order(_shuffled(list(experiment.plan.states), rng), turn)
    settings = _order(_shuffled(experiment.settings, rng), turn)
    pairs = [(setting, label) for setting in settings for label in labels]
    return [Line(fleet, repeat, setting, label) for fleet, (setting, label) in enumerate(pairs, turn * len(pairs) + 1)]


def schedule(experiment: Experiment) -> list[Block]:
    """All the blocks of a curve."""
    repeats = range(1, experiment.plan.repeats + 1)
    return [block for repeat in repeats for blocks in curve_fleets(experiment, repeat) for block in blocks]
