"""Whether to turn KSM on. docs/advice.md states these rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

from lab.analysis.capacity import Fits, Reserve, Touched, capacity, measured_capacity, touched_in
from lab.analysis.density import Climb
from lab.analysis.effects import Change
from lab.analysis.findings import Analysis, Finding
from lab.analysis.rates import Rate, Tuning, best_of, holds, rates_of, tuning_of
from lab.analysis.saving import Saving
from lab.analysis.setting import Setting
from lab.analysis.table import Kind, Measure, averaged
from lab.policy import WORTH, Enable, on_memory
from lab.results.run import RunInfo
from lab.results.timelines import Ramp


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

    @property
    def allows(self) -> Enable:
        if self in (Reason.SAVES, Reason.KEEPS_SPEED):
            return Enable.YES
        return Enable.NO if self in (Reason.SAVES_LITTLE, Reason.SLOWS) else Enable.UNSURE


@dataclass(frozen=True)
class Cost:
    """What scanning does to the guests' service at some counts."""

    counts: Sequence[int]
    speed: Change | None
    p99: Change | None

    @classmethod
    def at(cls, finding: Finding, counts: Sequence[int]) -> Self:
        def change(measure: Measure) -> Change | None:
            pairs = averaged(finding.table.pairs(measure, finding.label, finding.baseline, vms) for vms in counts)
            return Change.of(Kind.RATIO, pairs) if pairs else None

        return cls(counts, change(Measure.SPEED), change(Measure.P99))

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
    rates: Sequence[Rate] = ()
    rate: Rate | None = None
    measured_with: Tuning | None = None
    # Over the contrast's counts; and at the largest count alone, where a loss could hide in that mean.
    overall: Cost | None = None
    largest: Cost | None = None
    touched: Touched | None = None
    fits: Fits | None = None
    reserve: Reserve | None = None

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
    if any(finding.failures_at(finding.label, cost.counts).lopsided for cost in costs):
        return [Reason.RETRIES]
    speed = min(speeds, key=lambda reason: list(Enable).index(reason.allows))
    limits = (replace(finding, planned_counts=cost.counts).bottleneck for cost in costs)
    if speed is Reason.KEEPS_SPEED and any(limit and limit.can_hide_an_effect for limit in limits):
        speed = Reason.BOTTLENECK
    latencies = [cost.of_latency() for cost in costs]
    return [speed, *[one for one in (Reason.LATENCY, Reason.LATENCY_UNCLEAR) if one in latencies][:1]]


def advise(
    analysis: Analysis,
    info: RunInfo,
    ramps: Sequence[Ramp],
    guest_mib: Callable[[Setting], int | None],
    climbs: Sequence[Climb] = (),
    *,
    emulated: bool,
) -> Advice | None:
    """None for a run without a scanning arm: no other stands for a host with KSM on."""
    if analysis.scanning is None:
        return None
    if not (rates := rates_of(analysis, ramps)):
        return Advice([Reason.NO_COMPARISON, Reason.EMULATED] if emulated else [Reason.NO_COMPARISON])
    rate = best_of(rates)
    finding, saving, host_mib = rate.finding, rate.saving, info.host.get("memory_mib")
    touched = touched_in(finding.table, finding.baseline, guest_mib(finding.setting))
    fits = reserve = overall = largest = None
    if saving:
        fits, reserve = capacity(finding.table, saving, host_mib if isinstance(host_mib, int) else None, touched)
        reasons = [_of_memory(rate, saving, emulated=emulated)]
    else:
        reasons = [Reason.NO_MEMORY if finding.table.counts(finding.baseline) else Reason.NO_COMPARISON]
    most = max([*finding.table.all_counts, *info.plan.get("vms", ())])
    if climbs:
        own = {one.label: one for one in climbs if one.setting == finding.setting}
        fits = reserve = None
        if (off := own.get(finding.baseline)) and (ksm := own.get(finding.label)):
            fits, reserve = measured_capacity(off, ksm, saving)
            most = min(off.fits, ksm.fits)
    if emulated:
        reasons.append(Reason.EMULATED)
    else:
        overall, largest = Cost.at(finding, finding.counts), Cost.at(finding, [most])
        reasons += _of_service(finding, [overall, largest])
    doubts = {
        Reason.UNTOUCHED: touched and touched.is_little,
        Reason.NO_HUGE_PAGES: finding.setting["huge_pages"] is False and info.host_has_huge_pages,
        Reason.NOT_HELD: not holds(rate, rates),
        # The arm is merged flat out first, so without a ramp even the slowest rate seems to hold the saving.
        Reason.UNTIMED: rate.ramp is None,
        Reason.IMPORTED: info.imported,
    }
    reasons += [reason for reason, applies in doubts.items() if applies]
    tuning = tuning_of(info, rate, analysis.grid)
    return Advice(list(dict.fromkeys(reasons)), rates, rate, tuning, overall, largest, touched, fits, reserve)
