"""How many guests fit in a RAM limit, for each setting and arm."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from lab.analysis.intervals import Estimate, estimate
from lab.analysis.setting import Grid, Setting, place_in
from lab.plan.arms import Arm
from lab.plan.factors import Level
from lab.plan.values import Swap
from lab.results.point import Point
from lab.results.timelines import Burst

# What competes with KSM, each at the level that does nothing.
RIVALS: dict[str, Level] = {"swap": Swap.OFF.value, "free_page_reporting": False}


@dataclass(frozen=True, eq=False)
class Climb:
    """One arm under one setting, as its guests grow in number. Its rows are the valid ones of all repeats."""

    setting: Setting
    label: str
    rows: Sequence[Point]
    burst: Burst | None = None

    @property
    def arm(self) -> Arm:
        return self.rows[0].ksm

    @property
    def limit_mib(self) -> int:
        return self.rows[0].ram_limit or 0

    @property
    def rivals(self) -> dict[str, Level]:
        return {key: self.setting[key] for key, idle in RIVALS.items() if self.setting[key] not in (idle, None)}

    def differs_only_in_rivals(self, other: "Climb") -> bool:
        return all(key in RIVALS for key, _ in self.setting.stated ^ other.setting.stated)

    def is_of(self, levels: Mapping[str, Level], label: str) -> bool:
        return label == self.label and self.setting.levels(levels) == levels

    @cached_property
    def wall(self) -> Point | None:
        """The smallest count that failed in any repeat."""
        return min((row for row in self.rows if not row.fits), key=lambda row: row.vms, default=None)

    @cached_property
    def fits(self) -> int:
        return max((row.vms for row in self.rows if self.wall is None or row.vms < self.wall.vms), default=0)

    @property
    def at_least(self) -> bool:
        """Whether one more might fit: it was not tried, or gave no valid result."""
        return self.wall is None or self.wall.vms > self.fits + 1

    @property
    def best_repeat(self) -> int:
        repeats = {row.repeat for row in self.rows}
        return max(Climb(self.setting, self.label, [r for r in self.rows if r.repeat == one]).fits for one in repeats)

    def curve(self, field: str) -> dict[int, float]:
        """Means over the repeats, by count. That of speeds is geometric, as everywhere."""
        found: dict[int, list[float]] = {}
        for row in sorted(self.rows, key=lambda row: row.vms):
            if row.rps and (value := getattr(row, field)) is not None:
                found.setdefault(row.vms, []).append(value)
        mean = statistics.geometric_mean if field == "rps" else statistics.fmean
        return {vms: mean(values) for vms, values in found.items()}

    def speed_against(self, other: "Climb") -> Estimate | None:
        """Each with as many guests as fit, paired by repeat."""
        own, theirs = ({row.repeat: row.rps for row in one.rows if row.vms == one.fits} for one in (self, other))
        return estimate([math.log(rps / base) for repeat, rps in own.items() if rps and (base := theirs.get(repeat))])


def climbs_of(points: Iterable[Point], bursts: Sequence[Burst] = (), grid: Grid | None = None) -> list[Climb]:
    rows: dict[tuple[Setting, str], list[Point]] = {}
    for point in points:
        if point.valid and point.fits is not None and point.ram_limit:
            rows.setdefault((Setting.of(point), point.label), []).append(point)
    climbs = []
    for (setting, label), own in rows.items():
        burst = next((one for one in bursts if one.label == label and setting.levels(one.levels) == one.levels), None)
        climbs.append(Climb(setting, label, own, burst))
    return sorted(climbs, key=lambda one: (place_in(grid or {}, one.setting), list(Arm).index(one.arm), one.label))


def without_ksm(climb: Climb, climbs: Iterable[Climb]) -> Climb | None:
    return next((one for one in climbs if one.arm is Arm.OFF and one.setting == climb.setting), None)


def with_nothing(climb: Climb, climbs: Iterable[Climb]) -> Climb | None:
    """The same guests in the same limit, with neither KSM nor a rival."""
    plain = (one for one in climbs if one.arm is Arm.OFF and not one.rivals)
    return next((one for one in plain if one.differs_only_in_rivals(climb)), None)


def at_once(climb: Climb, climbs: Iterable[Climb]) -> int | None:
    """Guests that start together are all unmerged, so as many fit as without KSM. With swap they might thrash."""
    unmerged = without_ksm(climb, climbs)
    return unmerged.fits if unmerged and "swap" not in climb.rivals else None


def ranked(climbs: Iterable[Climb]) -> list[Climb]:
    """By limit, the most guests first; and of equals, the one that needs least."""
    return sorted(climbs, key=lambda one: (one.limit_mib, -one.fits, one.arm.treatment.shares, len(one.rivals)))
