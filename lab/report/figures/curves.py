"""Quantities against the number of VMs: one panel of each, and the picture that sets them side by side."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from lab.analysis.findings import Finding
from lab.analysis.intervals import MARGIN, MIN_REPEATS, Estimate
from lab.analysis.saving import used
from lab.analysis.table import Measure
from lab.errors import BadInput
from lab.report import means
from lab.report.figures.canvas import Medium, Picture, Words, count_axis, picture, share_scale, short
from lab.report.figures.view import View
from lab.report.study import Study, caveats_of, labelled
from lab.report.text import findings
from lab.report.text.phrases import arm_name, number
from lab.words import counted

log = logging.getLogger(__name__)
MOST_COLUMNS = 4


def _from_zero(axes: Axes, finding: Finding, label: str, top: float | None = None) -> None:
    count_axis(axes, finding.table.all_counts)
    axes.set(ylabel=label, ylim=(0, top or 1.08 * axes.get_ylim()[1]))
    axes.yaxis.set_major_formatter(lambda value, _: number(value))


def draw_throughput(axes: Axes, view: View, finding: Finding) -> None:
    top = 0.0
    for label, legend, style in view.series:
        rates = {one.vms: one.rps for one in means.of_arm(view.study, finding, label)}
        if not rates:
            continue
        axes.plot(list(rates), [rate.ratio for rate in rates.values()], label=legend, **style)
        top = max(top, *(rate.ratio for rate in rates.values()))
        band = [(vms, rate.low, rate.high) for vms, rate in rates.items() if rate.low and view.with_intervals]
        if band:
            places, lows, highs = zip(*band, strict=True)
            if len(band) == 1:
                places, lows, highs = (places[0] - 0.1, places[0] + 0.1), lows * 2, highs * 2
            axes.fill_between(places, lows, highs, color=style["color"], alpha=0.16, linewidth=0)
    # A band from few repeats can be far taller than the data.
    _from_zero(axes, finding, "requests a second", min(max(axes.get_ylim()[1], 1.15 * top), 1.6 * top))


def draw_means(axes: Axes, view: View, finding: Finding, field: str, unit: str) -> None:
    for label, legend, style in view.series:
        found = {vms: finding.table.mean(field, label, [vms]) for vms in finding.table.counts(label)}
        if known := {vms: mean for vms, mean in found.items() if mean is not None}:
            axes.plot(list(known), list(known.values()), label=legend, **style)
    _from_zero(axes, finding, unit)


def draw_memory(axes: Axes, view: View, finding: Finding) -> None:
    field = view.study.ram_field
    if view.study.has(field):
        draw_means(axes, view, finding, field, "RAM in use, MiB" if field is Measure.FLEET else "guests' RAM, MiB")
    else:
        draw_means(axes, view, finding, "saved_mib", "MiB merged")


def saved_mib(study: Study, finding: Finding, label: str) -> dict[int, float]:
    falls = {vms: used(finding.table, label, study.analysis.unmerged or "", vms) for vms in finding.table.counts(label)}
    return {vms: -fall.estimate for vms, fall in falls.items() if fall}


def draw_saving(axes: Axes, view: View, finding: Finding) -> None:
    for label, legend, style in view.series:
        if view.study.analysis.arms[label].treatment.shares and (saved := saved_mib(view.study, finding, label)):
            axes.plot(list(saved), list(saved.values()), label=legend, **style)
    count_axis(axes, finding.table.all_counts)
    axes.set(ylabel="RAM saved, MiB", ylim=(min(0, axes.get_ylim()[0]), None))


def draw_changes(axes: Axes, ratios: Mapping[int, Estimate], legend: str, style: dict[str, Any]) -> None:
    """Without intervals a line would look like a finding, so such changes are loose, hollow marks."""
    spans = [(vms, one.low - 1, one.high - 1) for vms, one in ratios.items() if one.low and one.high]
    if spans:
        places, lows, highs = zip(*spans, strict=True)
        axes.vlines(places, lows, highs, color=style["color"], alpha=0.55)
    else:
        style = style | {"linestyle": "", "fillstyle": "none"}
        legend += ": too few repeats to tell"
    if ratios:
        axes.plot(list(ratios), [one.ratio - 1 for one in ratios.values()], label=legend, **style)


def mark_no_change(axes: Axes, counts: Sequence[int]) -> None:
    if axes.has_data():
        axes.axhline(0, color="black", linewidth=1)
        axes.axhspan(-MARGIN, MARGIN, color="#999999", alpha=0.25, linewidth=0)
        reach = max(0.1, *map(abs, axes.get_ylim()))
        axes.set_ylim(-min(reach, 1), reach)
    count_axis(axes, counts)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def draw_ratio(axes: Axes, view: View, finding: Finding) -> None:
    for label, legend, style in view.series:
        draw_changes(axes, finding.ratios.get(label, {}), legend, style)
    mark_no_change(axes, finding.table.all_counts)
    axes.set_ylabel(f"speed against {short(arm_name(finding.baseline), 16)}")


class Quantity(NamedTuple):
    title: str
    draw: Callable[[Axes, View, Finding], None]
    # What its marks mean, once a run has intervals.
    key: str = ""


QUANTITIES = {
    "throughput": Quantity(
        "Throughput", draw_throughput, "Bands: 95% intervals, which include the host's drift between repeats."
    ),
    "memory": Quantity("Memory", draw_memory),
    "ratio": Quantity("Change in speed", draw_ratio, f"Bars: 95% intervals. Grey stripe: within {MARGIN:.0%}."),
    "saving": Quantity("Memory saved", draw_saving),
    "latency": Quantity("Latency", partial(draw_means, field=Measure.P99, unit="99th percentile, ms")),
    "cpu": Quantity("The VMs' CPU", partial(draw_means, field=Measure.GUEST_CPU, unit="CPU, ms a request")),
}


def key_for(views: Sequence[View], names: Sequence[str]) -> str:
    repeats = sorted({len({point.repeat for point in view.study.valid}) for view in views})
    most = counted(repeats[-1], "repeat")
    said = [f"Means of {most if len(repeats) == 1 else f'{repeats[0]} to {most}'}."]
    if repeats[-1] >= MIN_REPEATS and all(view.with_intervals for view in views):
        said += [QUANTITIES[name].key for name in names]
    return " ".join(filter(None, said))


def alone(view: View, name: str) -> Picture:
    """One quantity, with a panel for each setting."""
    quantity = QUANTITIES[name]
    with view.picture(name, quantity.title, key=key_for([view], [name])) as made:
        for axes, finding in zip(made.panels, view.findings, strict=False):
            quantity.draw(axes, view, finding)
        share_scale(made.panels)
    return made


def _columns(studies: Sequence[Study], medium: Medium, labels: Collection[str] | None) -> list[tuple[str, View]]:
    """Each run's leading setting, and its others as far as there is room."""
    if len(studies) > MOST_COLUMNS:
        raise BadInput(f"{len(studies)} runs are more than the {MOST_COLUMNS} that fit side by side", "give fewer")
    found = []
    for study, name, _ in labelled(studies):
        shown = View.of(study).findings[: MOST_COLUMNS // len(studies)]
        if len(shown) < len(study.analysis.findings):
            log.warning("%s has more settings than fit side by side; the pictures of `report` have more", name)
        for finding in (one for one in study.analysis.findings if any(one is other for other in shown)):
            heading = ", ".join(filter(None, [name if len(studies) > 1 else "", study.name_of(finding.setting)]))
            found.append((short(heading, 60), View(study, [finding], medium, labels)))
    return found


def side_by_side(
    studies: Sequence[Study],
    medium: Medium,
    names: Sequence[str] = (),
    *,
    title: str | None = None,
    labels: Collection[str] | None = None,
) -> Picture:
    """Quantities beside each other; or, for several runs or settings, a column for each."""
    has_memory = any(study.has(study.ram_field) or study.has("saved_mib") for study in studies)
    names = names or (["throughput", "memory"] if has_memory else ["throughput"])
    columns = _columns(studies, medium, labels)
    views = [view for _, view in columns]
    said = [findings.title(view.study, view.findings[0]) for view in views]
    if len(views) == 1:
        (heading, speed), titles = said[0], [QUANTITIES[name].title for name in names]
        # A finding about an arm that is not drawn would mislead.
        if labels is not None and not {views[0].findings[0].label, views[0].findings[0].baseline} <= set(labels):
            heading, speed = "Against the number of VMs", ""
        across = 1 if medium.high_inches is None else len(names) if len(names) < 4 else (len(names) + 1) // 2
    else:
        heading, speed = findings.common_title([(view.study, view.findings[0]) for view in views]), ""
        across = len(views) if medium.high_inches else 1
        medium = replace(medium, points=min(medium.points, 14 - across))
        verdicts = [f"{name}\n{findings.speed(view.findings[0])}" for name, view in columns]
        later = [""] * len(views) if across > 1 else [name for name, _ in columns]
        titles = verdicts + later * (len(names) - 1)
    if title is not None:
        heading, speed = title, ""
    words = Words(heading, speed, key_for(views, names) if views else "", caveats_of(studies))
    with picture("curve", words, titles, medium, columns=max(1, across)) as made:
        for place, name in enumerate(names):
            panels = made.panels[place * len(views) : (place + 1) * len(views)]
            for axes, view in zip(panels, views, strict=True):
                QUANTITIES[name].draw(axes, view, view.findings[0])
            share_scale(panels)
        for axes in made.panels[:-across] if across > 1 else ():
            axes.set_xlabel("")
        for axes in made.panels if across > 2 else ():
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return made
