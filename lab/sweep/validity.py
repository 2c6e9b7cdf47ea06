"""Whether a measurement may be believed. Pure functions of the evidence."""

import itertools
from collections.abc import Iterator

from lab.host.memory import PAGE_KIB
from lab.plan.arms import Arm
from lab.plan.model import Plan
from lab.sweep.evidence import Evidence

# How far KSM's counters and the mappings may disagree while fresh: the counters lag by up to one pass.
AGREEMENT = 0.10
# How far a backend's share may be from an even one, beyond the requests under way.
SHARE_TOLERANCE = 0.05
# Less swapping than this, none of it in a guest, is some other process's business.
SWAP_TOLERANCE_PAGES = 256
SATURATED = 0.85
CLIMB = 1.2


def _arm_problems(evidence: Evidence, min_retained: float) -> Iterator[str]:
    entry, before, after = evidence.entry, evidence.before, evidence.after
    first, last = before.counters, after.counters
    advanced = (first.full_scans, first.pages_scanned) != (last.full_scans, last.pages_scanned)
    if entry.arm != "scanning" and advanced:
        yield "ksmd ran during the measurement"
    if entry.arm == "scanning":
        # An older kernel has no pages_scanned, and one pass can outlast the measurement.
        worked = advanced or (last.pages_scanned is None and bool(evidence.spent.get("ksmd_cpu_s")))
        if not worked or entry.settings["run"] != "1":
            yield "ksmd did not scan during the measurement"
    if entry.arm not in (Arm.MERGED, Arm.SCANNING):
        if any(moment.counters.pages_saved or moment.saved_kib > 1024 for moment in (before, after)):
            yield "pages were merged although the arm is not"
        return
    counted_kib = entry.counters.pages_saved * PAGE_KIB
    if evidence.retained is None or not counted_kib:
        yield "nothing was merged"
    elif abs(counted_kib - entry.saved_kib) > AGREEMENT * counted_kib:
        yield f"KSM counts {counted_kib >> 10} MiB saved, but the guests' mappings show {entry.saved_kib >> 10} MiB"
    elif evidence.retained < min_retained:
        yield f"the load left {evidence.retained:.0%} of the sharing, below the floor of {min_retained:.0%}"


def _backend_problems(evidence: Evidence) -> Iterator[str]:
    served, complete = evidence.served, evidence.outcome.reading.complete
    total = sum(served.values())
    even = total / len(evidence.names)
    for name, backend in evidence.after.backends.items():
        if errors := backend.errors - evidence.before.backends[name].errors:
            yield f"HAProxy counted {errors} errors from {name}"
        if name not in evidence.names:
            if served[name]:
                yield f"{name} served requests but is not in the fleet"
        elif not served[name] or abs(served[name] - even) > evidence.concurrency + SHARE_TOLERANCE * even:
            yield f"{name} served {served[name]} requests where its share was {even:.0f}"
    # A timed run abandons the requests under way, which HAProxy may still count.
    if complete is not None and not complete <= total <= complete + 2 * evidence.concurrency:
        yield f"HAProxy counted {total} good replies and the load tool {complete}"


def _host_problems(evidence: Evidence, huge_pages: bool) -> Iterator[str]:
    guests = evidence.after.memory.values()
    if evidence.changed_settings:
        yield f"someone changed KSM's settings: {', '.join(sorted(evidence.changed_settings))}"
    if any(guest.swap_kib for guest in guests) or (evidence.swapped_pages or 0) > SWAP_TOLERANCE_PAGES:
        yield "the host swapped"
    if not huge_pages and any(guest.huge_kib for guest in guests):
        yield "guests had huge pages although the plan has none"


def problems(evidence: Evidence, plan: Plan) -> list[str]:
    """Every reason why the measurement is invalid, the likeliest cause first."""
    return [
        *evidence.guest_troubles,
        *evidence.outcome.reading.problems,
        *_host_problems(evidence, plan.huge_pages),
        *_arm_problems(evidence, plan.min_retained),
        *_backend_problems(evidence),
    ]


def bottleneck(evidence: Evidence) -> str | None:
    """The part other than the web guests that used all the CPU it could."""
    outcome = evidence.outcome
    busy_s = {
        "load generator": (outcome.cpu_s or 0) / outcome.threads,
        "relay": outcome.relay_cpu_s or 0,
        "balancer": evidence.spent.get("balancer_cpu_s") or 0,
    }
    seconds = outcome.reading.seconds or evidence.elapsed_s
    return next((part for part, cpu_s in busy_s.items() if cpu_s >= SATURATED * seconds), None)


def was_climbing(traffic: list[tuple[float, int]]) -> bool:
    """Whether each third of the load was faster than the one before, and the last clearly so."""
    if len(traffic) < 4:
        return False
    marks = [traffic[round(third * (len(traffic) - 1) / 3)] for third in range(4)]
    first, middle, last = ((b[1] - a[1]) / (b[0] - a[0]) for a, b in itertools.pairwise(marks))
    return first < middle < last and last > CLIMB * first


def warnings(evidence: Evidence, plan: Plan) -> list[str]:
    """What a reader should know about a measurement that is still valid."""
    held_back_by = bottleneck(evidence)
    no_huge_pages = not any(guest.huge_kib for guest in evidence.after.memory.values())
    found = {
        f"the {held_back_by} was the bottleneck": held_back_by,
        "the rate was still climbing": was_climbing(evidence.traffic),
        "the CPU was throttled": evidence.spent.get("throttle_events"),
        "the host swapped a little, outside the guests": 0 < (evidence.swapped_pages or 0) <= SWAP_TOLERANCE_PAGES,
        "the guests got no huge pages": plan.huge_pages and evidence.entry.arm == "off" and no_huge_pages,
    }
    return [warning for warning, applies in found.items() if applies]
