"""From the evidence to a point's figures."""

import statistics
from typing import Any

from lab.fleet.domain import BALANCER
from lab.host import perf
from lab.host.memory import PAGE_KIB
from lab.sweep.evidence import Evidence


def _mib(kib: float) -> float:
    return round(kib / 1024, 2)


def _ratio(amount: float | None, per: float | None, scale: float = 1) -> float | None:
    return None if amount is None or not per else round(scale * amount / per, 4)


def _load(evidence: Evidence) -> dict[str, Any]:
    reading = evidence.outcome.reading
    served = [evidence.served[name] for name in evidence.names]
    copied = ("rps", "complete", "failed", "non_2xx", "p50_ms", "p90_ms", "p99_ms", "seconds")
    return {name: getattr(reading, name) for name in copied} | {"served_min": min(served), "served_max": max(served)}


def _memory(evidence: Evidence) -> dict[str, Any]:
    entry, after = evidence.entry, evidence.after
    guests = after.memory.values()
    web = [guest.pss_kib for name, guest in after.memory.items() if name != BALANCER.name]
    in_zero_page_kib = sum(guest.zero_kib or 0 for guest in guests)
    profit = entry.counters.general_profit
    figures = {
        "pages_sharing": after.counters.pages_sharing,
        "pages_shared": after.counters.pages_shared,
        "pages_sharing_fresh": entry.counters.pages_sharing,
        "saved_fresh_mib": _mib(entry.saved_kib),
        "saved_before_mib": _mib(evidence.before.saved_kib),
        "saved_mib": _mib(after.saved_kib),
        "retained": _ratio(evidence.retained, 1),
        "zero_mib": None if evidence.zero_pages is None else _mib(evidence.zero_pages * PAGE_KIB + in_zero_page_kib),
        "guest_ram_mib": _mib(sum(guest.ram_pss_kib for guest in guests)),
        "qemu_mib": _mib(sum(guest.pss_kib - guest.ram_pss_kib for guest in guests)),
        "pss_mib": _mib(sum(guest.pss_kib for guest in guests)),
        "per_guest_mib": _mib(statistics.fmean(web)) if web else None,
        "ksm_overhead_mib": None if profit is None else _mib(entry.counters.pages_saved * PAGE_KIB - profit / 1024),
        "huge_mib": _mib(sum(guest.huge_kib for guest in guests)),
        "guest_swap_mib": _mib(sum(guest.swap_kib for guest in guests)),
    }
    if entry.merge is None:
        return figures
    curve = [(seconds, _mib(pages * PAGE_KIB)) for seconds, pages in entry.merge.curve]
    return figures | {"merge_seconds": entry.merge.seconds, "merge_passes": entry.merge.passes, "merge_curve": curve}


def _causes(evidence: Evidence, guest_cpus: int) -> dict[str, Any]:
    spent, outcome, elapsed_s = evidence.spent, evidence.outcome, evidence.elapsed_s
    requests = outcome.reading.complete
    first, last = evidence.before.counters.pages_scanned, evidence.after.counters.pages_scanned
    return {
        "ksmd_cpu_percent": _ratio(spent["ksmd_cpu_s"], elapsed_s, 100),
        "pages_scanned": None if first is None or last is None else last - first,
        "guest_cpu_ms_per_request": _ratio(spent["guest_cpu_s"], requests, 1000),
        "balancer_cpu_ms_per_request": _ratio(spent["balancer_cpu_s"], requests, 1000),
        "load_cpu_ms_per_request": _ratio(outcome.cpu_s, requests, 1000),
        "relay_cpu_ms_per_request": _ratio(outcome.relay_cpu_s, requests, 1000),
        "lab_cpu_percent": _ratio(spent["lab_cpu_s"], elapsed_s, 100),
        "context_switches_per_request": _ratio(spent["context_switches"], requests),
        "cow_ksm": spent["cow_ksm"],
        "swapped_pages": evidence.swapped_pages,
        "steal_percent": _ratio(spent["steal_s"], elapsed_s * guest_cpus, 100),
        "cpu_mhz": round(statistics.fmean(evidence.frequencies_mhz)) if evidence.frequencies_mhz else None,
        "throttle_events": spent["throttle_events"],
        **{name: _ratio(evidence.events.get(event), requests) for event, name in perf.EVENTS.items()},
    }


def figures(evidence: Evidence, *, guest_cpus: int) -> dict[str, Any]:
    return _load(evidence) | _memory(evidence) | _causes(evidence, guest_cpus)
