"""Whether to turn KSM on. docs/advice.md states these rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from lab.analysis.capacity import Room, Touched, touched_in
from lab.analysis.findings import Finding
from lab.analysis.intervals import Interval
from lab.analysis.rates import Rate, Tuning, best_of, holds, tuning_of
from lab.analysis.saving import Saving
from lab.analysis.table import Measure
from lab.policy import WORTH, Enable, on_memory
from lab.results.run import RunInfo

NO_ROOM = Room(largest=0)


class Reason(StrEnum):
    SAVES = "saves"
    KEEPS_SPEED = "keeps_speed"
    SAVES_LITTLE = "saves_little"
    SLOWS = "slows"
    NO_COMPARISON = "no_comparison"
    NO_MEMORY = "no_memory"
    FEW_REPEATS = "few_repeats"
    SAVING_UNCLEAR = "saving_unclear"
    EMULATED = "emulated"
    SPEED_UNCLEAR = "speed_unclear"
    RETRIES = "retries"
    BOTTLENECK = "bottleneck"
    LATENCY = "latency"
    LATENCY_UNCLEAR = "latency_unclear"
    UNTOUCHED = "untouched"
    NO_HUGE_PAGES = "no_huge_pages"
    NOT_HELD = "not_held"
    UNTIMED = "untimed"
    IMPORTED = "imported"
    UNMEASURED = "unmeasured"

    @property
    def allows(self) -> Enable:
        if self in (Reason.SAVES, Reason.KEEPS_SPEED):
            return Enable.YES
        return Enable.NO if self in (Reason.SAVES_LITTLE, Reason.SLOWS) else Enable.UNSURE


@dataclass(frozen=True)
class Cost:
    """What scanning does to the guests' service at some counts."""

    counts: Sequence[int]
    speed: Interval | None
    p99: Interval | None

    def of_speed(self) -> Reason:
        if self.speed is None:
            return Reason.NO_COMPARISON
        if self.speed.low is None or self.speed.high is None:
            return Reason.FEW_REPEATS
        if self.speed.high < 1 - WORTH:
            return Reason.SLOWS
        return Reason.SPEED_UNCLEAR if self.speed.low < 1 - WORTH else Reason.KEEPS_SPEED

    def of_latency(self) -> Reason | None:
        if self.p99 is None or self.p99.low is None or self.p99.high is None:
            return Reason.LATENCY_UNCLEAR
        if self.p99.low > 1 + WORTH:
            return Reason.LATENCY
        return Reason.LATENCY_UNCLEAR if self.p99.high > 1 + WORTH else None


@dataclass(frozen=True)
class Advice:
    """What is not known is None. So are the costs of an emulated run."""

    reasons: list[Reason]
    rate: Rate | None = None
    measured_with: Tuning | None = None
    # Over the contrast's counts; and at the largest count alone, where a loss could hide in that mean.
    overall: Cost | None = None
    largest: Cost | None = None
    touched: Touched | None = None
    room: Room = NO_ROOM

    @property
    def enable(self) -> Enable:
        return min((reason.allows for reason in self.reasons), key=list(Enable).index)

    @property
    def tuning(self) -> Tuning | None:
        """Only a yes turns KSM on."""
        if self.measured_with is None or self.enable is Enable.YES:
            return self.measured_with
        return {name: value for name, value in self.measured_with.items() if name != "run"}

    @property
    def costs(self) -> list[Cost]:
        found = [cost for cost in (self.overall, self.largest) if cost]
        return found[:1] if self.overall == self.largest else found


def _of_memory(rate: Rate, saving: Saving, *, emulated: bool) -> Reason:
    cost = saving.next_guest or saving.used
    if cost.low is None or cost.high is None or saving.used.high is None:
        return Reason.FEW_REPEATS
    if min(cost.before, saving.used.before) <= 0:
        return Reason.SAVING_UNCLEAR
    # The emulator's own memory, which KVM would not need, must not make a saving look small.
    ram = rate.finding.table.mean("guest_ram_mib", saving.baseline, [saving.vms]) if emulated else None
    whole = cost.before * (ram / saving.used.before if ram else 1)
    answer = on_memory(min(-cost.high / cost.before, -saving.used.high / saving.used.before), -cost.low / whole)
    return {Enable.YES: Reason.SAVES, Enable.NO: Reason.SAVES_LITTLE, Enable.UNSURE: Reason.SAVING_UNCLEAR}[answer]


def _of_service(finding: Finding, costs: Sequence[Cost]) -> list[Reason]:
    speeds = [cost.of_speed() for cost in costs]
    for lack in (Reason.NO_COMPARISON, Reason.FEW_REPEATS):
        if lack in speeds:
            return [lack]
    if any(finding.failures_at(cost.counts).lopsided for cost in costs):
        return [Reason.RETRIES]
    speed = min(speeds, key=lambda reason: list(Enable).index(reason.allows))
    limits = (replace(finding, planned_counts=cost.counts).bottleneck for cost in costs)
    if speed is Reason.KEEPS_SPEED and any(limit and limit.can_hide_an_effect for limit in limits):
        speed = Reason.BOTTLENECK
    latencies = [cost.of_latency() for cost in costs]
    return [speed, *[one for one in (Reason.LATENCY, Reason.LATENCY_UNCLEAR) if one in latencies][:1]]


def advise(info: RunInfo, rates: Sequence[Rate], room_for: Callable[[Rate], Room], *, emulated: bool) -> Advice:
    if not rates:
        return Advice([Reason.NO_COMPARISON, Reason.EMULATED] if emulated else [Reason.NO_COMPARISON])
    rate = best_of(rates)
    finding = rate.finding
    touched = touched_in(finding.table, finding.baseline, info)
    room = room_for(rate)
    overall = largest = None
    if rate.saving:
        reasons = [_of_memory(rate, rate.saving, emulated=emulated)]
    else:
        reasons = [Reason.NO_MEMORY if finding.table.counts(finding.baseline) else Reason.NO_COMPARISON]
    if emulated:
        reasons.append(Reason.EMULATED)
    else:
        overall, largest = (
            Cost(counts, finding.change(counts), finding.change(counts, Measure.P99))
            for counts in (finding.counts, [room.largest])
        )
        reasons += _of_service(finding, [overall, largest])
    doubts = {
        Reason.UNMEASURED: room.has_gaps,
        Reason.UNTOUCHED: touched and touched.is_little,
        Reason.NO_HUGE_PAGES: finding.setting["huge_pages"] is False and info.host_has_huge_pages,
        Reason.NOT_HELD: not holds(rate, rates),
        # The state is merged flat out first, so without a ramp even the slowest rate seems to hold the saving.
        Reason.UNTIMED: rate.ramp is None,
        Reason.IMPORTED: info.imported,
    }
    reasons += [reason for reason, applies in doubts.items() if applies]
    return Advice(list(dict.fromkeys(reasons)), rate, tuning_of(info, rate), overall, largest, touched, room)
