"""The report's tables, as text that the page and the terminal both show."""

from collections.abc import Iterable

from lab.analysis.effects import Effect
from lab.analysis.findings import Finding
from lab.analysis.intervals import DESCRIPTIVE
from lab.analysis.rates import Rate, holds
from lab.analysis.table import Measure
from lab.plan.factors import FACTORS
from lab.plan.values import Pairing, spell_counts
from lab.report import means
from lab.report.study import Study
from lab.report.text.advice import name_of
from lab.report.text.phrases import (
    MEASURE_TITLES,
    TextTable,
    averaged_over,
    change,
    joined,
    mib,
    number,
    state_name,
    tabled,
    vms,
)
from lab.words import duration

MOST_EXCLUDED_ROWS = 200
_CHANGE = f"change ({DESCRIPTIVE} interval)"
CAUSES = {
    "guest_cpu_ms_per_request": "Web VMs' CPU per request (ms)",
    "balancer_cpu_ms_per_request": "Balancer's CPU per request (ms)",
    "guest_halt_poll_ms_per_request": "Web VMs' halt polling, left out of their CPU (ms a request)",
    "balancer_halt_poll_ms_per_request": "Balancer's halt polling, left out of its CPU (ms a request)",
    "load_cpu_ms_per_request": "Load generator's CPU per request (ms)",
    "relay_cpu_ms_per_request": "Relay's CPU per request (ms)",
    "ksmd_cpu_percent": "ksmd's CPU (% of one)",
    "context_switches_per_request": "Context switches per request",
    "cow_ksm": "Merged pages split by a write",
    "saved_before_mib": "Merged before the load, Rss - Pss (MiB)",
    "saved_mib": "Merged after the load, Rss - Pss (MiB)",
    "zero_mib": "Of that, pages of zeros (MiB)",
    "guest_ram_mib": "Guest RAM in use, Pss (MiB)",
    "qemu_mib": "QEMU's own memory, Pss (MiB)",
    "huge_mib": "Guest RAM in huge pages (MiB)",
    "swapped_pages": "Pages swapped",
    "charged_mib": "RAM charged to the limit (MiB)",
    "memory_stall_percent": "Time spent waiting for memory (%)",
    "swap_mib": "In swap or zswap (MiB)",
    "zswap_mib": "RAM that zswap takes (MiB)",
    "warmup_spent_seconds": "Warm-up (s)",
    "warmup_rps": "Speed in the warm-up (req/s)",
    "warmup_errors": "Errors in the warm-up",
    "longest_gap_seconds": "Longest pause in a measurement (s)",
    "steal_percent": "CPU stolen by an outer hypervisor (%)",
    "cpu_mhz": "CPU frequency (MHz)",
    "throttle_events": "Thermal throttling events",
    "page_faults_per_request": "Page faults per request",
    "cycles_per_request": "Cycles per request",
    "instructions_per_request": "Instructions per request",
    "llc_misses_per_request": "Last-level cache misses per request",
    "dtlb_misses_per_request": "Data TLB misses per request",
    "itlb_misses_per_request": "Instruction TLB misses per request",
}


def _columns(study: Study, finding: Finding, label: str) -> dict[str, dict[int, str]]:
    """One state's figures, by heading and then by count."""
    table = finding.table
    state_means = means.of_state(study, finding, label)
    return {
        "repeats": {mean.vms: str(mean.rps.repeats) for mean in state_means},
        "req/s": {mean.vms: number(mean.rps.estimate) for mean in state_means},
        _CHANGE: {mean.vms: change(mean.ratio, in_a_table=True) for mean in state_means if mean.ratio},
        "RAM, MiB": {mean.vms: mib(mean.ram_mib.estimate) for mean in state_means if mean.ram_mib},
        "saved, MiB": {mean.vms: mib(mean.saved_mib) for mean in state_means if mean.saved_mib is not None},
        "a VM, MiB": {
            mean.vms: mib(size) for mean in state_means if (size := table.mean("per_guest_mib", label, [mean.vms]))
        },
    }


def curve(study: Study, finding: Finding) -> TextTable:
    """A table with a row for each count. Of many states it has only the two that the verdict is about."""
    by_state = {
        label: _columns(study, finding, label)
        for label in study.analysis.states
        if label in (finding.baseline, finding.label)
    }
    has_intervals = any(ratio.low for ratio in finding.ratios.get(finding.label, {}).values())
    shown = {
        "VMs": {count: str(count) for count in finding.table.all_counts},
        **{f"{state_name(label)}, req/s": columns["req/s"] for label, columns in by_state.items()},
        **{_CHANGE if has_intervals else "change": columns[_CHANGE] for columns in by_state.values()},
        **{f"{state_name(label)}, MiB": columns["RAM, MiB"] for label, columns in by_state.items()},
    }
    return tabled(study.name_of(finding.setting), shown, ())


def curve_key(study: Study) -> str:
    whose = "all QEMU processes, with the balancer" if study.ram_field is Measure.FLEET else "the guests alone"
    return f"Speeds are geometric means over the repeats. MiB is the RAM of {whose}. {own_turns(study)}".rstrip()


def own_turns(study: Study) -> str:
    """Say why a table's speeds and its change may seem to disagree, where they can."""
    if study.pairing is Pairing.TWINS and len(study.analysis.states) > 2:
        return "Each state took its own turns with the baseline, so a change need not be the quotient of the speeds."
    return ""


def results(study: Study, finding: Finding) -> TextTable:
    """A row for each count and state."""
    by_state = {label: _columns(study, finding, label) for label in study.analysis.states}
    rows = []
    for count in finding.table.all_counts:
        for label, columns in by_state.items():
            if count in columns["req/s"]:
                rows.append([str(count), state_name(label), *(column.get(count, "-") for column in columns.values())])
    headings = next(iter(by_state.values()))
    return TextTable(study.name_of(finding.setting), ["VMs", "state", *headings], rows, (1, 4))


def results_key(study: Study) -> str:
    return (
        f"{curve_key(study)} A change is against {state_name(study.analysis.baseline)}. A VM is one web VM's mean"
        " share, QEMU included."
    )


def rate_figures(rate: Rate) -> dict[str, tuple[float, str]]:
    """What a scan speed costs and gives, by heading: each figure as a length to draw, and in words."""
    cpu = rate.ksmd_cpu_percent
    wait = 0.0, "not measured"
    if rate.too_slow:
        wait = rate.watched_seconds, f"not in {duration(rate.watched_seconds)}"
    elif rate.ramp and (seconds := rate.ramp.seconds_to_90_percent) is not None:
        wait = seconds, duration(seconds)
    return {
        "ksmd under load, % of one CPU": (cpu or 0, "not known" if cpu is None else f"{cpu:.1f}"),
        "time to 90% of the saving": wait,
        "saved after the load, MiB": (rate.mib, mib(rate.mib) if rate.saving else "not known"),
    }


def rates(study: Study) -> list[TextTable]:
    """A table of the scan speeds, if the advice had several to choose from."""
    if len(study.rates) < 2:
        return []
    rows = []
    for rate in study.rates:
        if not holds(rate, study.rates):
            held = "no"
        elif rate.ramp:
            held = "yes"
        else:
            held = "not timed"
        if rate is study.rate:
            held += ", chosen"
        rows.append([name_of(study, rate), *(text for _, text in rate_figures(rate).values()), held])
    return [
        TextTable(
            "KSM's settings compared, at the largest count", ["", *rate_figures(study.rates[0]), "holds"], rows, (0, 4)
        )
    ]


def _effects(title: str, effects: Iterable[Effect]) -> TextTable:
    order = list(MEASURE_TITLES)
    rows = [
        [
            MEASURE_TITLES[effect.measure],
            state_name(effect.comparison.label),
            spell_counts(effect.counts),
            number(effect.change.before),
            number(effect.change.after),
            change(effect.change, in_a_table=True),
        ]
        for effect in sorted(effects, key=lambda effect: order.index(effect.measure))
        if effect.leads
    ]
    return TextTable(title, ["", "state", "VMs", "from", "to", _CHANGE], rows, (0, 1))


def state_effects(study: Study, finding: Finding) -> TextTable:
    title = joined(f"against {state_name(finding.baseline)}", study.name_of(finding.setting), by=", ")
    return _effects(title, study.state_effects[finding.setting])


def level_effects(study: Study) -> list[TextTable]:
    tables = []
    for (key, level, first), effects in study.level_effects.items():
        factor = FACTORS[key]
        title = f"{factor.spell(level)} against {factor.spell_level(first)}{averaged_over(effects)}"
        tables.append(_effects(title, effects))
    return tables


def causes(study: Study, finding: Finding) -> TextTable:
    """A table of the counters that may explain a change in speed, with a column for each state."""
    labels = list(study.analysis.states)
    table = finding.table
    counts = finding.counts or table.all_counts
    rows = [
        [title, *(number(table.mean(field, label, counts), "-") for label in labels)]
        for field, title in CAUSES.items()
        if any(table.values(field, label, counts) for label in labels)
    ]
    title = joined(study.name_of(finding.setting), f"means at {vms(counts)}", by=", ")
    return TextTable(title, ["", *map(state_name, labels)], rows)


def excluded(study: Study) -> TextTable:
    """A table of the measurements that were not valid, and why."""
    invalid = [row for row in study.rows if not row.valid]
    rows = [
        [
            str(row.repeat),
            str(row.vms),
            joined(state_name(row.label), study.name_of(study.run.info.setting_of(row)), by=", "),
            str(row.attempt or "-"),
            "; ".join(row.problems),
        ]
        for row in invalid[:MOST_EXCLUDED_ROWS]
    ]
    title = f"the first {len(rows)} of {len(invalid)}; ksmlab export has them all" if len(rows) < len(invalid) else ""
    return TextTable(title, ["repeat", "VMs", "state", "attempt", "why"], rows, (2, 4))
