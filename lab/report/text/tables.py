"""The report's tables, as text cells that the page and the terminal both show."""

import itertools
from collections.abc import Iterable

from lab.analysis.effects import Effect
from lab.analysis.findings import Finding
from lab.analysis.intervals import Estimate
from lab.analysis.rates import holds
from lab.analysis.saving import used
from lab.analysis.setting import Setting
from lab.analysis.table import Measure
from lab.plan.factors import FACTORS
from lab.plan.values import Pairing, spell_counts
from lab.report import means
from lab.report.study import Study
from lab.report.text import density
from lab.report.text.advice import name_of
from lab.report.text.phrases import MEASURE_TITLES, TextTable, arm_name, averaged_over, change_cell, mib, number, vms

MOST_EXCLUDED_ROWS = 200
CAUSES = {
    "guest_cpu_ms_per_request": "Web guests' CPU per request (ms)",
    "balancer_cpu_ms_per_request": "Balancer's CPU per request (ms)",
    "guest_halt_poll_ms_per_request": "Web guests' halt polling per request (ms)",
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


def _rate(rps: float) -> str:
    return f"{rps:,.0f}" if rps >= 10 else number(rps)


def _change(found: Estimate | None) -> str:
    if found is None:
        return "-"
    size = f"{found.ratio - 1:+.1%}"
    return (
        size if found.low is None or found.high is None else f"{size} ({found.low - 1:+.1%} to {found.high - 1:+.1%})"
    )


def curve(study: Study, finding: Finding) -> TextTable:
    """A row for each count. Of many arms it has only the two that the verdict is about."""
    arms = study.analysis.arms
    labels = [label for label in arms if label in (finding.baseline, finding.label)]
    found = {label: {one.vms: one for one in means.of_arm(study, finding, label)} for label in labels}
    columns: dict[str, dict[int, str]] = {"VMs": {count: str(count) for count in finding.table.all_counts}}
    for label, own in found.items():
        columns[f"{arm_name(label)}, req/s"] = {count: _rate(one.rps.ratio) for count, one in own.items()}
    ratios = finding.ratios.get(finding.label, {})
    heading = "change (95% interval)" if any(one.low for one in ratios.values()) else "change"
    columns[heading] = {count: _change(one) for count, one in ratios.items()}
    for label, own in found.items():
        columns[f"{arm_name(label)}, MiB"] = {
            count: mib(one.ram_mib.value) for count, one in own.items() if one.ram_mib
        }
    shown = {heading: cells for heading, cells in columns.items() if cells}
    rows = [[cells.get(count, "-") for cells in shown.values()] for count in finding.table.all_counts]
    return TextTable(study.name_of(finding.setting), list(shown), rows, ())


def short(study: Study) -> tuple[TextTable, str] | None:
    """The one table that goes with the short answer, and its key."""
    if study.climbs:
        return density.ranking(study), density.ranking_key(study)
    return (curve(study, study.lead), curve_key(study)) if study.lead else None


def curve_key(study: Study) -> str:
    whose = "all QEMU processes, with the balancer" if study.ram_field is Measure.FLEET else "the guests alone"
    return f"Speeds are geometric means over the repeats. MiB is the RAM of {whose}. {own_turns(study)}".rstrip()


def own_turns(study: Study) -> str:
    """Why a table's speeds and its change may seem to disagree. Empty where they cannot."""
    if study.pairing is Pairing.TWINS and len(study.analysis.arms) > 2:
        return "Each state took its own turns with the baseline, so a change need not be the quotient of the speeds."
    return ""


def results(study: Study, finding: Finding) -> TextTable:
    analysis, table, rows = study.analysis, finding.table, []
    for label, arm in analysis.arms.items():
        for one in means.of_arm(study, finding, label):
            saved = (
                used(table, label, analysis.unmerged, one.vms) if arm.treatment.shares and analysis.unmerged else None
            )
            memory = (
                one.ram_mib.value if one.ram_mib else None,
                -saved.estimate if saved else None,
                table.mean("per_guest_mib", label, [one.vms]),
            )
            sizes = ["-" if amount is None else mib(amount) for amount in memory]
            rows.append(
                [str(one.vms), arm_name(label), str(one.rps.repeats), _rate(one.rps.ratio), _change(one.ratio), *sizes]
            )
    header = ["VMs", "state", "repeats", "req/s", "change (95% interval)", "RAM, MiB", "saved, MiB", "a VM, MiB"]
    return TextTable(study.name_of(finding.setting), header, sorted(rows, key=lambda row: int(row[0])), (1, 4))


def for_pasting(study: Study) -> tuple[list[TextTable], str]:
    """A table of every arm for each setting, and their key."""
    if study.climbs:
        return [density.ranking(study)], density.ranking_key(study)
    table, key = (curve, curve_key) if len(study.analysis.arms) <= 2 else (results, results_key)
    return [table(study, finding) for finding in study.analysis.findings], key(study)


def results_key(study: Study) -> str:
    return (
        f"{curve_key(study)} A change is against {arm_name(study.analysis.baseline)}. A VM is one web VM's mean share,"
        " QEMU included."
    )


def rates(study: Study) -> list[TextTable]:
    """Empty unless the advice had several to choose from."""
    advice, rows = study.advice, []
    if advice is None or len(advice.rates) < 2:
        return []
    for one in advice.rates:
        wait = one.ramp and number(one.ramp.seconds_to_90_percent, f"not in {number(one.watched_seconds)}")
        held = ("no" if not holds(one, advice.rates) else "yes" if one.ramp else "not timed") + (
            ", chosen" if one is advice.rate else ""
        )
        saved = mib(one.mib) if one.saving else "-"
        cpu = "-" if one.ksmd_cpu_percent is None else f"{one.ksmd_cpu_percent:.1f}"
        rows.append([name_of(study, one), cpu, wait or "-", saved, held])
    header = ["", "ksmd CPU %", "s to 90%", "MiB saved", "holds"]
    return [TextTable("KSM's settings compared", header, rows, (0, 4))]


def _effects(title: str, effects: Iterable[Effect]) -> TextTable:
    order = list(MEASURE_TITLES)
    rows = [
        [
            MEASURE_TITLES[effect.measure],
            arm_name(effect.comparison.label),
            spell_counts(effect.counts),
            number(effect.change.before),
            number(effect.change.after),
            change_cell(effect.change),
        ]
        for effect in sorted(effects, key=lambda effect: order.index(effect.measure))
        if effect.leads
    ]
    return TextTable(title, ["", "state", "VMs", "from", "to", "change [95%]"], rows, (0, 1))


def arm_effects(study: Study, finding: Finding) -> TextTable:
    title = ", ".join(filter(None, [f"against {arm_name(finding.baseline)}", study.name_of(finding.setting)]))
    return _effects(title, study.arm_effects[finding.setting])


def level_effects(study: Study) -> list[TextTable]:
    found = []
    for (key, level, first), group in itertools.groupby(study.level_effects, lambda effect: effect.comparison[:3]):
        effects, factor = list(group), FACTORS[key]
        title = f"{factor.spell(level)} against {factor.spell_level(first)}{averaged_over(effects)}"
        found.append(_effects(title, effects))
    return found


def causes(study: Study, finding: Finding) -> TextTable:
    labels, table = list(study.analysis.arms), finding.table
    counts = finding.counts or table.all_counts
    rows = [
        [title, *(number(table.mean(field, label, counts), "-") for label in labels)]
        for field, title in CAUSES.items()
        if any(table.values(field, label, counts) for label in labels)
    ]
    title = ", ".join(filter(None, [study.name_of(finding.setting), f"means at {vms(counts)}"]))
    return TextTable(title, ["", *map(arm_name, labels)], rows)


def excluded(study: Study) -> TextTable:
    points = [point for point in study.points if not point.valid]
    rows = [
        [
            str(point.repeat),
            str(point.vms),
            ", ".join(filter(None, [arm_name(point.label), study.name_of(Setting.of(point))])),
            str(point.attempt or "-"),
            "; ".join(point.problems),
        ]
        for point in points[:MOST_EXCLUDED_ROWS]
    ]
    title = f"the first {len(rows)} of {len(points)}; `ksmlab export` has them all" if len(rows) < len(points) else ""
    return TextTable(title, ["repeat", "VMs", "state", "attempt", "why"], rows, (2, 4))
