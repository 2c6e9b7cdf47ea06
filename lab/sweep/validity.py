"""Whether a measurement may be believed. Pure functions of what was observed."""

from collections.abc import Callable, Iterable, Iterator

from lab.host.memory import PAGE_KIB
from lab.load.reading import is_tolerable
from lab.plan.experiment import PlannedSetting
from lab.plan.model import Plan
from lab.plan.values import Swap
from lab.results.row import smt_problem
from lab.rig.evidence import StateEnd
from lab.sweep import fits
from lab.sweep.measurement import Observation, StateData
from lab.words import counted

# How far KSM's counters and the mappings may disagree while fresh: the counters lag by up to one pass.
AGREEMENT = 0.10
# How far a backend's share may be from an even one, beyond the requests under way.
SHARE_TOLERANCE = 0.05
# A desktop swaps a few cold pages of any process. Up to this much, of all the VMs together, changes no result.
SWAP_TOLERANCE_KIB = 1024
# Pages stay in swap, so a problem that has these words is mended only by a fresh fleet.
HOST_SWAPPED = "the host swapped"


# A rule gives each reason that it has against a measurement.
Rule = Callable[[StateData, PlannedSetting], Iterable[str]]


def _for_each_observation(rule: Callable[[Observation, PlannedSetting], Iterable[str]]) -> Rule:
    """Make a rule of a check that looks at one observation. The baseline of twins has several."""
    return lambda data, setting: (problem for seen in data.observations for problem in rule(seen, setting))


@_for_each_observation
def vms_are_sound(seen: Observation, _setting: PlannedSetting) -> list[str]:
    return seen.troubles


@_for_each_observation
def scanner_is_as_planned(seen: Observation, _setting: PlannedSetting) -> Iterator[str]:
    usage = seen.usage
    first = seen.before.counters
    last = seen.after.counters
    if seen.state.treatment.scans:
        # An older kernel has no pages_scanned, and one pass can outlast the measurement.
        if not (usage.pages_scanned or usage.full_scans or (usage.pages_scanned is None and usage.ksmd_cpu_s)):
            yield "ksmd did not scan during the measurement"
        return
    # Between the slices of an unmerged twin, ksmd may be working on the other pool.
    moved = seen.start and (first.full_scans, first.pages_scanned) != (last.full_scans, last.pages_scanned)
    if moved or usage.pages_scanned or usage.full_scans:
        yield "ksmd ran during the measurement"


@_for_each_observation
def sharing_is_as_planned(seen: Observation, setting: PlannedSetting) -> Iterator[str]:
    moments = (seen.before, seen.after)
    start = seen.start
    min_retained = setting.plan.min_retained
    if not all(ram.rss_kib for moment in moments for ram in moment.memory.values()):
        yield "a VM's RAM was not found among its QEMU's mappings"
    if start is None and any(ram.mergeable for moment in moments for ram in moment.memory.values()):
        yield "the VMs that were to stay unmerged were mergeable"
    if start is None or not seen.state.treatment.shares:
        # The host's counters speak for an unmerged twin only through its mappings.
        if any(moment.saved_kib > 1024 or (start and moment.counters.pages_saved) for moment in moments):
            yield "pages were merged although this state has none"
        return
    counted_kib = start.counters.pages_saved * PAGE_KIB
    if seen.retained is None or not counted_kib:
        yield "nothing was merged"
    elif setting.plan.swap != Swap.OFF:
        # A merged page that is swapped out leaves the mappings, and comes back unmerged. That is part of the result.
        return
    elif abs(counted_kib - start.saved_kib) > AGREEMENT * counted_kib:
        yield f"KSM counts {counted_kib >> 10} MiB saved, but the VMs' mappings show {start.saved_kib >> 10} MiB"
    elif seen.retained < min_retained:
        yield f"the load left {seen.retained:.0%} of the sharing, below the floor of {min_retained:.0%}"


def balancer_agrees(data: StateData, setting: PlannedSetting) -> Iterator[str]:
    for seen in data.observations:
        yield from _backend_problems(seen, setting.concurrency, data.reading.complete or 0)


def _backend_problems(seen: Observation, concurrency: int, requests: int) -> Iterator[str]:
    """HAProxy must have spread the load evenly over the fleet, and counted the replies that the load tool did."""
    total = sum(seen.served.values())
    even = total / len(seen.names)
    errors = {name: backend.errors - seen.before.backends[name].errors for name, backend in seen.after.backends.items()}
    if not is_tolerable(sum(errors.values()), requests):
        yield from (f"HAProxy counted {counted(count, 'error')} from {name}" for name, count in errors.items() if count)
    for name, count in seen.served.items():
        if name not in seen.names:
            if count:
                yield f"{name} served requests but is not in the fleet"
        elif not count or abs(count - even) > concurrency + SHARE_TOLERANCE * even:
            yield f"{name} served {counted(count, 'request')} where its share was {even:.0f}"
    readings = [load.outcome.reading for load in (*seen.loads, *seen.lead_ins)]
    if all(reading.complete is not None for reading in readings):
        complete = sum(reading.complete or 0 for reading in readings)
        failed = sum(reading.errors for reading in readings)
        # A timed run abandons the requests under way, which HAProxy may still count.
        if not complete - failed <= total <= complete + 2 * concurrency * len(readings):
            yield f"HAProxy counted {total} good replies and the load tool {complete}"


def disturbances(end: StateEnd, plan: Plan, planned_smt: str | None) -> list[str]:
    """What came from outside the fleet, and so is no state's fault."""
    reasons = []
    if end.pause_s > plan.stall_seconds:
        reasons.append(f"the lab itself stood still for {end.pause_s:.1f} s (stall_seconds is {plan.stall_seconds:g})")
    if end.changed_settings:
        reasons.append(f"someone changed KSM's settings: {', '.join(sorted(end.changed_settings))}")
    reasons += [smt_problem(seen, planned_smt) for seen in sorted(end.smt_seen - {planned_smt})]
    return reasons


@_for_each_observation
def nothing_swaps(seen: Observation, _setting: PlannedSetting) -> Iterator[str]:
    """Only the VMs' own pages count. The host's counters of swap also have other programs' traffic."""
    for moment in (seen.before, seen.after):
        if sum(vm.swap_kib for vm in moment.memory.values()) > SWAP_TOLERANCE_KIB:
            yield f"{HOST_SWAPPED} out some of the VMs' RAM"


@_for_each_observation
def free_pages_are_reported(seen: Observation, _setting: PlannedSetting) -> Iterator[str]:
    for name in seen.names:
        if name not in seen.after.reporting:
            yield f"{name} does not report its free pages (that takes the driver virtio_balloon, and QEMU 7.2)"


@_for_each_observation
def has_no_huge_pages(seen: Observation, _setting: PlannedSetting) -> Iterator[str]:
    if any(vm.huge_kib for vm in seen.after.memory.values()):
        yield "VMs had huge pages although the plan has none"


def nothing_stalls(data: StateData, setting: PlannedSetting) -> Iterator[str]:
    stall_s = setting.plan.stall_seconds
    if data.longest_gap_s > stall_s:
        yield f"no reply came for {data.longest_gap_s:.1f} s (stall_seconds is {stall_s:g})"


def load_is_answered(data: StateData, _setting: PlannedSetting) -> Iterator[str]:
    for load in data.loads:
        yield from load.outcome.reading.faults
    if not is_tolerable(data.reading.errors, data.reading.complete or 0):
        yield from data.reading.error_counts
    for reading in data.unmeasured:
        yield from (f"in the warm-up, {complaint}" for complaint in reading.complaints)
    errors = sum(reading.errors for reading in data.unmeasured)
    requests = sum(reading.complete or 0 for reading in (data.reading, *data.unmeasured))
    if not is_tolerable(errors, requests):
        yield f"in the warm-up, {counted(errors, 'request')} failed or had a wrong reply"


# The rules by which the VMs served their load at all.
_SERVICE: list[Rule] = [vms_are_sound, nothing_stalls, load_is_answered]


def was_answered(data: StateData, setting: PlannedSetting) -> bool:
    return not any(problem for rule in (*_SERVICE, balancer_agrees) for problem in rule(data, setting))


def rules_for(setting: PlannedSetting) -> list[Rule]:
    """The likeliest cause comes first."""
    rules = list(_SERVICE)
    if setting.plan.swap == Swap.OFF:
        rules.append(nothing_swaps)
    if setting.plan.ram_limit:
        rules.append(_for_each_observation(fits.limit_is_as_planned))
    if setting.plan.free_page_reporting:
        rules.append(free_pages_are_reported)
    if not setting.huge_pages:
        rules.append(has_no_huge_pages)
    return [*rules, scanner_is_as_planned, sharing_is_as_planned, balancer_agrees]


def problems(data: StateData, setting: PlannedSetting) -> list[str]:
    """Every reason within the fleet why the measurement is invalid. `disturbances` has those from outside."""
    return list(dict.fromkeys(problem for rule in rules_for(setting) for problem in rule(data, setting)))
