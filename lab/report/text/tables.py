"""The report's tables, as text cells that the page and the terminal both show."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from lab.analysis.effects import Effect
from lab.analysis.findings import Finding
from lab.analysis.intervals import Estimate, estimate
from lab.analysis.rates import holds
from lab.analysis.saving import used
from lab.analysis.setting import Setting
from lab.analysis.table import Measure
from lab.plan.factors import FACTORS
from lab.plan.values import Pairing, spell_counts
from lab.report.study import Study
from lab.report.text.advice import name_of
from lab.report.text.phrases import MEASURE_TITLES, averaged_over, change_cell, mib, number, vms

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
# Shown only by a run that has them.
_OCCASIONAL_CAUSES = ("relay_cpu_ms_per_request", "guest_halt_poll_ms_per_request")


class TextTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    # The others hold numbers.
    text_columns: tuple[int, ...] = (0,)


def _ratio(found: Estimate | None) -> str:
    if found is None:
        return "-"
    return f"{found.ratio:.3f}" + ("" if found.low is None else f" [{found.low:.3f}, {found.high:.3f}]")


def rate(finding: Finding, label: str, count: int) -> Estimate | None:
    """The geometric mean of the repeats' requests per second, with its interval."""
    return estimate(list(finding.table.series(Measure.SPEED, label, count).values()))


def ram_field(study: Study) -> str:
    """Imported rows may have the guests' RAM without their QEMUs'."""
    return "guest_ram_mib" if study.has("guest_ram_mib") and not study.has("pss_mib") else Measure.FLEET


def results(study: Study, finding: Finding) -> TextTable:
    analysis, table, ram, rows = study.analysis, finding.table, ram_field(study), []
    for count, (label, arm) in itertools.product(table.all_counts, analysis.arms.items()):
        if mean := rate(finding, label, count):
            ratio = _ratio(finding.ratios.get(label, {}).get(count))
            saved = used(table, label, analysis.unmerged, count) if arm.treatment.shares and analysis.unmerged else None
            memory = (
                table.mean(ram, label, [count]),
                -saved.estimate if saved else None,
                table.mean("per_guest_mib", label, [count]),
            )
            sizes = ["-" if amount is None else mib(amount) for amount in memory]
            rows.append([str(count), label, str(mean.repeats), number(mean.ratio), ratio, *sizes])
    header = ["VMs", "arm", "n", "req/s", f"ratio to {analysis.baseline} [95%]", "RAM", "saved", "a VM"]
    return TextTable(study.name_of(finding.setting), header, rows, (1, 4))


def results_key(study: Study) -> str:
    with_qemu = ram_field(study) is Measure.FLEET
    whole = "all QEMU processes, the balancer's too, and KSM's bookkeeping" if with_qemu else "the guests' alone"
    twins = " A ratio is to the baseline's slices that the arm met, so it need not be the quotient of the rates shown."
    return (
        f"n is the number of repeats. In MiB: RAM is {whole};"
        " saved is its fall from the unmerged arm; and a VM is one web guest's mean share, QEMU included."
    ) + (twins if study.pairing is Pairing.TWINS else "")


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
            effect.comparison.label,
            spell_counts(effect.counts),
            number(effect.change.before),
            number(effect.change.after),
            change_cell(effect.change),
        ]
        for effect in sorted(effects, key=lambda effect: order.index(effect.measure))
        if effect.leads
    ]
    return TextTable(title, ["", "arm", "VMs", "from", "to", "change [95%]"], rows, (0, 1))


def arm_effects(study: Study, finding: Finding) -> TextTable:
    title = ", ".join(filter(None, [f"each arm against {finding.baseline}", study.name_of(finding.setting)]))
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
        [title, *(number(table.mean(field, label, counts)) for label in labels)]
        for field, title in CAUSES.items()
        if field not in _OCCASIONAL_CAUSES or any(table.values(field, label, counts) for label in labels)
    ]
    title = ", ".join(filter(None, [study.name_of(finding.setting), f"means at {vms(counts)}"]))
    return TextTable(title, ["", *labels], rows)


def excluded(study: Study) -> TextTable:
    points = [point for point in study.points if not point.valid]
    rows = [
        [
            str(point.repeat),
            str(point.vms),
            ", ".join(filter(None, [point.label, study.name_of(Setting.of(point))])),
            str(point.attempt or "-"),
            "; ".join(point.problems),
        ]
        for point in points[:MOST_EXCLUDED_ROWS]
    ]
    title = f"the first {len(rows)} of {len(points)}; `ksmlab export` has them all" if len(rows) < len(points) else ""
    return TextTable(title, ["repeat", "VMs", "arm", "attempt", "why"], rows, (2, 4))
