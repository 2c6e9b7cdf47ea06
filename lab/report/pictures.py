"""The report's pictures."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes

from lab.analysis.capacity import saving
from lab.analysis.findings import Finding
from lab.analysis.intervals import MARGIN, Estimate
from lab.plan.arms import Arm
from lab.report import tables
from lab.report.canvas import Picture, count_axis, pen, picture, short
from lab.report.study import Study

MOST_PANELS = 12
MOST_ARMS = 8


def _findings(study: Study) -> list[Finding]:
    return sorted(study.analysis.findings, key=lambda finding: finding is not study.analysis.headline)[:MOST_PANELS]


def _titles(study: Study) -> list[str]:
    return [study.name_of(finding.setting) for finding in _findings(study)]


def _pens(study: Study) -> Iterator[tuple[str, dict[str, Any], float]]:
    """Each label with its pen, and a small shift that keeps the arms from hiding each other."""
    arms = dict(list(study.analysis.arms.items())[:MOST_ARMS])
    plain = all(label == arm for label, arm in arms.items())
    for place, label in enumerate(arms):
        yield label, pen(list(Arm).index(Arm(label)) if plain else place), (place - (len(arms) - 1) / 2) * 0.08


def _all_counts(finding: Finding) -> list[int]:
    return sorted({vms for label in finding.table.cells for vms in finding.table.counts(label)})


def _draw_means(axes: Axes, study: Study, finding: Finding, field: str) -> None:
    for label, style, shift in _pens(study):
        means = {vms: finding.table.mean(field, label, [vms]) for vms in finding.table.counts(label)}
        if known := {vms + shift: mean for vms, mean in means.items() if mean is not None}:
            axes.plot(list(known), list(known.values()), label=short(label), **style)
    count_axis(axes, _all_counts(finding))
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
            count_axis(axes, _all_counts(finding))
            # A band from few repeats can be far taller than the data.
            axes.set(ylabel="requests per second", ylim=(0, min(max(axes.get_ylim()[1], 1.08 * top), 1.4 * top)))
    return made


def ratio(study: Study) -> Picture:
    baseline = short(study.analysis.baseline)
    with picture("ratio", f"Throughput relative to {baseline}", _titles(study), study.caveats) as made:
        for axes, finding in zip(made.panels, _findings(study), strict=False):
            for label, style, shift in _pens(study):
                draw_ratios(axes, finding.ratios.get(label, {}), label, style, 2 * shift)
            _mark_parity(axes)
            count_axis(axes, _all_counts(finding))
            axes.set_ylabel("ratio (above 1 is faster)")
    return made


def memory(study: Study) -> Picture:
    in_use = any(point.guest_ram_mib is not None for point in study.points)
    title = "RAM that the guests take up on the host" if in_use else "Memory saved"
    saved = saving(study.analysis)
    with picture("memory", title, _titles(study), study.caveats) as made:
        for axes, finding in zip(made.panels, _findings(study), strict=False):
            _draw_means(axes, study, finding, "guest_ram_mib" if in_use else "saved_mib")
            axes.set_ylabel("MiB after the load")
            floor = saved and finding.table.mean("guest_ram_mib", saved.label, [saved.vms])
            if saved and floor and finding is study.analysis.headline:
                ends: dict[str, Any] = {"xy": (saved.vms, floor), "xytext": (saved.vms, floor + saved.saved_mib)}
                axes.annotate("", **ends, arrowprops={"arrowstyle": "<->", "shrinkA": 6, "shrinkB": 6})
                middle = (saved.vms, floor + 0.4 * saved.saved_mib)
                axes.annotate(
                    f"{saved.saved_mib:,.0f} MiB saved", middle, (-8, 0), textcoords="offset points", ha="right"
                )
    return made


def merging(study: Study) -> Picture:
    curves = {point.vms: point.merge_curve for point in reversed(study.points) if point.valid and point.merge_curve}
    counts = sorted(curves)
    shown = sorted({counts[round(part * (len(counts) - 1) / 3)] for part in range(4)}) if counts else []
    with picture("merging", "Merging over time, with ksmd flat out", [""], study.caveats) as made:
        for place, vms in enumerate(shown):
            style: dict[str, Any] = pen(place) | {"marker": None}
            made.panels[0].plot(*zip(*curves[vms], strict=True), label=f"{vms} VM{'s' * (vms > 1)}", **style)
        made.panels[0].set(xlabel="seconds", ylabel="MiB saved")
    return made


def _fields(study: Study, name: str, title: str, fields: Mapping[str, tuple[str, str]]) -> Picture:
    """One panel for each field that the headline setting has."""
    finding = study.analysis.headline
    known = {
        field: words for field, words in fields.items() if any(getattr(p, field) is not None for p in study.points)
    }
    setting = study.name_of(finding.setting) if finding else ""
    titles = [", ".join(filter(None, [panel, setting])) for panel, _ in known.values()]
    with picture(name, title, titles, study.caveats) as made:
        for axes, (field, (_, unit)) in zip(made.panels, known.items(), strict=False):
            if finding:
                _draw_means(axes, study, finding, field)
                axes.set_ylabel(unit)
    return made


def of_run(study: Study) -> list[Picture]:
    latencies = {"p50_ms": ("median", "ms"), "p90_ms": ("90th percentile", "ms"), "p99_ms": ("99th percentile", "ms")}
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
            label = f"{short(name, 18)}: {analysis.label}/{analysis.baseline}"
            draw_ratios(made.panels[0], ratios, label, pen(place + 1), 0.1 * place)
            counts |= ratios.keys()
        _mark_parity(made.panels[0])
        count_axis(made.panels[0], sorted(counts))
        made.panels[0].set_ylabel("ratio (above 1 is faster)")
    return made
