"""The report's pictures."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes

from lab.analysis.findings import Finding
from lab.analysis.intervals import MARGIN, Estimate
from lab.analysis.measures import Measure
from lab.plan.arms import Arm
from lab.report import forest, tables
from lab.report.canvas import Picture, count_axis, pen, picture, share_scale, short
from lab.report.study import Study

MOST_PANELS = 12
MOST_ARMS = 8
ARM_SPACING = 0.08


def is_cut(study: Study) -> bool:
    too_many_levels = len(forest.levels_of(study)) > forest.MOST_LEVELS
    return len(study.analysis.findings) > MOST_PANELS or len(study.analysis.arms) > MOST_ARMS or too_many_levels


def _findings(study: Study) -> list[Finding]:
    return sorted(study.analysis.findings, key=lambda finding: finding is not study.analysis.headline)[:MOST_PANELS]


def _titles(study: Study) -> list[str]:
    return [study.name_of(finding.setting) for finding in _findings(study)]


def _pens(study: Study) -> Iterator[tuple[str, dict[str, Any], float]]:
    """Each label with its pen, and a small shift that keeps the arms from hiding each other."""
    arms = dict(list(study.analysis.arms.items())[:MOST_ARMS])
    plain = all(label == arm for label, arm in arms.items())
    for place, label in enumerate(arms):
        yield label, pen(list(Arm).index(Arm(label)) if plain else place), (place - (len(arms) - 1) / 2) * ARM_SPACING


def _draw_means(axes: Axes, study: Study, finding: Finding, field: str) -> None:
    for label, style, shift in _pens(study):
        means = {vms: finding.table.mean(field, label, [vms]) for vms in finding.table.counts(label)}
        if known := {vms + shift: mean for vms, mean in means.items() if mean is not None}:
            axes.plot(list(known), list(known.values()), label=short(label), **style)
    count_axis(axes, finding.table.all_counts)
    axes.set_ylim(0, axes.get_ylim()[1] * 1.05)


def draw_ratios(
    axes: Axes, ratios: Mapping[int, Estimate], label: str, style: dict[str, Any], shift: float = 0
) -> None:
    if not ratios:
        return
    axes.plot([x + shift for x in ratios], [one.ratio for one in ratios.values()], label=short(label, 34), **style)
    spans = [(x + shift, one.low, one.high) for x, one in ratios.items() if one.low and one.high]
    if spans:
        places, lows, highs = zip(*spans, strict=True)
        axes.vlines(places, lows, highs, color=style["color"], alpha=0.55, linewidth=2)


def _mark_parity(axes: Axes) -> None:
    if axes.has_data():
        axes.axhline(1, color="black", linewidth=1)
        axes.axhspan(1 - MARGIN, 1 + MARGIN, color="#999999", alpha=0.25, linewidth=0)


def throughput(study: Study) -> Picture:
    with picture("throughput", "Throughput", _titles(study), study.caveats) as made:
        for axes, finding in zip(made.panels, _findings(study), strict=False):
            top = 0.0
            for label, style, shift in _pens(study):
                counts = finding.table.counts(label)
                means = {vms: mean for vms in counts if (mean := tables.rate(finding, label, vms))}
                if not means:
                    continue
                axes.plot(
                    [vms + shift for vms in means], [m.ratio for m in means.values()], label=short(label), **style
                )
                if band := [(vms + shift, m.low, m.high) for vms, m in means.items() if m.low and m.high]:
                    places, lows, highs = zip(*band, strict=True)
                    axes.fill_between(places, lows, highs, color=style["color"], alpha=0.1, linewidth=0)
                raw = finding.table.points(label, counts)
                rates = [point.rps or 0 for point in raw]
                dots = {"s": 11, "color": style["color"], "alpha": 0.45, "linewidths": 0, "rasterized": len(raw) > 300}
                axes.scatter([point.vms + shift for point in raw], rates, **dots)
                top = max(top, *rates)
            count_axis(axes, finding.table.all_counts)
            # A band from few repeats can be far taller than the data.
            axes.set(ylabel="requests per second", ylim=(0, min(max(axes.get_ylim()[1], 1.08 * top), 1.4 * top)))
        share_scale(made.panels)
    return made


def ratio(study: Study) -> Picture:
    baseline = short(study.analysis.baseline)
    with picture("ratio", f"Throughput relative to {baseline}", _titles(study), study.caveats) as made:
        for axes, finding in zip(made.panels, _findings(study), strict=False):
            for label, style, shift in _pens(study):
                draw_ratios(axes, finding.ratios.get(label, {}), label, style, 2 * shift - ARM_SPACING)
            _mark_parity(axes)
            count_axis(axes, finding.table.all_counts)
            axes.set_ylabel("ratio (above 1 is faster)")
        share_scale(made.panels)
    return made


def _has(study: Study, field: str) -> bool:
    return any(getattr(point, field) is not None for point in study.valid)


def _note_next_guest(axes: Axes, study: Study, finding: Finding) -> None:
    if effect := study.leading(finding, finding.label).get(Measure.NEXT_GUEST):
        costs = ((finding.baseline, effect.change.before), (finding.label, effect.change.after))
        text = "One more guest: " + ", ".join(f"{mib:,.0f} MiB {short(label, 12)}" for label, mib in costs)
        axes.text(0.98, 0.04, text, ha="right", transform=axes.transAxes)


def memory(study: Study) -> Picture:
    field, title = (
        (Measure.FLEET, "Memory that the fleet uses, QEMU included")
        if _has(study, "pss_mib")
        else ("guest_ram_mib", "RAM that the guests take up on the host")
        if _has(study, "guest_ram_mib")
        else ("saved_mib", "Memory saved")
    )
    with picture("memory", title, _titles(study), study.caveats) as made:
        for axes, finding in zip(made.panels, _findings(study), strict=False):
            _draw_means(axes, study, finding, field)
            _note_next_guest(axes, study, finding)
            axes.set_ylabel("MiB after the load")
        share_scale(made.panels)
    return made


def _draw_merges(axes: Axes, finding: Finding, shown: Sequence[int]) -> None:
    for place, vms in enumerate(shown):
        points = (point for label in finding.table.cells for point in finding.table.points(label, [vms]))
        if curve := next((point.merge_curve for point in points if point.merge_curve), None):
            style: dict[str, Any] = pen(place) | {"marker": None}
            axes.plot(*zip(*curve, strict=True), label=f"{vms} VM{'s' * (vms > 1)}", **style)
    axes.set(xlabel="seconds", ylabel="MiB saved")


def merging(study: Study) -> Picture:
    counts = sorted({point.vms for point in study.valid if point.merge_curve})
    shown = sorted({counts[round(part * (len(counts) - 1) / 3)] for part in range(4)}) if counts else []
    titles = _titles(study) if shown else []
    with picture("merging", "Merging over time, with ksmd flat out", titles, study.caveats) as made:
        for axes, finding in zip(made.panels, _findings(study), strict=False):
            _draw_merges(axes, finding, shown)
        share_scale(made.panels)
    return made


def _fields(study: Study, name: str, title: str, fields: Mapping[str, tuple[str, str]]) -> Picture:
    """A panel for each field that the run has; with several settings, for each setting's first field."""
    findings, known = _findings(study), [field for field in fields if _has(study, field)]
    panels = [(finding, field) for finding in findings for field in (known[:1] if len(findings) > 1 else known)]
    titles = [": ".join(filter(None, [fields[field][0], study.name_of(one.setting)])) for one, field in panels]
    with picture(name, title, titles, study.caveats) as made:
        for axes, (finding, field) in zip(made.panels, panels, strict=False):
            _draw_means(axes, study, finding, field)
            axes.set_ylabel(fields[field][1])
        if len(findings) > 1:
            share_scale(made.panels)
    return made


def of_run(study: Study) -> list[Picture]:
    latencies = {"p99_ms": ("99th percentile", "ms"), "p90_ms": ("90th percentile", "ms"), "p50_ms": ("median", "ms")}
    costs = {
        "guest_cpu_ms_per_request": ("web guests' CPU", "ms per request"),
        "llc_misses_per_request": ("last-level cache misses", "per request"),
        "cow_ksm": ("merged pages split by a write", "per measurement"),
    }
    return [
        throughput(study),
        ratio(study),
        memory(study),
        merging(study),
        _fields(study, "latency", "How long a request takes", latencies),
        _fields(study, "causes", "What a request costs", costs),
        *([forest.draw(study, {label: style for label, style, _ in _pens(study)})] if study.level_effects else []),
    ]


def comparison(studies: Sequence[Study], names: Sequence[str]) -> Picture:
    caveats = [
        f"{short(name)}: {caveat}" for study, name in zip(studies, names, strict=True) for caveat in study.caveats
    ]
    with picture("comparison", "Each run's own ratio", [""], caveats) as made:
        counts: set[int] = set()
        for place, (study, name) in enumerate(zip(studies, names, strict=True)):
            analysis = study.analysis
            ratios = analysis.headline.ratios.get(analysis.label, {}) if analysis.headline else {}
            label = f"{short(name, 18)}: {short(f'{analysis.label}/{analysis.baseline}', 14)}"
            draw_ratios(made.panels[0], ratios, label, pen(place + 1), 0.1 * place)
            counts |= ratios.keys()
        _mark_parity(made.panels[0])
        count_axis(made.panels[0], sorted(counts))
        made.panels[0].set_ylabel("ratio (above 1 is faster)")
    return made
