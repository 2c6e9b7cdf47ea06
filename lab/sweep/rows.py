"""From what was observed to a row."""

import statistics
from collections import Counter
from typing import Any

from lab.host import perf
from lab.host.memory import PAGE_KIB
from lab.load.reading import total
from lab.plan.experiment import Experiment, PlannedSetting
from lab.plan.factors import LISTED
from lab.plan.schedule import Block
from lab.plan.values import Pairing, spell_counts
from lab.plan.workload import DISK
from lab.results.files import scrub
from lab.results.info import RunInfo, now
from lab.results.row import FailedBy, FailedIn, Row, environment_of
from lab.rig.evidence import FleetFacts, LoadRun, Shortage
from lab.sweep import fits, validity
from lab.sweep.measurement import Measurement, Observation, StateData

Columns = dict[str, Any]


def _mib(kib: float) -> float:
    return round(kib / 1024, 2)


def _ratio(amount: float | None, per: float | None, scale: float = 1) -> float | None:
    return None if amount is None or not per else round(scale * amount / per, 4)


def _working_ms_per_request(data: StateData, cpu_s: float | None, polling_s: float | None) -> float | None:
    return None if cpu_s is None else _ratio(max(0, cpu_s - (polling_s or 0)), data.reading.complete, 1000)


def _guest_cpu(data: StateData) -> float | None:
    return _working_ms_per_request(data, data.usage.guest_cpu_s, data.guest_polling_s)


def _load(data: StateData) -> Columns:
    served: Counter[int] = Counter()
    for seen in data.observations:
        served.update(dict(enumerate(seen.served[name] for name in seen.names)))
    warmups = [load.outcome.reading for seen in data.observations for load in seen.warmup.loads]
    copied = ("rps", "complete", "failed", "non_2xx", "p50_ms", "p90_ms", "p99_ms", "seconds", "errors")
    return {name: getattr(data.reading, name) for name in copied} | {
        "served_min": min(served.values()),
        "served_max": max(served.values()),
        "warmup_rps": data.observations[-1].warmup.rps,
        "warmup_spent_seconds": _ratio(total(reading.seconds for reading in warmups), 1),
        "warmup_errors": sum(reading.errors for reading in data.unmeasured),
        "longest_gap_seconds": round(validity.longest_gap_s(data), 2),
    }


def _memory(seen: Observation) -> Columns:
    after, zero_pages = seen.after, seen.end.zero_pages
    guests, web = after.memory.values(), [after.memory[name] for name in seen.names]
    in_zero_page_kib = sum(guest.zero_kib or 0 for guest in guests)
    return {
        "saved_before_mib": _mib(seen.before.saved_kib),
        "saved_mib": _mib(after.saved_kib),
        "retained": _ratio(seen.retained, 1),
        "zero_mib": None if zero_pages is None else _mib(zero_pages * PAGE_KIB + in_zero_page_kib),
        "guest_ram_mib": _mib(sum(guest.ram_pss_kib for guest in guests)),
        "qemu_mib": _mib(sum(guest.pss_kib - guest.ram_pss_kib for guest in guests)),
        "pss_mib": _mib(sum(guest.pss_kib for guest in guests)),
        "per_guest_mib": _mib(statistics.fmean(ram.pss_kib for ram in web)),
        "resident_mib": _mib(statistics.fmean(ram.rss_kib + (ram.zero_kib or 0) for ram in web)),
        "touched_mib": None if after.data_kib is None else _mib(after.data_kib / len(web)),
        "huge_mib": _mib(sum(guest.huge_kib for guest in guests)),
        "guest_swap_mib": _mib(sum(guest.swap_kib for guest in guests)),
    }


def _merging(seen: Observation) -> Columns:
    start, counters = seen.start, seen.after.counters
    if start is None:
        # KSM's counters describe the other pool. This one was out of its reach, as its mappings prove.
        pages = seen.after.saved_kib // PAGE_KIB
        return {
            **dict.fromkeys(("pages_sharing", "pages_shared", "pages_sharing_fresh"), pages),
            "saved_fresh_mib": _mib(seen.before.saved_kib),
            "ksm_overhead_mib": None if counters.general_profit is None else 0,
        }
    profit, merge = start.counters.general_profit, start.merge
    return {
        "pages_sharing": counters.pages_sharing,
        "pages_shared": counters.pages_shared,
        "pages_sharing_fresh": start.counters.pages_sharing,
        "saved_fresh_mib": _mib(start.saved_kib),
        "ksm_overhead_mib": None if profit is None else _mib(start.counters.pages_saved * PAGE_KIB - profit / 1024),
        "merge_seconds": merge and merge.seconds,
        "merge_passes": merge and merge.passes,
        "merge_curve": merge and [(seconds, _mib(pages * PAGE_KIB)) for seconds, pages in merge.curve],
    }


def _causes(data: StateData, guest_cpus: int) -> Columns:
    usage, requests, outcomes = data.usage, data.reading.complete, [load.outcome for load in data.loads]
    frequencies_mhz = [mhz for load in data.loads for mhz in load.frequencies_mhz]
    switches = sum(
        count - seen.before.context_switches.get(thread, 0)
        for seen in data.observations
        for thread, count in seen.after.context_switches.items()
    )
    counted = [percent for seen in data.observations if (percent := seen.events.counted_percent) is not None]
    return {
        "ksmd_cpu_percent": _ratio(usage.ksmd_cpu_s, usage.elapsed_s, 100),
        "pages_scanned": usage.pages_scanned,
        "guest_cpu_ms_per_request": _guest_cpu(data),
        "balancer_cpu_ms_per_request": _working_ms_per_request(data, usage.balancer_cpu_s, data.balancer_polling_s),
        "guest_halt_poll_ms_per_request": _ratio(data.guest_polling_s, requests, 1000),
        "balancer_halt_poll_ms_per_request": _ratio(data.balancer_polling_s, requests, 1000),
        "load_cpu_ms_per_request": _ratio(total(outcome.cpu_s for outcome in outcomes), requests, 1000),
        "relay_cpu_ms_per_request": _ratio(total(outcome.relay_cpu_s for outcome in outcomes), requests, 1000),
        "lab_cpu_percent": _ratio(usage.lab_cpu_s, usage.elapsed_s, 100),
        "context_switches_per_request": _ratio(switches, data.served),
        "cow_ksm": usage.cow_ksm,
        "swapped_pages": usage.swapped_pages,
        "steal_percent": _ratio(usage.steal_s, (usage.elapsed_s or 0) * guest_cpus, 100),
        "cpu_mhz": round(statistics.fmean(frequencies_mhz)) if frequencies_mhz else None,
        "throttle_events": usage.throttle_events,
        "perf_counted_percent": min(counted, default=None),
        **{
            name: _ratio(total(seen.events.totals.get(event) for seen in data.observations), data.served)
            for event, name in perf.EVENTS.items()
        },
    }


def _against(twin: StateData) -> Columns:
    return {
        "baseline_rps": twin.reading.rps,
        "baseline_p99_ms": twin.reading.p99_ms,
        "baseline_guest_cpu_ms_per_request": _guest_cpu(twin),
    }


def conditions(experiment: Experiment, info: RunInfo, block: Block, label: str, fleet: FleetFacts | None) -> Columns:
    """The conditions that the plan set for a row, and its place in the run."""
    setting, plan = block.setting, block.setting.plan
    return {
        "repeat": block.repeat,
        "block": block.number,
        "time": now(),
        "vms": block.vms,
        "ksm": plan.states[label],
        "label": label,
        "smt": info.planned_smt(setting.smt),
        "concurrency": setting.concurrency,
        "clients": setting.concurrency,
        "accel": info.accel,
        "environment": environment_of(info.accel, info.host.get("virtual_machine")),
        "verified": True,
        "guest": DISK if setting.serving.disk else plan.guest,
        "workload": info.plan["workload"],
        "tool": plan.tool,
        "keep_alive": plan.keep_alive,
        "huge_pages": plan.huge_pages,
        "guest_cpus": fleet and spell_counts(fleet.guest_cpus),
        "pairing": experiment.pairing,
        "roles_swapped": False if experiment.pairing is Pairing.TWINS else None,
        "balancer_merged": experiment.merges_balancer(setting),
        "private_kernel": info.host.get("private_kernel"),
        "free_page_reporting": plan.free_page_reporting,
        "ram_limit": plan.ram_limit,
        "swap": plan.swap if plan.ram_limit else None,
        **{key: level for key, level in setting.levels.items() if key not in LISTED},
    }


def failed(conditions: Columns, problems: list[str], where: FailedIn) -> Row:
    """A row without figures."""
    first_lines = [scrub(problem.splitlines()[0]) for problem in problems]
    return Row.model_validate(conditions | {"valid": False, "problems": first_lines, "failed_in": where})


def _shortage(shortage: Shortage, cause: FailedBy | None) -> Columns:
    return {
        "fits": cause is None,
        "failed_by": cause,
        "charged_mib": round(shortage.charged_mib, 2),
        "memory_stall_percent": round(shortage.stall_percent, 2),
    }


def unfit(conditions: Columns, shortage: Shortage, cause: FailedBy) -> Row:
    """A result, though it has no speed: these guests did not serve in their RAM limit."""
    return Row.model_validate(conditions | _shortage(shortage, cause))


def judged(conditions: Columns, measurement: Measurement, setting: PlannedSetting, fleet: FleetFacts) -> Row:
    """The row of a measurement: its figures, and whether they may be believed."""
    own = measurement.own
    last = own.observations[-1]
    columns = conditions | _load(own) | _memory(last) | _merging(last) | _causes(own, len(fleet.guest_cpus))
    columns |= _validity(measurement, setting, conditions["smt"])
    columns["warnings"] = validity.warnings(own, setting.plan, fleet)
    columns["bottleneck"] = validity.bottleneck(own, fleet)
    if fleet.idle:
        columns |= {"idle_cpu_percent": fleet.idle.cpu_percent, "idle_disk_kib_per_s": fleet.idle.disk_kib_per_s}
    if last.lead_ins:
        columns["slices"] = len(own.loads)
    if measurement.twin:
        columns |= _against(measurement.twin)
    if charge := last.after.charge:
        stall_percent = min(100, _ratio(own.usage.memory_stall_s, own.usage.elapsed_s, 100) or 0)
        shortage = Shortage(charge.kills, stall_percent, charge.charged_mib)
        cause = fits.failed_by(shortage, setting.plan, booted=True, answered=validity.was_answered(own, setting))
        if cause and cause is not FailedBy.STALLED and columns["failed_in"] is not FailedIn.SHARED:
            return unfit(conditions, shortage, cause)
        columns |= _shortage(shortage, cause)
        columns |= {key: round(getattr(charge, key), 2) for key in ("swap_mib", "swap_limit_mib", "zswap_mib")}
        if not columns["valid"]:
            columns |= {"fits": None, "failed_by": None}
    return Row.model_validate(columns)


def _validity(measurement: Measurement, setting: PlannedSetting, planned_smt: str | None) -> Columns:
    ends = [seen.end for seen in measurement.own.observations]
    disturbances = [problem for end in ends for problem in validity.disturbances(end, setting.plan, planned_smt)]
    own_problems = validity.problems(measurement.own, setting)
    twin_problems = validity.problems(measurement.twin, setting) if measurement.twin else []
    failed_in = None
    if disturbances or (own_problems and twin_problems):
        failed_in = FailedIn.SHARED
    elif own_problems:
        failed_in = FailedIn.STATE
    elif twin_problems:
        failed_in = FailedIn.TWIN
    problems = [*dict.fromkeys(disturbances), *own_problems]
    problems += [f"in its twin, {problem}" for problem in twin_problems if problem not in own_problems]
    return {"valid": failed_in is None, "problems": list(map(scrub, problems)), "failed_in": failed_in}


def raw_output(data: StateData) -> tuple[str, str]:
    """The load tool's own output: of the measurement, and of the warm-up."""

    def joined(loads: list[LoadRun]) -> str:
        if len(loads) == 1:
            return loads[0].outcome.output
        return "".join(f"--- load {number}\n{load.outcome.output}" for number, load in enumerate(loads, 1))

    return joined(data.loads), joined([load for seen in data.observations for load in seen.warmup.loads])
