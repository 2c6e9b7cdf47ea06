"""How many VMs fit in a RAM limit, in words and as a table."""

from dataclasses import dataclass
from functools import cached_property

from lab.analysis import density
from lab.analysis.density import Climb
from lab.analysis.intervals import Interval
from lab.plan.factors import FACTORS
from lab.plan.states import State
from lab.plan.values import Swap
from lab.report.study import Study
from lab.report.text.phrases import Statement, TextTable, at_least, change, number, state_name, stated, tabled
from lab.results.row import FailedBy
from lab.words import counted, duration, listed

CAUSES = {
    FailedBy.KILLED: "a VM was killed",
    FailedBy.STALLED: "they waited too long for memory",
    FailedBy.NO_BOOT: "they ran out of memory while booting",
    FailedBy.NO_ANSWER: "they ran out of memory and stopped answering",
}


def size(mib: int) -> str:
    return f"{mib // 1024} GiB" if mib % 1024 == 0 else f"{mib:,} MiB"


def _rivals(climb: Climb) -> list[str]:
    return [
        "swap" if level == Swap.HOST else str(level) if key == "swap" else FACTORS[key].title
        for key, level in climb.rivals.items()
    ]


def count(climb: Climb) -> str:
    return at_least(climb.fits, climb.at_least)


def _wall(climb: Climb) -> str:
    if climb.was_given_up:
        return f"with {climb.stops_at}, there is no valid result"
    if climb.wall is None or climb.wall.failed_by is None:
        return "no larger count was measured"
    return f"with {climb.wall.vms}, {CAUSES[climb.wall.failed_by]}"


@dataclass(frozen=True)
class Ranking:
    study: Study
    climbs: list[Climb]

    def name_of(self, climb: Climb) -> str:
        """The state, the rivals that it has, and whatever else tells it from the others."""
        named = " + ".join([state_name(climb.label), *_rivals(climb)])
        return ", ".join(filter(None, [named, self.study.name_of(climb.setting, but=density.RIVALS)]))

    @cached_property
    def leading(self) -> list[Climb]:
        """Those of the headline's setting; or, until that is measured, of the first that is."""
        headline = self.study.analysis.headline
        named = [climb for climb in self.climbs if headline and climb.setting == headline.setting]
        return named or [climb for climb in self.climbs if climb.setting == self.climbs[0].setting]

    @property
    def off(self) -> Climb | None:
        return next((climb for climb in self.leading if climb.state is State.OFF), None)

    @property
    def ksm(self) -> Climb | None:
        merging = (climb for climb in self.leading if climb.state.treatment.shares)
        return min(merging, key=lambda climb: climb.label != self.study.analysis.label, default=None)

    @property
    def headline(self) -> str:
        first = self.off or self.ksm
        if first is None:
            return "No number of VMs has a valid result"
        others = self.study.name_of(first.setting, but=[*density.RIVALS, "ram_limit"])
        rest = listed([*_rivals(first), *filter(None, [others])])
        fleet = f"{count(first)} VM fits" if first.fits == 1 else f"{count(first)} VMs fit"
        text = f"In {size(first.limit_mib)}{rest and f' with {rest}'}, {fleet} {'without' if self.off else 'with'} KSM"
        return f"{text} and {count(self.ksm)} with it" if self.off and self.ksm else text

    @property
    def best_rival(self) -> str | None:
        """Among the combinations that differ from the headline in nothing but KSM and its rivals."""
        ranked = density.ranked(climb for climb in self.climbs if climb.differs_only_in_rivals(self.leading[0]))
        if len({climb.setting for climb in ranked}) < 2:
            return None
        best = ranked[0]
        safe = next((climb for climb in ranked if not climb.state.treatment.shares), None)
        said = f"{self.name_of(best)} holds most: {count(best)}."
        if ranked[1].fits == best.fits:
            said = f"None held more than {self.name_of(best)}: {count(best)}."
        if safe is best:
            return f"{said} It opens no side channel between VMs."
        return f"{said} With no side channel, {self.name_of(safe)} holds {count(safe)}." if safe else said

    def burst(self, climb: Climb | None) -> str | None:
        if climb is None or not (climb.burst or climb.lacks_burst):
            return None
        burst = climb.burst
        left = density.survivors(climb, self.climbs)
        if burst is None:
            sure = f" At least {left} fit, as they do without KSM." if left else ""
            return f"Not known: the planned burst has no result.{sure}"
        killed = f"{burst.deaths or 'none'} {'were' if burst.deaths > 1 else 'was'} killed"
        said = f"When {counted(burst.vms, 'VM')} each overwrote {burst.mib} MiB of merged data, {killed}."
        said += f" If they must survive that, {at_least(left, left < burst.fits)} fit."
        if burst.seconds_to_recover is not None:
            return f"{said} KSM recovered within {duration(max(burst.seconds_to_recover, 2))}."
        if climb.state.treatment.scans and burst.moments and burst.moments[-1].vms > 1:
            return f"{said} KSM had not recovered after {duration(burst.moments[-1].seconds - burst.seconds_writing)}."
        return said

    @property
    def speed(self) -> str | None:
        if self.study.in_private_kernel:
            return "No conclusion from this kernel."
        if self.ksm and self.off and (ratio := self.ksm.speed_against(self.off, self.study.analysis.confidence)):
            return f"With as many VMs as fit, KSM changes their total throughput by {change(ratio)}."
        return None

    def cost(self, climb: Climb) -> Interval | None:
        """Its speed over that with neither KSM nor a rival."""
        plain = density.with_nothing(climb, self.climbs)
        if plain is None or plain is climb or self.study.in_private_kernel:
            return None
        return climb.speed_against(plain, self.study.analysis.confidence)

    @property
    def in_short(self) -> list[Statement]:
        last = self.ksm or self.off
        if last is None:
            return stated("VMs that fit", f"{self.headline}.")
        at_once = None
        if self.ksm and not self.ksm.rivals.get("swap"):
            at_once = "To see how many fit if all start at once, add off to --ksm."
            if self.off:
                at_once = f"If all start at once, unmerged, {count(self.off)} fit."
        spread = f"In its best repeat, {last.best_repeat} fit." if last.best_repeat > last.fits else None
        return [
            *stated("VMs that fit", f"{self.headline}; {_wall(last)}.", spread, at_once),
            *stated("After a burst of writes", self.burst(self.ksm)),
            *stated("Rivals", self.best_rival),
            *stated("Speed", self.speed),
        ]

    @property
    def in_full(self) -> list[Statement]:
        statements = []
        for climb in density.ranked(self.climbs):
            allowed = min((row.swap_limit_mib for row in climb.judged if row.swap_limit_mib), default=None)
            statements += stated(
                f"VMs that fit ({self.name_of(climb)})",
                f"In {size(climb.limit_mib)}, {count(climb)}; {_wall(climb)}.",
                f"In its best repeat, {climb.best_repeat}." if climb.best_repeat > climb.fits else None,
                f"They could use {allowed:,.0f} MiB of swap." if allowed else None,
                self.burst(climb),
            )
        return statements

    @property
    def table(self) -> TextTable:
        climbs = density.ranked(self.climbs)
        timed = [] if self.study.in_private_kernel else climbs
        columns = {
            "": {climb: self.name_of(climb) for climb in climbs},
            "VMs that fit": {climb: count(climb) for climb in climbs},
            "after a burst": {
                climb: str(density.survivors(climb, climbs)) if climb.burst else "not known"
                for climb in climbs
                if climb.burst or climb.lacks_burst
            },
            "req/s": {climb: number(climb.curve("rps").get(climb.fits), "-") for climb in timed},
            "change": {climb: change(cost, in_a_table=True) for climb in timed if (cost := self.cost(climb))},
            "p99, ms": {climb: number(climb.curve("p99_ms").get(climb.fits), "-") for climb in timed},
            "side channel": {climb: "yes" if climb.state.treatment.shares else "no" for climb in climbs},
        }
        return tabled("", columns, (0,))

    @property
    def key(self) -> str:
        percent = self.study.run.info.plan.get("max_stall_percent", 5)
        key = (
            f"VMs fit if all boot, none dies, the load is answered, and they wait for memory at most {percent:g}% of"
            " it. The side channel is that of pages which VMs share."
        )
        if self.study.in_private_kernel:
            return key
        return (
            f"{key} Speeds are of as many VMs as fit, together; a change is against neither KSM nor a rival, and its"
            f" interval is {self.study.analysis.confidence}."
        )
