"""The figures of a row, worked out from what was observed. docs/run-format.md defines each column."""

import statistics
from collections import Counter
from typing import Any

from lab.host import perf
from lab.host.memory import PAGE_KIB
from lab.load.reading import total
from lab.rig.evidence import FleetFacts
from lab.sweep.measurement import Measurement, Observation, StateData

Columns = dict[str, Any]
_FROM_THE_LOAD_TOOL = ("rps", "complete", "failed", "non_2xx", "p50_ms", "p90_ms", "p99_ms", "seconds", "errors")


def figures(measurement: Measurement, fleet: FleetFacts) -> Columns:
    data = measurement.own
    last = data.observations[-1]
    columns = _load(data) | _memory(last) | _merging(last) | _causes(data, len(fleet.guest_cpus))
    if last.lead_ins:
        columns["slices"] = len(data.loads)
    if fleet.idle:
        columns["idle_cpu_percent"] = fleet.idle.cpu_percent
        columns["idle_disk_kib_per_s"] = fleet.idle.disk_kib_per_s
    if twin := measurement.twin:
        columns["baseline_rps"] = twin.reading.rps
        columns["baseline_p99_ms"] = twin.reading.p99_ms
        columns["baseline_guest_cpu_ms_per_request"] = _working_ms(twin, twin.usage.guest_cpu_s, twin.guest_polling_s)
    return columns


def ratio(amount: float | None, per: float | None, scale: float = 1) -> float | None:
    """None if either is not known."""
    if amount is None or not per:
        return None
    return round(scale * amount / per, 4)


def _mib(kib: float | None) -> float | None:
    return None if kib is None else round(kib / 1024, 2)


def _working_ms(data: StateData, cpu_s: float | None, polling_s: float | None) -> float | None:
    """CPU time for each request, without the time in which KVM spun an idle vCPU."""
    if cpu_s is None:
        return None
    return ratio(max(0, cpu_s - (polling_s or 0)), data.reading.complete, 1000)


def _load(data: StateData) -> Columns:
    # The replies of each web VM, by its place in the fleet.
    served: Counter[int] = Counter()
    for seen in data.observations:
        for place, name in enumerate(seen.names):
            served[place] += seen.served[name]
    warm_ups = [load.outcome.reading for seen in data.observations for load in seen.warmup.loads]
    return {name: getattr(data.reading, name) for name in _FROM_THE_LOAD_TOOL} | {
        "served_min": min(served.values()),
        "served_max": max(served.values()),
        "warmup_rps": data.observations[-1].warmup.rps,
        "warmup_spent_seconds": ratio(total(reading.seconds for reading in warm_ups), 1),
        "warmup_errors": sum(reading.errors for reading in data.unmeasured),
        "longest_gap_seconds": round(data.longest_gap_s, 2),
    }


def _memory(seen: Observation) -> Columns:
    after = seen.after
    with_balancer = after.memory.values()
    web = [after.memory[name] for name in seen.names]
    columns = {
        "saved_before_mib": _mib(seen.before.saved_kib),
        "saved_mib": _mib(after.saved_kib),
        "retained": ratio(seen.retained, 1),
        "guest_ram_mib": _mib(sum(vm.ram_pss_kib for vm in with_balancer)),
        "qemu_mib": _mib(sum(vm.pss_kib - vm.ram_pss_kib for vm in with_balancer)),
        "pss_mib": _mib(sum(vm.pss_kib for vm in with_balancer)),
        "per_guest_mib": _mib(statistics.fmean(vm.pss_kib for vm in web)),
        "resident_mib": _mib(statistics.fmean(vm.rss_kib + (vm.zero_kib or 0) for vm in web)),
        "huge_mib": _mib(sum(vm.huge_kib for vm in with_balancer)),
        "guest_swap_mib": _mib(sum(vm.swap_kib for vm in with_balancer)),
    }
    if after.data_kib is not None:
        columns["touched_mib"] = _mib(after.data_kib / len(web))
    if seen.end.zero_pages is not None:
        # Zeros are merged either with each other or, under use_zero_pages, into the kernel's zero page.
        columns["zero_mib"] = _mib(seen.end.zero_pages * PAGE_KIB + sum(vm.zero_kib or 0 for vm in with_balancer))
    return columns


def _merging(seen: Observation) -> Columns:
    start = seen.start
    counters = seen.after.counters
    if start is None:
        # KSM's counters describe the other pool. This one was out of its reach, as its mappings prove.
        pages = seen.after.saved_kib // PAGE_KIB
        return {
            **dict.fromkeys(("pages_sharing", "pages_shared", "pages_sharing_fresh"), pages),
            "saved_fresh_mib": _mib(seen.before.saved_kib),
            "ksm_overhead_mib": None if counters.general_profit is None else 0,
        }
    columns: Columns = {
        "pages_sharing": counters.pages_sharing,
        "pages_shared": counters.pages_shared,
        "pages_sharing_fresh": start.counters.pages_sharing,
        "saved_fresh_mib": _mib(start.saved_kib),
    }
    if start.counters.general_profit is not None:
        # The kernel's profit, in bytes, is what it saved less its own records.
        columns["ksm_overhead_mib"] = _mib(start.counters.pages_saved * PAGE_KIB - start.counters.general_profit / 1024)
    if merge := start.merge:
        columns["merge_seconds"] = merge.seconds
        columns["merge_passes"] = merge.passes
        columns["merge_curve"] = [(seconds, _mib(pages * PAGE_KIB)) for seconds, pages in merge.curve]
    return columns


def _causes(data: StateData, guest_cpus: int) -> Columns:
    """What might explain the speed: each part's CPU time, and the host's counters."""
    usage = data.usage
    requests = data.reading.complete
    outcomes = [load.outcome for load in data.loads]
    frequencies_mhz = [mhz for load in data.loads for mhz in load.frequencies_mhz]
    events = [seen.events for seen in data.observations]
    counted_percents = [counts.counted_percent for counts in events if counts.counted_percent is not None]
    columns = {
        "ksmd_cpu_percent": ratio(usage.ksmd_cpu_s, usage.elapsed_s, 100),
        "pages_scanned": usage.pages_scanned,
        "guest_cpu_ms_per_request": _working_ms(data, usage.guest_cpu_s, data.guest_polling_s),
        "balancer_cpu_ms_per_request": _working_ms(data, usage.balancer_cpu_s, data.balancer_polling_s),
        "guest_halt_poll_ms_per_request": ratio(data.guest_polling_s, requests, 1000),
        "balancer_halt_poll_ms_per_request": ratio(data.balancer_polling_s, requests, 1000),
        "load_cpu_ms_per_request": ratio(total(outcome.cpu_s for outcome in outcomes), requests, 1000),
        "relay_cpu_ms_per_request": ratio(total(outcome.relay_cpu_s for outcome in outcomes), requests, 1000),
        "lab_cpu_percent": ratio(usage.lab_cpu_s, usage.elapsed_s, 100),
        "context_switches_per_request": ratio(sum(seen.context_switches for seen in data.observations), data.served),
        "cow_ksm": usage.cow_ksm,
        "swapped_pages": usage.swapped_pages,
        "steal_percent": ratio(usage.steal_s, (usage.elapsed_s or 0) * guest_cpus, 100),
        "cpu_mhz": round(statistics.fmean(frequencies_mhz)) if frequencies_mhz else None,
        "throttle_events": usage.throttle_events,
        "perf_counted_percent": min(counted_percents, default=None),
    }
    for event, column in perf.EVENTS.items():
        columns[column] = ratio(total(counts.totals.get(event) for counts in events), data.served)
    return columns
