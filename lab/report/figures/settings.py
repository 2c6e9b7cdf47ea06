"""The pictures that set a run's settings side by side: their effects, savings, and the trade between the rates."""

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from lab.analysis.intervals import Kind
from lab.analysis.rates import Rate
from lab.analysis.table import Measure
from lab.plan.factors import FACTORS
from lab.report.figures.canvas import Picture, pen, short
from lab.report.figures.curves import draw_line
from lab.report.figures.view import MOST_PANELS, View
from lab.report.study import Study
from lab.report.text.advice import name_of
from lab.report.text.phrases import mib, vms
from lab.report.text.tables import rate_figures

_STRONG, _FAINT = "#0072B2", "#c8c8c8"


def _rows(axes: Axes, names: Sequence[str]) -> None:
    lines = ["\n".join(textwrap.fill(short(part, 48), 24) for part in name.split(", ")[:3]) for name in names]
    axes.set_yticks(range(len(names)), lines, fontsize="small")
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(visible=False, axis="y")


def _height(names: Sequence[str]) -> float:
    return len(names) * (0.4 + 0.6 * max(min(3, len(name.split(", "))) + (len(name) > 24) for name in names))


def saving(view: View) -> Picture:
    study = view.study
    shown = list(study.savings.items())[:MOST_PANELS]
    counts, savings = {one.vms for _, one in shown}, [one for _, one in shown]
    names = [study.name_of(setting) + (f", {vms([one.vms])}" if len(counts) > 1 else "") for setting, one in shown]
    with view.picture("saving", "RAM that KSM saves", [""], rows=_height(names) + 1) as made:
        axes, places = made.panels[0], range(len(shown))
        kept = [min(one.used.before, one.used.after) for one in savings]
        axes.barh(places, [one.used.after for one in savings], 0.6, color=_FAINT, label="in use with KSM")
        bars = axes.barh(places, [max(0, one.mib) for one in savings], 0.6, left=kept, color=_STRONG, label="saved")
        axes.bar_label(bars, [f"{mib(one.mib)} ({one.share:.0%})" for one in savings], padding=3, fontsize="small")
        _rows(axes, names)
        axes.set_xlabel("MiB" + (f" with {vms(list(counts))}" if len(counts) == 1 else ""))
        axes.set_xlim(0, 1.4 * max(1, *(max(one.used.before, one.used.after) for one in savings)))
    return made


def _shown(study: Study) -> list[Rate]:
    kept = sorted(study.rates, key=lambda rate: rate is not study.rate)[:MOST_PANELS]
    return [rate for rate in study.rates if rate in kept]


def trade(view: View) -> Picture:
    rates = _shown(view.study)
    figures = [rate_figures(rate) for rate in rates]
    panels = {heading: [own[heading] for own in figures] for heading in figures[0]}
    names = [name_of(view.study, rate) for rate in rates]
    with view.picture("trade", "What each scan speed costs and gives", list(panels), rows=_height(names)) as made:
        for axes, values in zip(made.panels, panels.values(), strict=True):
            for place, (rate, (value, text)) in enumerate(zip(rates, values, strict=True)):
                best = rate is view.study.rate
                bar = axes.barh(place, value, 0.6, color=_STRONG if best else _FAINT, label="chosen" if best else None)
                axes.bar_label(bar, [text], padding=3, fontsize="small")
            _rows(axes, names)
            sizes = [value for value, _ in values]
            axes.set_xlim(1.35 * min(0, *sizes), 1.35 * max(1, *sizes))
    return made


def ramps(view: View) -> Picture:
    timed = [(rate, rate.ramp) for rate in _shown(view.study) if rate.ramp and rate.ramp.curve]
    with view.picture("ramp", "How fast the saving arrives", [""]) as made:
        axes = made.panels[0]
        for place, (rate, ramp) in enumerate(timed, 1):
            name = short(name_of(view.study, rate) or vms([ramp.vms]), 48)
            draw_line(axes, dict(ramp.curve), name, pen(place) | {"marker": None})
        axes.set(xlabel="seconds since ksmd started", ylabel="guest RAM freed, MiB", xlim=(0, None))
    return made


MOST_LEVELS = 12
_PANELS = {
    Measure.SPEED: "requests per second",
    Measure.GUEST_CPU: "guests' CPU per request",
    Measure.P99: "p99 latency",
    Measure.FLEET: "RAM at the largest count",
    Measure.WEB: "web VMs' RAM at the largest count",
    Measure.NEXT_GUEST: "cost of one more guest",
}


def draw(view: View) -> Picture:
    study, labels = view.study, [series.label for series in view.series]
    levels = list(study.level_effects)[:MOST_LEVELS]
    shown = [e for level in levels for e in study.level_effects[level] if e.leads and e.comparison.label in labels]
    measures = [measure for measure in _PANELS if any(effect.measure is measure for effect in shown)]
    names = [
        f"{short(FACTORS[key].spell(level))}\nagainst {short(FACTORS[key].spell_level(first), 20)}"
        for key, level, first in levels
    ]
    titles, rows = (
        [_PANELS[measure] for measure in measures],
        1 + max(1.6, 0.4 * len(labels)) * len(levels),
    )
    with view.picture("effects", "What each level changes", titles, rows=rows) as made:
        pens = {series.label: series for series in view.series}
        for axes, measure in zip(made.panels, measures, strict=False):
            # A ratio is drawn as a change in percent.
            origin, scale = (1, 100) if measure.kind is Kind.RATIO else (0, 1)
            for effect in (effect for effect in shown if effect.measure is measure):
                label, change = effect.comparison.label, effect.change
                row = levels.index(effect.comparison[:3]) + 0.7 * ((labels.index(label) + 0.5) / len(labels) - 0.5)
                style: dict[str, Any] = {**pens[label].pen, "linestyle": ""}
                axes.plot([(change.estimate - origin) * scale], [row], label=pens[label].legend, **style)
                if change.low is not None and change.high is not None:
                    axes.hlines(row, (change.low - origin) * scale, (change.high - origin) * scale, style["color"])
            axes.axvline(0, color="black", linewidth=1)
            axes.set_yticks(range(len(levels)), names, fontsize="small")
            axes.set(ylim=(len(levels) - 0.5, -0.5), xlabel="change in %" if origin else "change in MiB")
            axes.grid(visible=False, axis="y")
    return made
