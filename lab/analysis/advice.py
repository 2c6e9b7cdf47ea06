"""Whether to turn KSM on. docs/advice.md states these rules for users.

`advise` picks the best scan rate that was measured, and asks three questions of it. Does it save enough memory
(`_of_memory`)? Do the VMs keep their speed and latency (`_of_service`)? Is there cause to doubt the run (`_doubts`)?
Each answer is a Reason, which allows yes, unsure or no, and the most cautious of them is the advice.
"Enough" and "keep" both mean the share `policy.WORTH`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from lab.analysis.capacity import Room, Touched, touched_in
from lab.analysis.findings import Finding
from lab.analysis.intervals import MIN_REPEATS, Interval, repeats_to_settle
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
        """The most favourable advice that can be given in spite of this reason."""
        if self in (Reason.SAVES, Reason.KEEPS_SPEED):
            return Enable.YES
        if self in (Reason.SAVES_LITTLE, Reason.SLOWS):
            return Enable.NO
        return Enable.UNSURE


@dataclass(frozen=True)
class Cost:
    """What scanning does to speed and p99 latency at some VM counts, each as a ratio to the unmerged state."""

    counts: Sequence[int]
    speed: Interval | None
    p99: Interval | None

    def of_speed(self) -> Reason:
        """Speed is kept if the whole interval lies above the tolerated loss, and lost if it all lies below."""
        if self.speed is None:
            return Reason.NO_COMPARISON
        if self.speed.low is None or self.speed.high is None:
            return Reason.FEW_REPEATS
        if self.speed.high < 1 - WORTH:
            return Reason.SLOWS
        return Reason.SPEED_UNCLEAR if self.speed.low < 1 - WORTH else Reason.KEEPS_SPEED

    def of_latency(self) -> Reason | None:
        """Returns None if the whole interval lies within the tolerated rise, so that latency is no objection."""
        if self.p99 is None or self.p99.low is None or self.p99.high is None:
            return Reason.LATENCY_UNCLEAR
        if self.p99.low > 1 + WORTH:
            return Reason.LATENCY
        return Reason.LATENCY_UNCLEAR if self.p99.high > 1 + WORTH else None


@dataclass(frozen=True)
class Advice:
    """The reasons, and the figures behind them. What is not known is None, as are the costs of an emulated run."""

    reasons: list[Reason]
    rate: Rate | None = None
    measured_with: Tuning | None = None
    # The cost is judged over the contrast's counts, and again at the largest, since a mean could hide a loss there.
    overall: Cost | None = None
    largest: Cost | None = None
    touched: Touched | None = None
    room: Room = NO_ROOM

    @property
    def enable(self) -> Enable:
        """The most cautious answer wins: one no outweighs every unsure, and one unsure every yes."""
        return min((reason.allows for reason in self.reasons), key=list(Enable).index)

    @property
    def tuning(self) -> Tuning | None:
        """The values to write to KSM's files. They include `run`, which turns KSM on, only if the advice is yes."""
        if self.measured_with is None or self.enable is Enable.YES:
            return self.measured_with
        return {name: value for name, value in self.measured_with.items() if name != "run"}

    @property
    def costs(self) -> list[Cost]:
        """The costs that were judged. If both are of the same counts, it is given once."""
        known = [cost for cost in (self.overall, self.largest) if cost]
        return known[:1] if self.overall == self.largest else known

    @property
    def repeats_needed(self) -> int | None:
        """How many repeats would move every unclear interval off its bound, or None if none is unclear."""
        if Reason.FEW_REPEATS in self.reasons:
            return MIN_REPEATS
        distances = []
        if Reason.SAVING_UNCLEAR in self.reasons and self.rate and (saving := self.rate.saving):
            for ram in filter(None, (saving.next_guest, saving.used)):
                distances.append((ram, ram.estimate + WORTH * ram.before))
        for cost in self.costs:
            if Reason.SPEED_UNCLEAR in self.reasons and cost.speed:
                distances.append((cost.speed, math.log(cost.speed.estimate / (1 - WORTH))))
            if Reason.LATENCY_UNCLEAR in self.reasons and cost.p99:
                distances.append((cost.p99, math.log(cost.p99.estimate / (1 + WORTH))))
        return max((repeats_to_settle(*distance, looks=1) or 0 for distance in distances), default=None)


def _of_memory(rate: Rate, saving: Saving, *, emulated: bool) -> Reason:
    """Judges the saving by the ends of its interval: yes if even the least is enough, no if even the most is not.

    The intervals are of the change in MiB, so a saving is negative. If a further VM takes 200 MiB unmerged and the
    change is -60 to -40, KSM saves at least 20% and at most 30%.
    """
    fleet = saving.used
    # What a further VM takes decides how many fit. A run of one count has only the whole fleet's figure.
    further_vm = saving.next_guest or fleet
    if further_vm.low is None or further_vm.high is None or fleet.high is None:
        return Reason.FEW_REPEATS
    if min(further_vm.before, fleet.before) <= 0:
        return Reason.SAVING_UNCLEAR
    # A yes must hold for the whole fleet too.
    least_share = min(-further_vm.high / further_vm.before, -fleet.high / fleet.before)
    unmerged_mib = further_vm.before
    # The emulator's own memory, which KVM would not need, must not make a saving look small.
    if emulated and (guest_ram_mib := rate.finding.table.mean("guest_ram_mib", saving.baseline, [saving.vms])):
        unmerged_mib *= guest_ram_mib / fleet.before
    answer = on_memory(least_share, -further_vm.low / unmerged_mib)
    return {Enable.YES: Reason.SAVES, Enable.NO: Reason.SAVES_LITTLE, Enable.UNSURE: Reason.SAVING_UNCLEAR}[answer]


def _of_service(finding: Finding, costs: Sequence[Cost]) -> list[Reason]:
    """Gives the worst reason about speed among the costs, and the worst about latency if there is any.

    A speed with no interval, or one that retries may have biased, is no evidence, and so cannot give a no either.
    """
    speeds = [cost.of_speed() for cost in costs]
    for lack in (Reason.NO_COMPARISON, Reason.FEW_REPEATS):
        if lack in speeds:
            return [lack]
    if any(finding.failures_at(cost.counts).lopsided for cost in costs):
        return [Reason.RETRIES]
    speed = min(speeds, key=lambda reason: list(Enable).index(reason.allows))
    # If the balancer or the load tool set the pace, equal speeds say nothing about KSM.
    if speed is Reason.KEEPS_SPEED and any(replace(finding, planned_counts=cost.counts).limited_by for cost in costs):
        speed = Reason.BOTTLENECK
    latencies = [cost.of_latency() for cost in costs]
    for objection in (Reason.LATENCY, Reason.LATENCY_UNCLEAR):
        if objection in latencies:
            return [speed, objection]
    return [speed]


def _cost(finding: Finding, counts: Sequence[int]) -> Cost:
    return Cost(counts, finding.change(counts), finding.change(counts, Measure.P99))


def _doubts(info: RunInfo, rate: Rate, rates: Sequence[Rate], room: Room, touched: Touched | None) -> list[Reason]:
    """Lists why the run may not stand for a real host. Any of these turns a yes into unsure."""
    doubts = {
        # Something that was planned has no result, and might have lowered the number of VMs that fit.
        Reason.UNMEASURED: room.has_gaps,
        # Guests that hold little data of their own are more alike than real ones.
        Reason.UNTOUCHED: touched and touched.is_little,
        # Merging splits huge pages, and a baseline without them does not show that cost.
        Reason.NO_HUGE_PAGES: rate.finding.setting["huge_pages"] is False and info.host_has_huge_pages,
        # Even the best rate was too slow to reach the saving, or lost part of it under load.
        Reason.NOT_HELD: not holds(rate, rates),
        # The state is merged flat out first, so without a ramp even the slowest rate seems to hold the saving.
        Reason.UNTIMED: rate.ramp is None,
        # The lab could not check how imported rows were measured.
        Reason.IMPORTED: info.imported,
    }
    return [reason for reason, applies in doubts.items() if applies]


def advise(
    info: RunInfo, rates: Sequence[Rate], room_for: Callable[[Finding, Saving | None], Room], *, emulated: bool
) -> Advice:
    """Collects the reasons for the best of the scan rates. `room_for` says how many VMs a host holds at a rate."""
    if not rates:
        return Advice([Reason.NO_COMPARISON, Reason.EMULATED] if emulated else [Reason.NO_COMPARISON])
    rate = best_of(rates)
    finding = rate.finding
    touched = touched_in(finding.table, finding.baseline, info)
    room = room_for(finding, rate.saving)

    if rate.saving:
        reasons = [_of_memory(rate, rate.saving, emulated=emulated)]
    elif finding.table.counts(finding.baseline):
        reasons = [Reason.NO_MEMORY]
    else:
        reasons = [Reason.NO_COMPARISON]

    overall = None
    largest = None
    if emulated:
        # An emulator's speeds say nothing about real VMs, so they are not judged.
        reasons.append(Reason.EMULATED)
    else:
        overall = _cost(finding, finding.counts)
        largest = _cost(finding, [room.largest])
        reasons += _of_service(finding, [overall, largest])

    reasons += _doubts(info, rate, rates, room, touched)
    return Advice(list(dict.fromkeys(reasons)), rate, tuning_of(info, rate), overall, largest, touched, room)
