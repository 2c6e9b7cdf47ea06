"""How many VMs fit in a RAM limit, in words and as a table."""

from lab.analysis import density
from lab.analysis.density import Climb
from lab.plan.factors import FACTORS
from lab.plan.values import Swap
from lab.report.study import Study
from lab.report.text.phrases import Statement, TextTable, arm_name, change, number, stated
from lab.results.point import FailedBy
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


def name_of(study: Study, climb: Climb) -> str:
    """The arm, the rivals that it has, and whatever else tells it from the others."""
    named = " + ".join([arm_name(climb.label), *_rivals(climb)])
    return ", ".join(filter(None, [named, study.name_of(climb.setting, but=density.RIVALS)]))


def count(climb: Climb) -> str:
    return f"at least {climb.fits}" if climb.at_least else str(climb.fits)


def _pair(study: Study) -> tuple[Climb | None, Climb | None]:
    """Without KSM and with it, under the run's first setting."""
    first = [one for one in study.climbs if one.setting == study.climbs[0].setting]
    merging = sorted(
        (one for one in first if one.arm.treatment.shares), key=lambda one: one.label != study.analysis.label
    )
    return density.without_ksm(first[0], first), merging[0] if merging else None


def headline(study: Study) -> str:
    off, ksm = _pair(study)
    first = off or ksm or study.climbs[0]
    rest = listed([*_rivals(first), *filter(None, [study.name_of(first.setting, but=[*density.RIVALS, "ram_limit"])])])
    fleet = f"{count(first)} VM fits" if first.fits == 1 else f"{count(first)} VMs fit"
    text = f"In {size(first.limit_mib)}{f' with {rest}' if rest else ''}, {fleet} {'without' if off else 'with'} KSM"
    return f"{text} and {count(ksm)} with it" if off and ksm else text


def _wall(climb: Climb) -> str:
    if climb.wall is None or climb.wall.failed_by is None:
        return "no larger count was measured"
    return f"with {climb.wall.vms}, {CAUSES[climb.wall.failed_by]}"


def _fit(study: Study) -> list[Statement]:
    off, ksm = _pair(study)
    last = ksm or off or study.climbs[0]
    at_once = None
    if ksm and not ksm.rivals.get("swap"):
        at_once = "To see how many fit if all start at once, add off to --ksm."
        if off:
            at_once = f"If all start at once, unmerged, {count(off)} fit."
    spread = f"In its best repeat, {last.best_repeat} fit." if last.best_repeat > last.fits else None
    return stated("VMs that fit", f"{headline(study)}; {_wall(last)}.", spread, at_once)


def best_rival(study: Study) -> str | None:
    """Among the combinations that differ from the first in nothing but KSM and its rivals."""
    ranked = density.ranked(one for one in study.climbs if one.differs_only_in_rivals(study.climbs[0]))
    if len({one.setting for one in ranked}) < 2:
        return None
    best, safe = ranked[0], next((one for one in ranked if not one.arm.treatment.shares), None)
    said = f"{name_of(study, best)} holds most: {count(best)}."
    if ranked[1].fits == best.fits:
        said = f"None held more than {name_of(study, best)}: {count(best)}."
    if safe is best:
        return f"{said} It opens no side channel between VMs."
    return f"{said} With no side channel, {name_of(study, safe)} holds {count(safe)}." if safe else said


def burst(climb: Climb) -> str | None:
    if (found := climb.burst) is None:
        return None
    killed = f"{found.deaths} {'was' if found.deaths == 1 else 'were'} killed" if found.deaths else "none was killed"
    said = f"When {counted(found.vms, 'VM')} each overwrote {found.mib} MiB of merged data, {killed}."
    said += f" If they must survive that, {found.fits} fit."
    if found.seconds_to_recover is not None:
        return f"{said} KSM recovered within {duration(max(found.seconds_to_recover, 2))}."
    if climb.arm.treatment.scans and found.moments and found.moments[-1].vms > 1:
        return f"{said} KSM had not recovered after {duration(found.moments[-1].seconds - found.seconds_writing)}."
    return said


def speed(study: Study) -> str | None:
    off, ksm = _pair(study)
    if study.in_private_kernel:
        return "No conclusion from this kernel."
    found = ksm.speed_against(off) if ksm and off else None
    return f"With as many VMs as fit, KSM changes their total throughput by {change(found)}." if found else None


def in_short(study: Study) -> list[Statement]:
    ksm = _pair(study)[1]
    return [
        *_fit(study),
        *stated("After a burst of writes", burst(ksm) if ksm else None),
        *stated("Rivals", best_rival(study)),
        *stated("Speed", speed(study)),
    ]


def in_full(study: Study) -> list[Statement]:
    found = []
    for climb in density.ranked(study.climbs):
        allowed = min((row.swap_limit_mib for row in climb.rows if row.swap_limit_mib), default=None)
        found += stated(
            f"VMs that fit ({name_of(study, climb)})",
            f"In {size(climb.limit_mib)}, {count(climb)}; {_wall(climb)}.",
            f"In its best repeat, {climb.best_repeat}." if climb.best_repeat > climb.fits else None,
            f"They could use {allowed:,.0f} MiB of swap." if allowed else None,
            burst(climb),
        )
    return found


def _cost(study: Study, climb: Climb) -> str:
    plain = density.with_nothing(climb, study.climbs)
    found = climb.speed_against(plain) if plain and plain is not climb else None
    if found is None:
        return "-"
    ends = f" ({found.low - 1:+.0%} to {found.high - 1:+.0%})" if found.low and found.high else ""
    return f"{found.ratio - 1:+.0%}{ends}"


def ranking(study: Study) -> TextTable:
    climbs = density.ranked(study.climbs)
    columns = {
        "": [name_of(study, one) for one in climbs],
        "VMs that fit": [count(one) for one in climbs],
        "after a burst": [str(one.burst.fits) if one.burst else "-" for one in climbs],
    }
    if not study.in_private_kernel:
        columns |= {
            "req/s": [number(one.curve("rps").get(one.fits), "-") for one in climbs],
            "change": [_cost(study, one) for one in climbs],
            "p99, ms": [number(one.curve("p99_ms").get(one.fits), "-") for one in climbs],
        }
    columns["side channel"] = ["yes" if one.arm.treatment.shares else "no" for one in climbs]
    shown = {heading: cells for heading, cells in columns.items() if set(cells) != {"-"}}
    return TextTable("", list(shown), [list(row) for row in zip(*shown.values(), strict=True)])


def ranking_key(study: Study) -> str:
    percent = study.run.info.plan.get("max_stall_percent", 5)
    key = (
        f"VMs fit if all boot, none dies, the load is answered, and they wait for memory at most {percent:g}% of it."
        " The side channel is that of pages which VMs share."
    )
    if study.in_private_kernel:
        return key
    return f"{key} Speeds are of as many VMs as fit, together; a change is against neither KSM nor a rival."


def method(study: Study) -> str | None:
    if not study.climbs:
        return None
    return (
        "The web guests, QEMU included, shared one cgroup whose RAM was limited, less KSM's own records. Guests were"
        f" added one at a time, each after the last was warm and, with KSM, merged. {ranking_key(study)}"
    )
