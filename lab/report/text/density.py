"""How many VMs fit in a RAM limit, in words and as a table."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from lab.analysis import density
from lab.analysis.density import Climb
from lab.analysis.intervals import Interval
from lab.plan.factors import FACTORS
from lab.plan.states import State
from lab.plan.values import Swap
from lab.report.study import Study
from lab.report.text.phrases import Statement, TextTable, at_least, change, joined, number, state_name, stated, tabled
from lab.results.row import FailedBy
from lab.words import counted, duration, listed, some_of

CAUSES = {
    FailedBy.KILLED: "a VM was killed",
    FailedBy.SWAPPING: "too many requests waited for the swap disk",
    FailedBy.STALLED: "they waited too long for memory",
    FailedBy.NO_BOOT: "they ran out of memory while booting",
    FailedBy.NO_ANSWER: "they ran out of memory and stopped answering",
}
_BRIEF_CAUSES = {
    FailedBy.KILLED: "VM killed",
    FailedBy.SWAPPING: "too many swap reads",
    FailedBy.STALLED: "waiting for memory",
    FailedBy.NO_BOOT: "no RAM to boot",
    FailedBy.NO_ANSWER: "no answer",
}


def size(mib: int) -> str:
    return f"{mib // 1024} GiB" if mib % 1024 == 0 else f"{mib:,} MiB"


def _rivals(climb: Climb) -> list[str]:
    """The names of the other ways to save RAM that this climb had, such as zswap."""
    names = []
    for key, level in climb.rivals.items():
        if key != "swap":
            names.append(FACTORS[key].title)
        elif level == Swap.HOST:
            names.append("swap")
        else:
            names.append(str(level))
    return names


def count(climb: Climb) -> str:
    return at_least(climb.fits, climb.at_least)


class End(NamedTuple):
    """Why a climb goes no further, as a clause and as a picture's label."""

    clause: str
    label: str
    # The count that did not fit, if that is what ends it.
    wall: int | None = None


@dataclass(frozen=True)
class Ranking:
    """The words that compare a run's climbs, each of which added VMs until they no longer fitted."""

    study: Study
    climbs: list[Climb]

    def name_of(self, climb: Climb) -> str:
        """The state, the rivals that it has, and whatever else tells it from the others."""
        named = " + ".join([state_name(climb.label), *_rivals(climb)])
        return joined(named, self.study.name_of(climb.setting, but=density.RIVALS), by=", ")

    @property
    def searched(self) -> bool:
        """Whether the run chose its own counts. Runs from before the rule on reads from swap never did."""
        plan = self.study.run.info.plan
        return "max_swap_reads_percent" in plan and "vms" not in plan

    def end_of(self, climb: Climb) -> End:
        wall = climb.wall
        if climb.ends_in_doubt:
            clause = f"with {climb.stops_at}, they used swap, and may have read from it too often"
            return End(clause, f"past {climb.fits}: in doubt")
        if climb.was_given_up:
            return End(f"with {climb.stops_at}, there is no valid result", f"past {climb.fits}: no valid result")
        if wall and wall.failed_by:
            label = f"{wall.vms}: {_BRIEF_CAUSES[wall.failed_by]}"
            return End(f"with {wall.vms}, {CAUSES[wall.failed_by]}", label, wall.vms)
        if self.searched and self.study.run.info.finished:
            return End(f"the search ended at its bound of {climb.fits}", f"{climb.fits}: the search's bound")
        return End("no larger count was measured", f"past {climb.fits}: not measured")

    @cached_property
    def leading(self) -> list[Climb]:
        """The climbs of the headline's setting or, until that is measured, of the first setting that is."""
        headline = self.study.analysis.headline
        named = [climb for climb in self.climbs if headline and climb.setting == headline.setting]
        return named or [climb for climb in self.climbs if climb.setting == self.climbs[0].setting]

    @property
    def off(self) -> Climb | None:
        """The leading climb without KSM."""
        return next((climb for climb in self.leading if climb.state is State.OFF), None)

    @property
    def ksm(self) -> Climb | None:
        """The leading climb with KSM. If there are several, it is the one in the state that the verdict is about."""
        merging = (climb for climb in self.leading if climb.state.treatment.shares)
        return min(merging, key=lambda climb: climb.label != self.study.analysis.label, default=None)

    @property
    def headline(self) -> str:
        first = self.off or self.ksm
        if first is None:
            return "No number of VMs has a valid result"
        text = f"In {size(first.limit_mib)}"
        other_levels = self.study.name_of(first.setting, but=[*density.RIVALS, "ram_limit"])
        # Where other lines have swap, these counts would be false without the condition.
        no_swap = "no swap" if "swap" in self.study.analysis.grid and "swap" not in first.rivals else None
        if conditions := list(filter(None, [no_swap, *_rivals(first), other_levels])):
            text += f" with {listed(conditions)}"
        text += f", {count(first)} {'VM fits' if first.fits == 1 else 'VMs fit'}"
        if self.off is None:
            return f"{text} with KSM"
        if self.ksm is None:
            return f"{text} without KSM"
        return f"{text} without KSM and {count(self.ksm)} with it"

    @property
    def best_rival(self) -> str | None:
        """Say which climb holds most VMs, of those that differ from the headline only in KSM and its rivals."""
        climbs = [climb for climb in self.climbs if climb.differs_only_in_rivals(self.leading[0])]
        if len({climb.setting for climb in climbs}) < 2:
            return None
        best = density.contenders(climbs)
        text = f"{self.name_of(best[0])} holds most: {count(best[0])}."
        if len(best) > 1:
            named = [f"{self.name_of(climb)} ({count(climb)})" for climb in best]
            text = f"There is no clear winner: {some_of(named, 4)}."
        unshared = [climb for climb in climbs if not climb.state.treatment.shares]
        best_unshared = density.contenders(unshared)
        if len(best_unshared) == 1 and best_unshared[0] not in best:
            text += f" Sharing no pages between VMs, {self.name_of(best_unshared[0])} holds {count(best_unshared[0])}."
        return text

    @property
    def risk(self) -> str | None:
        if any(climb.state.treatment.shares for climb in self.climbs):
            return "KSM opens a side channel."
        return None

    @property
    def doubt(self) -> str | None:
        if any(climb.ends_in_doubt or climb.burst_is_in_doubt for climb in self.climbs):
            return "This run did not count reads from swap, so it is in doubt whether VMs that swapped much fit."
        return None

    def burst(self, climb: Climb | None) -> str | None:
        """Say what the burst of writes did to this climb's VMs, if one was planned."""
        if climb is None or not (climb.burst or climb.lacks_burst):
            return None
        burst = climb.burst
        survivors, more_might_fit = density.survivors(climb, self.climbs)
        if burst is None:
            lower_bound = f" At least {survivors} fit, as they do without KSM." if survivors else ""
            return f"Not known: the planned burst has no result.{lower_bound}"
        killed = f"{burst.deaths or 'none'} {'were' if burst.deaths > 1 else 'was'} killed"
        text = f"When {counted(burst.vms, 'VM')} each overwrote {burst.mib} MiB of merged data, {killed}."
        text += f" If they must survive that, {at_least(survivors, more_might_fit)} fit."
        if climb.burst_is_in_doubt:
            text += " More are in doubt: the burst used swap, and the reads from it were not counted."
        if burst.seconds_to_recover is not None:
            return f"{text} KSM recovered within {duration(max(burst.seconds_to_recover, 2))}."
        if climb.state.treatment.scans and burst.moments and burst.moments[-1].vms > 1:
            return f"{text} KSM had not recovered after {duration(burst.moments[-1].seconds - burst.seconds_writing)}."
        return text

    def after_burst(self, climb: Climb) -> str:
        """How many of the climb's VMs fit once they have all overwritten their merged data."""
        return at_least(*density.survivors(climb, self.climbs))

    @property
    def speed(self) -> str | None:
        if self.study.in_private_kernel:
            return (
                "This run says nothing about speed: it used the lab's test kernel, whose swap is unrealistically fast."
            )
        if self.ksm and self.off and (ratio := self.ksm.speed_against(self.off, self.study.analysis.confidence)):
            return f"At capacity, KSM changes total throughput by {change(ratio)}."
        return None

    def cost(self, climb: Climb) -> Interval | None:
        """The climb's speed as a ratio to the speed with neither KSM nor a rival."""
        plain = density.with_nothing(climb, self.climbs)
        if plain is None or plain is climb or self.study.in_private_kernel:
            return None
        return climb.speed_against(plain, self.study.analysis.confidence)

    @property
    def in_short(self) -> list[Statement]:
        main_climb = self.ksm or self.off
        if main_climb is None:
            return stated("VMs that fit", f"{self.headline}.")
        at_once = None
        if self.ksm and not self.ksm.rivals.get("swap"):
            at_once = "To see how many fit if all start at once, add off to --ksm."
            if self.off:
                at_once = f"Started at once, unmerged, {count(self.off)} fit."
        spread = (
            f"In its best repeat, {main_climb.best_repeat} fit." if main_climb.best_repeat > main_climb.fits else None
        )
        return [
            *stated("VMs that fit", f"{self.headline}; {self.end_of(main_climb).clause}.", spread, at_once),
            *stated("After a burst of writes", self.burst(self.ksm)),
            *stated("Rivals", self.best_rival),
            *stated("Risk", self.risk),
            *stated("Speed", self.speed),
        ]

    @property
    def in_full(self) -> list[Statement]:
        statements = []
        for climb in density.ranked(self.climbs):
            swap_mib = min((row.swap_limit_mib for row in climb.judged if row.swap_limit_mib), default=None)
            pool = None
            if (pool_mib := climb.pool_mib) is not None:
                took = f"{climb.setting['swap']}'s pool took {pool_mib:,.0f} MiB of the limit"
                pool = f"With {counted(climb.fits, 'VM')}, {took}."
            statements += stated(
                f"VMs that fit ({self.name_of(climb)})",
                f"In {size(climb.limit_mib)}, {count(climb)}; {self.end_of(climb).clause}.",
                f"In its best repeat, {climb.best_repeat}." if climb.best_repeat > climb.fits else None,
                f"They could use {swap_mib:,.0f} MiB of swap." if swap_mib else None,
                pool,
                self.burst(climb),
            )
        return statements

    @property
    def table(self) -> TextTable:
        climbs = density.ranked(self.climbs)
        timed = [] if self.study.in_private_kernel else climbs
        after_burst = {}
        for climb in climbs:
            if climb.burst:
                after_burst[climb] = self.after_burst(climb)
            elif climb.lacks_burst:
                after_burst[climb] = "not known"
        columns = {
            "": {climb: self.name_of(climb) for climb in climbs},
            "VMs that fit": {climb: count(climb) for climb in climbs},
            "after a burst": after_burst,
            "req/s": {climb: number(climb.curve("rps").get(climb.fits), "-") for climb in timed},
            "change": {climb: change(cost, in_a_table=True) for climb in timed if (cost := self.cost(climb))},
            "p99, ms": {climb: number(climb.curve("p99_ms").get(climb.fits), "-") for climb in timed},
            "KSM's side channel": {climb: "yes" if climb.state.treatment.shares else "no" for climb in climbs},
        }
        return tabled("", columns, (0,))

    @property
    def key(self) -> str:
        plan = self.study.run.info.plan
        key = (
            "VMs fit if all boot, none is killed, the load is answered, they wait for memory at most"
            f" {plan.get('max_stall_percent', 5):g}% of the time, and at most"
            f" {plan.get('max_swap_reads_percent', density.OLD_RUNS_READS_PERCENT):g}% of the requests read from the"
            " swap disk."
        )
        if "max_swap_reads_percent" in plan:
            key += " A load of at least 300 requests is judged, after a cold start's reads have had time to fall."
        if self.searched:
            key += " The search skipped counts that plainly fit."
        key += ' A count that says "at least" may be larger, and is never ranked below another.'
        key += " Swap, zswap and zram share no pages between VMs."
        if self.study.in_private_kernel:
            return key
        return (
            f"{key} Speeds are of as many VMs as fit, together; a change is against neither KSM nor a rival, and its"
            f" interval is {self.study.analysis.confidence}."
        )
