"""How many VMs fit in a RAM limit, for each setting and state."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from lab.analysis.intervals import Confidence, Interval
from lab.analysis.setting import place_in
from lab.plan.factors import Level
from lab.plan.states import State
from lab.plan.values import Swap
from lab.results.row import Row
from lab.results.run import RunInfo
from lab.results.settings import Setting
from lab.results.timelines import Burst

# What competes with KSM, each at the level that does nothing.
RIVALS: dict[str, Level] = {"swap": Swap.OFF.value, "free_page_reporting": False}
# A run from before the rule on reads from the swap disk is held to its default.
OLD_RUNS_READS_PERCENT = 1


def _is_in_doubt(row: Row) -> bool:
    """Whether a row of format 3 may have read too much from swap. It has only the whole host's pages, in and out."""
    if row.swap_reads is not None or not (row.fits and row.swap_mib):
        return False
    return row.swapped_pages is None or 100 * row.swapped_pages > OLD_RUNS_READS_PERCENT * (row.complete or 0)


@dataclass(frozen=True, eq=False)
class Climb:
    """One state under one setting, as its VMs grow in number. Its rows are those of all repeats, valid or not."""

    setting: Setting
    label: str
    rows: Sequence[Row]
    burst: Burst | None = None
    # What each VM overwrites in the burst, be that measured or only planned. 0 if there is none.
    burst_mib: int = 0

    @property
    def state(self) -> State:
        return self.rows[0].ksm

    @property
    def limit_mib(self) -> int:
        return int(self.setting["ram_limit"] or 0)

    @property
    def rivals(self) -> dict[str, Level]:
        return {key: self.setting[key] for key, idle in RIVALS.items() if self.setting[key] not in (idle, None)}

    def differs_only_in_rivals(self, other: "Climb") -> bool:
        return all(key in RIVALS for key, _ in self.setting.stated ^ other.setting.stated)

    def is_of(self, levels: Mapping[str, Level], label: str) -> bool:
        return label == self.label and self.setting.levels(levels) == levels

    @cached_property
    def judged(self) -> list[Row]:
        """The valid rows that say whether their VMs fit."""
        return [row for row in self.rows if row.valid and row.fits is not None]

    @cached_property
    def wall(self) -> Row | None:
        """The smallest count that failed in any repeat."""
        return min((row for row in self.judged if not row.fits), key=lambda row: row.vms, default=None)

    @cached_property
    def stops_at(self) -> float:
        """The smallest count that in some repeat did not fit, is in doubt, or was tried without a valid result."""
        fitted = {(row.repeat, row.vms) for row in self.judged if row.fits and not _is_in_doubt(row)}
        return min((row.vms for row in self.rows if (row.repeat, row.vms) not in fitted), default=math.inf)

    @cached_property
    def fits(self) -> int:
        """The largest count that fitted, below any that did not."""
        return max((row.vms for row in self.judged if row.vms < self.stops_at), default=0)

    @property
    def stops_short(self) -> bool:
        """Whether something else than the wall ends it."""
        return self.stops_at < (self.wall.vms if self.wall else math.inf)

    @property
    def ends_in_doubt(self) -> bool:
        return self.stops_short and any(row.vms == self.stops_at and _is_in_doubt(row) for row in self.judged)

    @property
    def was_given_up(self) -> bool:
        """Whether a count without a valid result is what ends it."""
        return self.stops_short and not self.ends_in_doubt

    @property
    def burst_is_in_doubt(self) -> bool:
        """Whether its burst used swap and is of format 3, which did not count the reads from it."""
        burst = self.burst
        return bool(burst and burst.swap_reads is None and any(moment.swap_mib for moment in burst.moments))

    @property
    def lacks_burst(self) -> bool:
        return bool(self.burst_mib and self.fits and not self.burst)

    @property
    def at_least(self) -> bool:
        """Whether one more might fit: it was not tried, is in doubt, or gave no valid result."""
        return self.wall is None or self.wall.vms > self.fits + 1

    @property
    def best_repeat(self) -> int:
        """The most VMs that fitted in any single repeat."""
        return max(
            Climb(self.setting, self.label, [row for row in self.rows if row.repeat == repeat]).fits
            for repeat in {row.repeat for row in self.rows}
        )

    def curve(self, field: str) -> dict[int, float]:
        """Means over the repeats, by count. That of speeds is geometric, as everywhere."""
        by_count: dict[int, list[float]] = {}
        for row in sorted(self.judged, key=lambda row: row.vms):
            if row.rps and (value := getattr(row, field)) is not None:
                by_count.setdefault(row.vms, []).append(value)
        mean = statistics.geometric_mean if field == "rps" else statistics.fmean
        return {vms: mean(values) for vms, values in by_count.items()}

    @property
    def pool_mib(self) -> float | None:
        """How much of the limit the pool of zswap or zram took, with as many VMs as fit."""
        if self.setting["swap"] == Swap.ZSWAP:
            return self.curve("zswap_mib").get(self.fits)
        set_aside_mib = self.curve("set_aside_mib").get(self.fits)
        if self.setting["swap"] != Swap.ZRAM or set_aside_mib is None:
            return None
        return max(0, set_aside_mib - self.curve("ksm_overhead_mib").get(self.fits, 0))

    def _speeds_when_full(self) -> dict[int, float]:
        return {row.repeat: row.rps for row in self.judged if row.vms == self.fits and row.rps}

    def speed_against(self, other: "Climb", confidence: Confidence) -> Interval | None:
        """This climb's speed over the other's, each with as many VMs as fit, paired by repeat."""
        speeds = self._speeds_when_full()
        others = other._speeds_when_full()
        return confidence.mean(math.log(speeds[repeat] / others[repeat]) for repeat in speeds if repeat in others)


def climbs_of(rows: Iterable[Row], info: RunInfo, bursts: Sequence[Burst] = ()) -> list[Climb]:
    """Returns a climb for each setting and state in which any count was judged, in the order of the plan."""
    grouped: dict[tuple[Setting, str], list[Row]] = {}
    for row in rows:
        grouped.setdefault((info.setting_of(row), row.label), []).append(row)
    planned_mib = info.plan.get("burst_mib")
    climbs = []
    for (setting, label), climb_rows in grouped.items():
        climb = Climb(setting, label, climb_rows)
        if climb_rows[0].ksm.treatment.shares and isinstance(planned_mib, int):
            climb = replace(climb, burst_mib=planned_mib)
        for burst in bursts:
            if climb.is_of(burst.levels, burst.label):
                climb = replace(climb, burst=burst, burst_mib=burst.mib)
        if climb.judged:
            climbs.append(climb)
    return sorted(
        climbs, key=lambda climb: (place_in(info.grid, climb.setting), list(State).index(climb.state), climb.label)
    )


def without_ksm(climb: Climb, climbs: Iterable[Climb]) -> Climb | None:
    return next((other for other in climbs if other.state is State.OFF and other.setting == climb.setting), None)


def survivors(climb: Climb, climbs: Iterable[Climb]) -> tuple[int, bool]:
    """How many VMs surely fit after the planned burst, and whether more might.

    Without a sure result of the burst, that is only as many as fit unmerged.
    """
    burst = climb.burst
    count = min(climb.fits, burst.fits) if burst else climb.fits
    if climb.lacks_burst or climb.burst_is_in_doubt:
        unmerged = without_ksm(climb, climbs)
        count = min(count, unmerged.fits if unmerged else 0)
    # A burst that stopped some of the VMs has found the bound itself.
    if burst and count == burst.fits < burst.vms:
        return count, False
    return count, climb.at_least or count < climb.fits


def with_nothing(climb: Climb, climbs: Iterable[Climb]) -> Climb | None:
    """Finds the climb of the same VMs in the same limit, with neither KSM nor a rival."""
    plain = (other for other in climbs if other.state is State.OFF and not other.rivals)
    return next((other for other in plain if other.differs_only_in_rivals(climb)), None)


def at_once(climb: Climb, climbs: Iterable[Climb]) -> int | None:
    """How many VMs can start together. They are then all unmerged. With swap they might thrash, so it is unknown."""
    unmerged = without_ksm(climb, climbs)
    return unmerged.fits if unmerged and "swap" not in climb.rivals else None


def contenders(climbs: Sequence[Climb]) -> list[Climb]:
    """The climbs that may hold most VMs. There is a winner only if this is a single one."""
    most = max((climb.fits for climb in climbs), default=0)
    return [climb for climb in climbs if climb.at_least or climb.fits == most]


def ranked(climbs: Sequence[Climb]) -> list[Climb]:
    """Sorts each limit's climbs, the most VMs first. If that would outrank a lower bound, the plan's order stays."""
    in_order = []
    for limit_mib in sorted({climb.limit_mib for climb in climbs}):
        planned = [climb for climb in climbs if climb.limit_mib == limit_mib]
        by_count = sorted(planned, key=lambda climb: -climb.fits)
        in_order += planned if any(climb.at_least for climb in by_count[1:]) else by_count
    return in_order
