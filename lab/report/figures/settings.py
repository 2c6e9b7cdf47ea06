"""The pictures that set a run's settings side by side: their effects, savings, and the trade between the rates."""

import textwrap
from collections.abc import Sequence
from itertools import chain
from typing import Any

from matplotlib.axes import Axes

from lab.analysis.intervals import DESCRIPTIVE, Kind
from lab.analysis.rates import Rate
from lab.analysis.table import Measure
from lab.plan.factors import FACTORS, KSM_KEYS
from lab.report.figures.canvas import Picture, pen, short
from lab.report.figures.curves import draw_line
from lab.report.figures.view import MOST_PANELS, View
from lab.report.study import Study
from lab.report.text.advice import name_of
from lab.report.text.phrases import joined, mib, state_name, vms
from lab.report.text.tables import rate_figures

_STRONG = "#0072B2"
_FAINT = "#c8c8c8"


def _label_rows(axes: Axes, labels: Sequence[str]) -> None:
    """Label the rows of a panel, from the top down."""
    axes.set_yticks(range(len(labels)), labels, fontsize="small")
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.grid(visible=False, axis="y")


def _name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Label each bar with up to three of its setting's levels, one below the other."""
    lines = []
    for name in names:
        levels = name.split(", ")[:3]
        lines.append("\n".join(textwrap.fill(short(level, 48), 24) for level in levels))
    _label_rows(axes, lines)


def _height(names: Sequence[str]) -> float:
    """How many rows of height the bars need, if each has as much room as the longest name takes."""
    most_lines = max(min(3, len(name.split(", "))) + (len(name) > 24) for name in names)
    return len(names) * (0.4 + 0.6 * most_lines)


def saving(view: View) -> Picture:
    """Draw a bar for each setting: the RAM in use with KSM, and what it saved."""
    study = view.study
    settings = list(study.savings)[:MOST_PANELS]
    savings = [study.savings[setting] for setting in settings]
    counts = {saving.vms for saving in savings}
    names = [study.name_of(setting) for setting in settings]
    unit = f"MiB with {vms(list(counts))}"
    if len(counts) > 1:
        names = [f"{name}, {vms([saving.vms])}" for name, saving in zip(names, savings, strict=True)]
        unit = "MiB"
    used = [saving.used.after for saving in savings]
    saved = [max(0, saving.mib) for saving in savings]
    texts = [f"{mib(saving.mib)} ({saving.share:.0%})" for saving in savings]
    with view.picture("saving", "RAM that KSM saves", [""], rows=_height(names) + 1) as picture:
        axes = picture.panels[0]
        places = range(len(savings))
        axes.barh(places, used, 0.6, color=_FAINT, label="in use with KSM")
        bars = axes.barh(places, saved, 0.6, left=used, color=_STRONG, label="saved")
        axes.bar_label(bars, texts, padding=3, fontsize="small")
        _name_rows(axes, names)
        axes.set_xlabel(unit)
        axes.set_xlim(0, 1.4 * max(1, *used, *(saving.used.before for saving in savings)))
    return picture


def _shown(study: Study) -> list[Rate]:
    """The scan speeds that fit in a picture, in their own order. The advised one is always among them."""
    kept = sorted(study.rates, key=lambda rate: rate is not study.rate)[:MOST_PANELS]
    return [rate for rate in study.rates if rate in kept]


def _with_setting(study: Study, title: str) -> str:
    """Add the setting under which the scan speeds were compared, if the run has others."""
    return joined(title, study.name_of(study.rates[0].finding.setting, but=KSM_KEYS), by=", with ")


def trade(view: View) -> Picture:
    """Draw what each scan speed costs and gives, with a panel for each figure."""
    rates = _shown(view.study)
    figures = [rate_figures(rate) for rate in rates]
    panels = {heading: [of_rate[heading] for of_rate in figures] for heading in figures[0]}
    names = [name_of(view.study, rate) for rate in rates]
    title = _with_setting(view.study, "What each scan speed costs and gives")
    with view.picture("trade", title, list(panels), rows=_height(names)) as picture:
        for axes, values in zip(picture.panels, panels.values(), strict=True):
            for place, (rate, (value, text)) in enumerate(zip(rates, values, strict=True)):
                is_chosen = rate is view.study.rate
                bar = axes.barh(
                    place, value, 0.6, color=_STRONG if is_chosen else _FAINT, label="chosen" if is_chosen else None
                )
                axes.bar_label(bar, [text], padding=3, fontsize="small")
            _name_rows(axes, names)
            # Each bar has its own figure, with its unit.
            axes.set_xticks([])
            sizes = [value for value, _ in values]
            axes.set_xlim(1.35 * min(0, *sizes), 1.35 * max(1, *sizes))
    return picture


def ramps(view: View) -> Picture:
    timed = [(rate, rate.ramp) for rate in _shown(view.study) if rate.ramp and rate.ramp.curve]
    with view.picture("ramp", _with_setting(view.study, "How fast the saving arrives"), [""]) as picture:
        axes = picture.panels[0]
        for place, (rate, ramp) in enumerate(timed, 1):
            name = short(name_of(view.study, rate) or vms([ramp.vms]), 48)
            draw_line(axes, dict(ramp.curve), name, pen(place) | {"marker": None})
        axes.set(xlabel="seconds since ksmd started", ylabel="guest RAM freed, MiB", xlim=(0, None))
    return picture


MOST_LEVELS = 12
_PANELS = {
    Measure.SPEED: "requests per second",
    Measure.GUEST_CPU: "VMs' CPU per request",
    Measure.P99: "p99 latency",
    Measure.FLEET: "RAM at the largest count",
    Measure.WEB: "web VMs' RAM at the largest count",
    Measure.NEXT_GUEST: "cost of one more VM",
}


def draw(view: View) -> Picture:
    """Draw what each level changes, with a panel for each measure and a row for each level."""
    study = view.study
    labels = list(view.pens)
    levels = list(study.level_effects)[:MOST_LEVELS]
    effects = chain.from_iterable(study.level_effects[level] for level in levels)
    shown = [effect for effect in effects if effect.leads and effect.comparison.label in labels]
    measures = [measure for measure in _PANELS if any(effect.measure is measure for effect in shown)]
    names = [
        f"{short(FACTORS[key].spell(level))}\nagainst {short(FACTORS[key].spell_level(first), 20)}"
        for key, level, first in levels
    ]
    titles = [_PANELS[measure] for measure in measures]
    rows = 1 + max(1.6, 0.4 * len(labels)) * len(levels)
    key = f"Bars: {DESCRIPTIVE} intervals." if any(effect.change.error for effect in shown) else ""
    with view.picture("effects", "What each level changes", titles, key=key, rows=rows) as picture:
        for axes, measure in zip(picture.panels, measures, strict=False):
            # A ratio is drawn as a change in percent.
            origin, scale = (1, 100) if measure.kind is Kind.RATIO else (0, 1)
            for effect in (effect for effect in shown if effect.measure is measure):
                label = effect.comparison.label
                change = effect.change
                # The states are spread out within their level's row, so that their marks do not overlap.
                offset = 0.7 * ((labels.index(label) + 0.5) / len(labels) - 0.5)
                row = levels.index(effect.comparison[:3]) + offset
                style: dict[str, Any] = {**view.pens[label], "linestyle": ""}
                axes.plot([(change.estimate - origin) * scale], [row], label=short(state_name(label)), **style)
                if change.low is not None and change.high is not None:
                    axes.hlines(row, (change.low - origin) * scale, (change.high - origin) * scale, style["color"])
            axes.axvline(0, color="black", linewidth=1)
            _label_rows(axes, names)
            axes.set_xlabel("change in %" if origin else "change in MiB")
    return picture
