"""What tells one row's conditions from another's."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from lab.plan.factors import FACTORS, Level
from lab.results.point import Point
from lab.results.run import FleetInfo, RunInfo

# No plan varies these, but imported rows can differ in them.
CIRCUMSTANCES = ("run", "accel", "pairing")
KEYS = (*FACTORS, *CIRCUMSTANCES)
# Each varied key's levels, the baseline level first.
Grid = Mapping[str, Sequence[Level]]


@dataclass(frozen=True)
class Setting:
    """Everything but the arm and the VM count that can differ between rows. Settings are never pooled."""

    stated: frozenset[tuple[str, Level]]

    @classmethod
    def of(cls, point: Point) -> Self:
        # siege reports a measured mean, which differs in every run of one setting.
        asked = point.clients or (round(point.concurrency) if point.concurrency and point.tool != "siege" else None)
        values = point.__dict__ | (point.model_extra or {}) | {"concurrency": asked}
        return cls(
            frozenset(
                (key, level if isinstance(level, str | int) else json.dumps(level))
                for key in KEYS
                if (level := values.get(key)) is not None
            )
        )

    def __getitem__(self, key: str) -> Level:
        return next((level for name, level in self.stated if name == key), None)

    def at(self, key: str, level: Level) -> "Setting":
        """The same setting but for one key."""
        others = {pair for pair in self.stated if pair[0] != key}
        return Setting(frozenset(others if level is None else {*others, (key, level)}))

    def levels(self, keys: Iterable[str]) -> dict[str, Level]:
        return {key: self[key] for key in keys}


def fleet_of(info: RunInfo, setting: Setting) -> FleetInfo | None:
    return next((one for one in info.fleets if setting.levels(one.levels) == one.levels), None)


def boots_own_disk(info: RunInfo, setting: Setting) -> bool:
    return setting["guest"] == "disk" or bool((fleet := fleet_of(info, setting)) and fleet.disk)


def _natural(level: Level) -> tuple[bool, int, str]:
    return level != "on", level if isinstance(level, int) else 0, str(level or "")


def grid_of(settings: Iterable[Setting], planned: Grid) -> dict[str, list[Level]]:
    """The keys that vary. Their levels stand in the plan's order, and any that it does not name after them."""
    distinct = set(settings)
    grid = {
        key: list(dict.fromkeys([*planned.get(key, ()), *sorted({one[key] for one in distinct}, key=_natural)]))
        for key in KEYS
    }
    return {key: levels for key, levels in grid.items() if len(levels) > 1}


def place_in(grid: Grid, setting: Setting) -> list[tuple[bool, int]]:
    """Sorts settings as the grid does, but for a level called `on`, which reports have always put first."""
    return [(setting[key] != "on", levels.index(setting[key])) for key, levels in grid.items()]
