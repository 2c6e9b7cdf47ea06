"""Whether to turn KSM on. docs/advice.md states these rules."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from lab.analysis.capacity import Fits, Reserve, Touched, capacity, touched_in
from lab.analysis.effects import Change
from lab.analysis.findings import Analysis, Finding
from lab.analysis.measures import Kind, Measure
from lab.analysis.rates import Rate, best_of, holds, rates_of
from lab.analysis.saving import Saving
from lab.analysis.setting import Setting
from lab.analysis.table import averaged
from lab.analysis.tuning import Tuning, tuning_of
from lab.results.ramp import Ramp
from lab.results.run import RunInfo

# KSM must save this share of the RAM, and may cost this share of the speed: it then gives more than it takes.
WORTH = 0.1


class Enable(StrEnum):
    """From the least in favour to the most."""

    NO = "no"
    UNSURE = "unsure"
    YES = "yes"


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
class Advice:
    """What is not known is None. So are the speed and latency of an emulated run."""

    reasons: list[Reason]
    rates: Sequence[Rate] = ()
    rate: Rate | None = None
    tuning: Tuning | None = None
    speed: Change | None = None
    p99: Change | None = None
    touched: Touched | None = None
    fits: Fits | None = None
    reserve: Reserve | None = None

    @property
    def enable(self) -> Enable:
        return min((reason.allows for reason in self.reasons), key=list(Enable).index)


def _change(finding: Finding, measure: Measure) -> Change | None:
    pairs = averaged(finding.table.pairs(measure, finding.label, finding.baseline, vms) for vms in finding.counts)
    return Change.of(Kind.RATIO, pairs) if pairs else None


def _of_memory(rate: Rate, saving: Saving, *, emulated: bool) -> Reason:
    cost = saving.next_guest or saving.used
    if cost.low is None or cost.high is None:
        return Reason.FEW_REPEATS
    if -cost.high >= WORTH * cost.before:
        return Reason.SAVES
    # The emulator's own memory, which KVM would not need, must not make a saving look small.
    ram = rate.finding.table.mean("guest_ram_mib", saving.baseline, [saving.vms]) if emulated else None
    whole = cost.before * (ram / saving.used.before if ram and saving.used.before else 1)
    return Reason.SAVES_LITTLE if -cost.low < WORTH * whole else Reason.SAVING_UNCLEAR


def _of_speed(finding: Finding, speed: Change | None, p99: Change | None) -> Iterator[Reason]:
    if speed is None:
        yield Reason.NO_COMPARISON
    elif speed.low is None or speed.high is None:
        yield Reason.FEW_REPEATS
    elif finding.failures.lopsided:
        yield Reason.RETRIES
    elif speed.high < 1 - WORTH:
        yield Reason.SLOWS
    elif speed.low < 1 - WORTH:
        yield Reason.SPEED_UNCLEAR
    else:
        yield Reason.BOTTLENECK if finding.bottleneck and finding.bottleneck.can_hide_an_effect else Reason.KEEPS_SPEED
    if p99 and p99.low is not None and p99.low > 1 + WORTH:
        yield Reason.LATENCY


def advise(
    analysis: Analysis,
    info: RunInfo,
    ramps: Sequence[Ramp],
    guest_mib: Callable[[Setting], int | None],
    *,
    emulated: bool,
) -> Advice | None:
    """None for a run without a scanning arm: no other stands for a host with KSM on."""
    if analysis.scanning is None:
        return None
    if not (rates := rates_of(analysis, ramps)):
        return Advice([Reason.NO_COMPARISON, *[Reason.EMULATED] * emulated])
    rate = best_of(rates)
    finding, saving, host_mib = rate.finding, rate.saving, info.host.get("memory_mib")
    speed, p99 = (None if emulated else _change(finding, measure) for measure in (Measure.SPEED, Measure.P99))
    touched = touched_in(finding.table, finding.baseline, guest_mib(finding.setting))
    fits, reserve = None, None
    if saving:
        fits, reserve = capacity(finding.table, saving, host_mib if isinstance(host_mib, int) else None, touched)
    unknown = Reason.NO_MEMORY if finding.table.counts(finding.baseline) else Reason.NO_COMPARISON
    doubts = {
        Reason.UNTOUCHED: touched and touched.is_little,
        Reason.NO_HUGE_PAGES: finding.setting["huge_pages"] is False
        and info.host.get("transparent_huge_pages") != "never",
        Reason.NOT_HELD: not holds(rate, rates),
        # The arm is merged flat out first, so without a ramp even the slowest rate seems to hold the saving.
        Reason.UNTIMED: rate.ramp is None and len({one.pace for one in rates}) > 1,
        Reason.IMPORTED: info.imported,
    }
    reasons = [
        _of_memory(rate, saving, emulated=emulated) if saving else unknown,
        *([Reason.EMULATED] if emulated else _of_speed(finding, speed, p99)),
        *(reason for reason, applies in doubts.items() if applies),
    ]
    tuning = tuning_of(info, rate, analysis.grid)
    return Advice(list(dict.fromkeys(reasons)), rates, rate, tuning, speed, p99, touched, fits, reserve)
