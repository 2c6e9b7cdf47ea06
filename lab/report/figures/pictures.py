"""The report's pictures."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.markers import MarkerStyle

from lab.analysis.findings import Finding
from lab.analysis.intervals import MARGIN, Estimate
from lab.analysis.table import Measure
from lab.plan.arms import Arm
from lab.report.figures import settings
from lab.report.figures.canvas import (
    COLUMN,
    MOST_ARMS,
    MOST_PANELS,
    Picture,
    View,
    count_axis,
    pen,
    picture,
    share_scale,
    short,
)
from lab.report.study import Study
from lab.report.text import tables
from lab.report.text.phrases import ARM_NAMES, mib
from lab.words import counted


def is_cut(study: Study) -> bool:
    too_many_levels = len(settings.levels_of(study)) > settings.MOST_LEVELS
    return len(study.analysis.findings) > MOST_PANELS or len(study.analysis.arms) > MOST_ARMS or too_many_levels


def _draw_means(axes: Axes, view: View, finding: Finding, field: str) -> None:
    for label, legend, style in view.series:
        means = {vms: finding.table.mean(field, label, [vms]) for vms in finding.table.counts(label)}
        if known := {vms: mean for vms, mean in means.items() if mean is not None}:
            axes.plot(list(known), list(known.values()), label=legend, **style)
    count_axis(axes, finding.table.all_counts)
    axes.set_ylim(0, axes.get_ylim()[1] * 1.08)


def draw_ratios(axes: Axes, ratios: Mapping[int, Estimate], label: str, style: dict[str, Any]) -> None:
    if not ratios:
        return
    axes.plot(list(ratios), [one.ratio for one in ratios.values()], label=label, **style)
    if spans := [(x, one.low, one.high) for x, one in ratios.items() if one.low and one.high]:
        places, lows, highs = zip(*spans, strict=True)
        axes.vlines(places, lows, highs, color=style["color"], alpha=0.55)
        # Several arms' bars stand on one count, so only their ends tell them apart.
        axes.plot(places * 2, lows + highs, color=style["color"], linestyle="", marker="_")


def _mark_parity(axes: Axes) -> None:
    if axes.has_data():
        axes.axhline(1, color="black", linewidth=1)
        axes.axhspan(1 - MARGIN, 1 + MARGIN, color="#999999", alpha=0.25, linewidth=0)


def throughput(view: View) -> Picture:
    with view.picture("throughput", "Throughput") as made:
        for axes, finding in zip(made.panels, view.findings, strict=False):
            top = 0.0
            for label, legend, style in view.series:
                counts = finding.table.counts(label)
                means = {vms: mean for vms in counts if (mean := tables.rate(finding, label, vms))}
                if not means:
                    continue
                axes.plot(list(means), [mean.ratio for mean in means.values()], label=legend, **style)
                if band := [(vms, m.low, m.high) for vms, m in means.items() if m.low and m.high]:
                    places, lows, highs = zip(*band, strict=True)
                    axes.fill_between(places, lows, highs, color=style["color"], alpha=0.1, linewidth=0)
                raw = finding.table.points(label, counts)
                rates = [point.rps or 0 for point in raw]
                dots = {"s": 0.06 * view.medium.points**2, "color": style["color"], "alpha": 0.45, "linewidths": 0}
                dots["marker"] = MarkerStyle("o", "full")
                dots["rasterized"] = len(raw) > 300 and view.medium is not COLUMN
                axes.scatter([point.vms for point in raw], rates, **dots)
                top = max(top, *rates)
            count_axis(axes, finding.table.all_counts)
            # A band from few repeats can be far taller than the data.
            axes.set(ylabel="requests per second", ylim=(0, min(max(axes.get_ylim()[1], 1.08 * top), 1.4 * top)))
        share_scale(made.panels)
    return made


def ratio(view: View) -> Picture:
    label, arms = view.study.analysis.baseline, view.study.analysis.arms
    baseline = ARM_NAMES[Arm.OFF] if label == arms.get(label) == Arm.OFF else short(label, 16)
    with view.picture("ratio", f"Throughput relative to {baseline}") as made:
        for axes, finding in zip(made.panels, view.findings, strict=False):
            for series in view.series:
                draw_ratios(axes, finding.ratios.get(series.label, {}), series.legend, series.pen)
            _mark_parity(axes)
            count_axis(axes, finding.table.all_counts)
            axes.set_ylabel(f"speed / {baseline}")
        share_scale(made.panels)
    return made


def _note_next_guest(axes: Axes, study: Study, finding: Finding) -> None:
    if (saving := study.savings.get(finding.setting)) and (cost := saving.next_guest):
        merged = sum(arm.treatment.shares for arm in study.analysis.arms.values())
        arm = "with KSM" if merged == 1 else short(saving.label, 12)
        text = f"One more VM: {mib(cost.after)} MiB {arm}, {mib(cost.before)} without"
        axes.text(
            0.98, 0.04, text + (" KSM" if merged > 1 else ""), ha="right", fontsize="small", transform=axes.transAxes
        )


def memory(view: View) -> Picture:
    study = view.study
    field, title = (
        (Measure.FLEET, "RAM in use, QEMU included")
        if study.has("pss_mib")
        else ("guest_ram_mib", "The guests' RAM, without QEMU's own")
        if study.has("guest_ram_mib")
        else ("saved_mib", "Merged pages" if study.has("saved_mib") else "RAM in use")
    )
    with view.picture("memory", title) as made:
        for axes, finding in zip(made.panels, view.findings, strict=False):
            _draw_means(axes, view, finding, field)
            _note_next_guest(axes, study, finding)
            axes.set_ylabel("MiB merged" if field == "saved_mib" else "RAM in use, MiB")
        share_scale(made.panels)
    return made


def _draw_merges(axes: Axes, finding: Finding, shown: Sequence[int]) -> None:
    for place, vms in enumerate(shown):
        points = (point for label in finding.table.cells for point in finding.table.points(label, [vms]))
        if curve := next((point.merge_curve for point in points if point.merge_curve), None):
            style: dict[str, Any] = pen(place) | {"marker": None}
            axes.plot(*zip(*curve, strict=True), label=counted(vms, "VM"), **style)
    axes.set(xlabel="seconds, ksmd flat out", ylabel="MiB merged")


def merging(view: View) -> Picture:
    counts = sorted({point.vms for point in view.study.valid if point.merge_curve})
    shown = sorted({counts[round(part * (len(counts) - 1) / 3)] for part in range(4)}) if counts else []
    with view.picture("merging", "Merging over time, with ksmd flat out", view.titles if shown else []) as made:
        for axes, finding in zip(made.panels, view.findings, strict=False):
            _draw_merges(axes, finding, shown)
        share_scale(made.panels)
    return made


def _fields(view: View, name: str, title: str, fields: Mapping[str, tuple[str, str]]) -> Picture:
    """A panel for each field that the run has; with several settings, for each setting's first field."""
    study, several = view.study, len(view.study.analysis.findings) > 1
    known = [field for field in fields if study.has(field)]
    panels = [(finding, field) for finding in view.findings for field in (known[:1] if several else known)]
    titles = [": ".join(filter(None, [fields[field][0], study.name_of(one.setting)])) for one, field in panels]
    with view.picture(name, title, titles) as made:
        for axes, (finding, field) in zip(made.panels, panels, strict=False):
            _draw_means(axes, view, finding, field)
            axes.set_ylabel(fields[field][1])
        if several:
            share_scale(made.panels)
    return made


def by_setting(view: View) -> list[Picture]:
    latencies = {"p99_ms": ("99th percentile", "ms"), "p90_ms": ("90th percentile", "ms"), "p50_ms": ("median", "ms")}
    costs = {
        "guest_cpu_ms_per_request": ("web guests' CPU", "ms per request"),
        "llc_misses_per_request": ("last-level cache misses", "per request"),
        "cow_ksm": ("merged pages split by a write", "per measurement"),
    }
    return [
        throughput(view),
        ratio(view),
        memory(view),
        merging(view),
        _fields(view, "latency", "How long a request takes", latencies),
        _fields(view, "causes", "What a request costs", costs),
    ]


def across_settings(view: View) -> list[Picture]:
    study, advice = view.study, view.study.advice
    return [
        *([settings.draw(view)] if study.level_effects else []),
        *([settings.saving(view)] if len(study.savings) > 1 else []),
        *([settings.trade(view, advice)] if advice and len(advice.rates) > 1 else []),
        *([settings.ramps(view, advice)] if advice and any(rate.ramp for rate in advice.rates) else []),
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
            draw_ratios(made.panels[0], ratios, label, pen(place + 1))
            counts |= ratios.keys()
        _mark_parity(made.panels[0])
        count_axis(made.panels[0], sorted(counts))
        made.panels[0].set_ylabel("ratio (above 1 is faster)")
    return made
