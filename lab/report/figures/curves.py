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
from lab.report.figures.view import View, at_common_counts, conditions_of, leading
from lab.report.study import Study, caveats_of, labelled
from lab.report.text import findings
from lab.report.text.phrases import joined, number, span, state_name, vms
from lab.words import listed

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


def draw_throughput(axes: Axes, view: View, panel: Finding) -> None:
    for finding, label, legend, style in view.lines(panel):
        rates = {mean.vms: mean.rps for mean in means.of_state(view.study, finding, label)}
        draw_line(axes, {vms: rate.estimate for vms, rate in rates.items()}, legend, style)
        band = [(vms, rate.low, rate.high) for vms, rate in rates.items() if rate.low and view.with_intervals]
        if band:
            places, lows, highs = zip(*band, strict=True)
            if len(band) == 1:
                # A band at a single count would have no width.
                places = (places[0] - 0.1, places[0] + 0.1)
                lows *= 2
                highs *= 2
            axes.fill_between(places, lows, highs, color=style["color"], alpha=0.16, linewidth=0)
    from_zero(axes, panel.table.all_counts, "requests a second")


def draw_means(axes: Axes, view: View, panel: Finding, field: str, unit: str) -> None:
    for finding, label, legend, style in view.lines(panel):
        by_count = {vms: finding.table.mean(field, label, [vms]) for vms in finding.table.counts(label)}
        draw_line(axes, {vms: mean for vms, mean in by_count.items() if mean is not None}, legend, style)
    from_zero(axes, panel.table.all_counts, unit)


def draw_memory(axes: Axes, view: View, panel: Finding) -> None:
    field = view.study.ram_field
    if view.study.has(field):
        draw_means(axes, view, panel, field, "RAM in use, MiB" if field is Measure.FLEET else "guests' RAM, MiB")
    else:
        draw_means(axes, view, panel, "saved_mib", "MiB merged")


def draw_saving(axes: Axes, view: View, panel: Finding) -> None:
    for finding, label, legend, style in view.lines(panel):
        if view.study.analysis.states[label].treatment.shares:
            draw_line(axes, view.study.saved_mib(finding, label), legend, style)
    count_axis(axes, panel.table.all_counts)
    axes.set(ylabel="RAM saved, MiB", ylim=(min(0, axes.get_ylim()[0]), None))


def _draw_changes(axes: Axes, ratios: Mapping[int, Interval], legend: str, style: dict[str, Any]) -> None:
    """Draw changes in speed. Without intervals they are loose, hollow marks, as a line would look like a finding."""
    spans = [(vms, ratio.low - 1, ratio.high - 1) for vms, ratio in ratios.items() if ratio.low and ratio.high]
    if spans:
        places, lows, highs = zip(*spans, strict=True)
        axes.vlines(places, lows, highs, color=style["color"], alpha=0.55)
    else:
        style = style | {"linestyle": "", "fillstyle": "none"}
        legend += ": too few repeats to tell"
    draw_line(axes, {vms: ratio.estimate - 1 for vms, ratio in ratios.items()}, legend, style)


def draw_ratio(axes: Axes, view: View, panel: Finding) -> None:
    """Draw the changes in speed, the line of no change, and the stripe within which speeds count as the same."""
    for finding, label, legend, style in view.lines(panel):
        _draw_changes(axes, finding.ratios.get(label, {}), legend, style)
    if axes.has_data():
        axes.axhline(0, color="black", linewidth=1)
        axes.axhspan(-MARGIN, MARGIN, color="#999999", alpha=0.25, linewidth=0)
        reach = max(0.1, *map(abs, axes.get_ylim()))
        axes.set_ylim(-min(reach, 1), reach)
    count_axis(axes, panel.table.all_counts)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_ylabel(f"speed against {short(state_name(panel.baseline), 16)}")


class Quantity(NamedTuple):
    title: str
    draw: Callable[..., None]
    # The key says what its marks mean, once a run has intervals.
    key: str = ""


# A title gives the finding on speed, or on memory, only above a picture of one of these.
_OF_SPEED = {"throughput", "ratio"}
_OF_MEMORY = {"memory", "saving"}
QUANTITIES = {
    "throughput": Quantity(
        "Throughput",
        draw_throughput,
        f"Bands: {DESCRIPTIVE} intervals, which include the host's drift.",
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
    if repeats == [1]:
        return "Measured once."
    return f"Means of {span(repeats[0], repeats[-1])} repeats."


def _marks(view: View, names: Sequence[str]) -> str:
    """Say what the bands and bars of these quantities mean, if the run has any."""
    has_intervals = view.with_intervals and view.study.repeats >= MIN_REPEATS
    return joined(*(QUANTITIES[name].key for name in names)) if has_intervals else ""


def each_setting(view: View, name: str, title: str, draw: Callable[[Axes, View, Finding], None], key: str) -> Picture:
    with view.picture(name, title, key=key) as drawn:
        for axes, finding in zip(drawn.panels, view.findings, strict=False):
            draw(axes, view, finding)
        share_scale(drawn.panels)
    return drawn


def alone(view: View, name: str) -> Picture:
    """One quantity, with a panel for each setting."""
    key = joined(_means_of([view.study]), _marks(view, [name]))
    return each_setting(view, name, QUANTITIES[name].title, QUANTITIES[name].draw, key)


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
    # The counts and the confidence of the speed that the title or the verdict gives.
    scope: str = ""


def _topic(names: Sequence[str]) -> str:
    """A title that says what is drawn, and states no finding."""
    first, *others = (QUANTITIES[name].title for name in names)
    return f"{listed([first, *(title[0].lower() + title[1:] for title in others)])} against the number of VMs"


def _column(view: View, panel: Finding, names: Sequence[str]) -> Column:
    study = view.study
    # A finding about a state or a quantity that is not drawn would mislead.
    about = set(names)
    if view.labels is not None and not {panel.label, panel.baseline} <= set(view.labels):
        about = set()
    saving = study.savings.get(panel.setting) if about & _OF_MEMORY else None
    shows_speed = about & _OF_SPEED
    verdicts = []
    for finding in view.in_panel_of(panel):
        level = f"KSM's effect with hyperthreading {finding.setting['smt']}:" if view.joins_smt else ""
        if shows_speed:
            verdicts.append(joined(level, findings.speed(finding)))
        elif saving:
            verdicts.append(joined(level, findings.title(study, finding)[0]))
    verdict = "\n".join(verdicts)
    heading, below = findings.title(study, panel)
    title = heading if saving else _topic(names), below if shows_speed else ""
    if view.joins_smt:
        title = "KSM with hyperthreading on and off", verdict
    scope = ""
    if shows_speed and panel.effect and panel.effect.low:
        scope = f"{vms(panel.counts)}, {panel.confidence} intervals"
    draw = {name: partial(QUANTITIES[name].draw, view=view, panel=panel) for name in names}
    return Column(view.name_of(panel), title, verdict, draw, _marks(view, names), saving, scope)


def columns_of(view: View, names: Sequence[str]) -> list[Column]:
    """A column for each setting of the view, in the order of the plan."""
    all_findings = view.study.analysis.findings
    if sum(len(view.in_panel_of(finding)) for finding in view.findings) < len(all_findings):
        log.warning(
            "%s has more settings than fit side by side; the pictures of `report` have more", view.study.run.name
        )
    return [_column(view, finding, names) for finding in all_findings if finding in view.findings]


def _common_title(columns: Sequence[Column], names: Sequence[str]) -> str:
    """Give the columns' savings, if each has one and all are at one count."""
    savings = [column.saving for column in columns if column.saving]
    counts = {saving.vms for saving in savings}
    if len(savings) < len(columns) or len(counts) > 1:
        return _topic(names)
    shares = [f"{saving.share:z.0%}" for saving in savings]
    saved = listed(shares) if len(set(shares)) > 1 else shares[0]
    return f"With {vms([*counts])}, KSM saved {saved} of the RAM"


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
    studies = at_common_counts(studies)
    columns = []
    headings = []
    for study, run_name, _ in labelled(studies):
        view = leading(study, MOST_COLUMNS // len(studies), medium, labels)
        for column in columns_of(view, names):
            columns.append(column)
            heading = joined(run_name if len(studies) > 1 else "", column.setting, by=", ")
            headings.append(short(heading, 60))
    if len(columns) == 1:
        words = columns[0].title
        titles = [QUANTITIES[name].title for name in names]
        across = len(names) if len(names) < 4 else (len(names) + 1) // 2
    else:
        words = _common_title(columns, names), ""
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
    if scopes := joined(*dict.fromkeys(column.scope for column in columns), by="; "):
        key += f" Stated speeds: {scopes}."
    around = Words(*words, key, caveats_of(studies), conditions_of(studies))
    with picture("curve", around, titles, medium, columns=across) as drawn:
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
