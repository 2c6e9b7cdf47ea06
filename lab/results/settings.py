"""A row's setting: the levels that its run's plan set. Only an imported run, having no plan, takes them from rows."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lab.plan.factors import FACTORS, LISTED, Level
from lab.results.row import Row

# No plan varies the last three, but imported rows can differ in them.
KEYS = (*FACTORS, "run", "accel", "pairing")
# Each varied key's levels, the baseline level first.
Grid = dict[str, list[Level]]
Levels = dict[str, Level]


@dataclass(frozen=True)
class Setting:
    """One level of each factor, varied or not. Rows of different settings are never pooled."""

    stated: frozenset[tuple[str, Level]]

    @classmethod
    def with_levels(cls, levels: Mapping[str, Level]) -> "Setting":
        return cls(frozenset((key, level) for key, level in levels.items() if level is not None))

    def __getitem__(self, key: str) -> Level:
        return dict(self.stated).get(key)

    def at(self, key: str, level: Level) -> "Setting":
        """The same setting but for one key."""
        return Setting.with_levels(dict(self.stated) | {key: level})

    def levels(self, keys: Iterable[str]) -> Levels:
        return {key: self[key] for key in keys}


def stated_level(row: Row, key: str) -> Level:
    """The level that the row's own column gives."""
    if key == "concurrency":
        if row.clients:
            return row.clients
        # siege reports a measured mean, which differs between two loads of one setting.
        return round(row.concurrency) if row.concurrency and row.tool != "siege" else None
    level = getattr(row, key, None)
    return level if isinstance(level, Level) else json.dumps(level)


def planned_grid(plan: Mapping[str, Any]) -> Grid:
    """The keys that a stored plan varies, with their levels in the user's order."""
    lists = {key: plan[key] for key in LISTED if plan.get(key)} | plan.get("vary", {})
    return {key: lists[key] for key in FACTORS if len(lists.get(key, ())) > 1}


def _natural_order(level: Level) -> tuple[bool, int, str]:
    return level != "on", level if isinstance(level, int) else 0, str(level or "")


def levels_from_rows(rows: Sequence[Row], planned: Grid) -> tuple[Grid, Levels]:
    """For an imported run: the keys in which its rows differ, and the levels that they all share.

    `planned` gives the order of the levels, where the rows came from an export that names it.
    """
    grid: Grid = {}
    fixed: Levels = {}
    for key in KEYS:
        stated = {(stated_level(row, key), row.valid) for row in rows}
        seen = sorted({level for level, _ in stated}, key=_natural_order)
        levels = list(dict.fromkeys([*planned.get(key, ()), *seen]))
        # A measurement that failed may not know its conditions. That does not make them a factor.
        known = [level for level in levels if level is not None or (None, True) in stated]
        if len(known) > 1 or key in planned:
            grid[key] = levels
        elif known and known[0] is not None:
            fixed[key] = known[0]
    return grid, fixed
