"""The picture of the levels' effects: one interval for each level and arm."""

from typing import Any

from lab.analysis.measures import Kind, Measure
from lab.plan.factors import FACTORS
from lab.report.canvas import Picture, short
from lab.report.study import Study
from lab.report.view import View

MOST_LEVELS = 12
_PANELS = {
    Measure.SPEED: "requests per second",
    Measure.GUEST_CPU: "guests' CPU per request",
    Measure.P99: "p99 latency",
    Measure.FLEET: "RAM at the largest count",
    Measure.NEXT_GUEST: "cost of one more guest",
}


def levels_of(study: Study) -> list[tuple[Any, ...]]:
    return list(dict.fromkeys(effect.comparison[:3] for effect in study.level_effects))


def draw(view: View) -> Picture:
    study, pens = view.study, {series.label: series for series in view.series}
    levels, labels = levels_of(study)[:MOST_LEVELS], list(pens)
    shown = [e for e in study.level_effects if e.leads and e.comparison[:3] in levels and e.comparison.label in pens]
    measures = [measure for measure in _PANELS if any(effect.measure is measure for effect in shown)]
    names = [
        f"{short(FACTORS[key].spell(level))}\nagainst {short(FACTORS[key].spell_level(first), 20)}"
        for key, level, first in levels
    ]
    titles, rows = [_PANELS[measure] for measure in measures], 1 + max(1.6, 0.4 * len(labels)) * len(levels)
    with view.picture("effects", "What each level changes", titles, rows=rows) as made:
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
