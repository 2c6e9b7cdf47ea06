"""Quantities against the number of VMs: one panel of each, and the picture that sets them side by side."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from lab.analysis.findings import Finding
from lab.analysis.intervals import DESCRIPTIVE, MARGIN, MIN_REPEATS, Interval
from lab.analysis.saving import Saving
from lab.analysis.table import Measure
from lab.errors import BadInput
from lab.report import means
from lab.report.figures.canvas import Medium, Picture, Words, count_axis, picture, share_scale, short
from lab.report.figures.view import View
from lab.report.study import Study, caveats_of, labelled
from lab.report.text import findings
from lab.report.text.phrases import joined, number, state_name
from lab.words import counted, listed

log = logging.getLogger(__name__)
MOST_COLUMNS = 4


def draw_line(axes: Axes, values: Mapping[Any, float], legend: str, style: Mapping[str, Any]) -> None:
    if values:
        axes.plot(list(values), list(values.values()), label=legend, **style)


def from_zero(axes: Axes, counts: Sequence[int], label: str, top: float | None = None) -> None:
    """Label the axes, and start the vertical one at zero."""
    count_axis(axes, counts)
    axes.set(ylabel=label, ylim=(0, top or 1.08 * axes.get_ylim()[1]))
    axes.yaxis.set_major_formatter(lambda value, _: number(value))


def draw_throughput(axes: Axes, view: View, finding: Finding) -> None:
    top = 0.0
    for label, legend, style in view.series:
        rates = {mean.vms: mean.rps for mean in means.of_state(view.study, finding, label)}
        speeds = {vms: rate.estimate for vms, rate in rates.items()}
        draw_line(axes, speeds, legend, style)
        top = max([top, *speeds.values()])
        band = [(vms, rate.low, rate.high) for vms, rate in rates.items() if rate.low and view.with_intervals]
        if band:
            places, lows, highs = zip(*band, strict=True)
            if len(band) == 1:
                # A band at a single count would have no width.
                places = (places[0] - 0.1, places[0] + 0.1)
                lows *= 2
                highs *= 2
            axes.fill_between(places, lows, highs, color=style["color"], alpha=0.16, linewidth=0)
    # The axis is cut off, because a band from few repeats can be far taller than the data.
    limit = min(max(axes.get_ylim()[1], 1.15 * top), 1.6 * top)
    from_zero(axes, finding.table.all_counts, "requests a second", limit)


def draw_means(axes: Axes, view: View, finding: Finding, field: str, unit: str) -> None:
    for label, legend, style in view.series:
        by_count = {vms: finding.table.mean(field, label, [vms]) for vms in finding.table.counts(label)}
        draw_line(axes, {vms: mean for vms, mean in by_count.items() if mean is not None}, legend, style)
    from_zero(axes, finding.table.all_counts, unit)


def draw_memory(axes: Axes, view: View, finding: Finding) -> None:
    field = view.study.ram_field
    if view.study.has(field):
        draw_means(axes, view, finding, field, "RAM in use, MiB" if field is Measure.FLEET else "guests' RAM, MiB")
    else:
        draw_means(axes, view, finding, "saved_mib", "MiB merged")


def mark_saving(axes: Axes, counts: Sequence[int]) -> None:
    count_axis(axes, counts)
    axes.set(ylabel="RAM saved, MiB", ylim=(min(0, axes.get_ylim()[0]), None))


def draw_saving(axes: Axes, view: View, finding: Finding) -> None:
    for label, legend, style in view.series:
        if view.study.analysis.states[label].treatment.shares:
            draw_line(axes, view.study.saved_mib(finding, label), legend, style)
    mark_saving(axes, finding.table.all_counts)


def draw_changes(axes: Axes, ratios: Mapping[int, Interval], legend: str, style: dict[str, Any]) -> None:
    """Draw changes in speed. Without intervals they are loose, hollow marks, as a line would look like a finding."""
    spans = [(vms, ratio.low - 1, ratio.high - 1) for vms, ratio in ratios.items() if ratio.low and ratio.high]
    if spans:
        places, lows, highs = zip(*spans, strict=True)
        axes.vlines(places, lows, highs, color=style["color"], alpha=0.55)
    else:
        style = style | {"linestyle": "", "fillstyle": "none"}
        legend += ": too few repeats to tell"
    draw_line(axes, {vms: ratio.estimate - 1 for vms, ratio in ratios.items()}, legend, style)


def mark_no_change(axes: Axes, counts: Sequence[int]) -> None:
    """Draw the line of no change, and the stripe within which speeds count as the same."""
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
    axes.set_ylabel(f"speed against {short(state_name(finding.baseline), 16)}")


class Quantity(NamedTuple):
    title: str
    draw: Callable[..., None]
    # The key says what its marks mean, once a run has intervals.
    key: str = ""


QUANTITIES = {
    "throughput": Quantity(
        "Throughput",
        draw_throughput,
        f"Bands: {DESCRIPTIVE} intervals, which include the host's drift between repeats.",
    ),
    "memory": Quantity("Memory", draw_memory),
    "ratio": Quantity(
        "Change in speed", draw_ratio, f"Bars: {DESCRIPTIVE} intervals. Grey stripe: within {MARGIN:.0%}."
    ),
    "saving": Quantity("Memory saved", draw_saving),
    "latency": Quantity("Latency", partial(draw_means, field=Measure.P99, unit="99th percentile, ms")),
    "cpu": Quantity("The VMs' CPU", partial(draw_means, field=Measure.GUEST_CPU, unit="CPU, ms a request")),
}


def _means_of(studies: Sequence[Study]) -> str:
    """Say how many repeats the means are of."""
    repeats = sorted({study.repeats for study in studies})
    most = counted(repeats[-1], "repeat")
    if len(repeats) == 1:
        return f"Means of {most}."
    return f"Means of {repeats[0]} to {most}."


def _marks(view: View, names: Sequence[str]) -> str:
    """Say what the bands and bars of these quantities mean, if the run has any."""
    has_intervals = view.with_intervals and view.study.repeats >= MIN_REPEATS
    return joined(*(QUANTITIES[name].key for name in names)) if has_intervals else ""


def key_for(view: View, name: str) -> str:
    return joined(_means_of([view.study]), _marks(view, [name]))


def each_setting(view: View, name: str, title: str, draw: Callable[[Axes, View, Finding], None], key: str) -> Picture:
    with view.picture(name, title, key=key) as drawn:
        for axes, finding in zip(drawn.panels, view.findings, strict=False):
            draw(axes, view, finding)
        share_scale(drawn.panels)
    return drawn


def alone(view: View, name: str) -> Picture:
    """One quantity, with a panel for each setting."""
    return each_setting(view, name, QUANTITIES[name].title, QUANTITIES[name].draw, key_for(view, name))


class Column(NamedTuple):
    """One run or setting in a picture that sets them side by side."""

    setting: str
    # If this column is alone, these are the picture's heading and the line below it.
    title: tuple[str, str]
    # If there are several columns, this stands above each.
    verdict: str
    # Each quantity has a function that draws it.
    draw: Mapping[str, Callable[[Axes], None]]
    # The key says what the marks mean.
    key: str
    saving: Saving | None = None


def _column(view: View, finding: Finding, names: Sequence[str]) -> Column:
    study = view.study
    title = findings.title(study, finding)
    # A finding about a state that is not drawn would mislead.
    if view.labels is not None and not {finding.label, finding.baseline} <= set(view.labels):
        title = "Against the number of VMs", ""
    return Column(
        study.name_of(finding.setting),
        title,
        findings.speed(finding),
        {name: partial(QUANTITIES[name].draw, view=view, finding=finding) for name in names},
        _marks(view, names),
        study.savings.get(finding.setting),
    )


def columns_of(view: View, names: Sequence[str]) -> list[Column]:
    """A column for each setting of the view, in the order of the plan."""
    all_findings = view.study.analysis.findings
    if len(view.findings) < len(all_findings):
        log.warning(
            "%s has more settings than fit side by side; the pictures of `report` have more", view.study.run.name
        )
    return [_column(view, finding, names) for finding in all_findings if finding in view.findings]


def _common_title(columns: Sequence[Column]) -> str:
    shares = [f"{column.saving.share:.0%}" for column in columns if column.saving]
    if not shares or len(shares) < len(columns):
        return "KSM against no KSM"
    return f"KSM saved {listed(shares) if len(set(shares)) > 1 else shares[0]} of the RAM"


def side_by_side(
    studies: Sequence[Study],
    medium: Medium,
    names: Sequence[str] = ("throughput", "memory"),
    *,
    title: str | None = None,
    labels: Collection[str] | None = None,
    columns_of: Callable[[View, Sequence[str]], list[Column]] = columns_of,
) -> Picture:
    """Quantities beside each other; or, for several runs or settings, a column for each, as far as there is room."""
    if len(studies) > MOST_COLUMNS:
        raise BadInput(f"{len(studies)} runs are more than the {MOST_COLUMNS} that fit side by side", "give fewer")
    columns = []
    headings = []
    for study, run_name, _ in labelled(studies):
        view = View(study, study.lead_first[: MOST_COLUMNS // len(studies)], medium, labels)
        for column in columns_of(view, names):
            columns.append(column)
            heading = joined(run_name if len(studies) > 1 else "", column.setting, by=", ")
            headings.append(short(heading, 60))
    if len(columns) == 1:
        words = columns[0].title
        titles = [QUANTITIES[name].title for name in names]
        across = len(names) if len(names) < 4 else (len(names) + 1) // 2
    else:
        words = _common_title(columns), ""
        titles = [f"{heading}\n{column.verdict}" for heading, column in zip(headings, columns, strict=True)]
        # On a slide the lower panels stand under their column's heading. In a single column each repeats it.
        lower_titles = [""] * len(columns) if medium.high_inches else headings
        titles += lower_titles * (len(names) - 1)
        across = len(columns)
    if not (across and medium.high_inches):
        across = 1
    if len(columns) > 1:
        medium = replace(medium, points=min(medium.points, 14 - across))
    if title is not None:
        words = title, ""
    key = joined(_means_of(studies), *dict.fromkeys(column.key for column in columns))
    with picture("curve", Words(*words, key, caveats_of(studies)), titles, medium, columns=across) as drawn:
        for place, name in enumerate(names):
            panels = drawn.panels[place * len(columns) : (place + 1) * len(columns)]
            for axes, column in zip(panels, columns, strict=True):
                column.draw[name](axes)
            share_scale(panels)
        if across > 1:
            for axes in drawn.panels[:-across]:
                axes.set_xlabel("")
        if across > 2:
            for axes in drawn.panels:
                axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return drawn
