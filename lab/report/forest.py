"""The picture of the levels' effects: one interval for each level and arm."""

from collections.abc import Mapping
from typing import Any

from lab.analysis.measures import Kind, Measure
from lab.plan.factors import FACTORS
from lab.report.canvas import Picture, picture, short
from lab.report.study import Study

MOST_LEVELS = 12
_PANELS = {
    Measure.SPEED: "requests per second",
    Measure.GUEST_CPU: "guests' CPU per request",
    Measure.P99: "p99 latency",
    Measure.FLEET: "fleet's memory at the largest count",
    Measure.NEXT_GUEST: "cost of one more guest",
}


def levels_of(study: Study) -> list[tuple[Any, ...]]:
    return list(dict.fromkeys(effect.comparison[:3] for effect in study.level_effects))


def draw(study: Study, pens: Mapping[str, Mapping[str, Any]]) -> Picture:
    levels, labels = levels_of(study)[:MOST_LEVELS], list(pens)
    shown = [e for e in study.level_effects if e.leads and e.comparison[:3] in levels and e.comparison.label in pens]
    measures = [measure for measure in _PANELS if any(effect.measure is measure for effect in shown)]
    names = [
        f"{short(FACTORS[key].spell(level))}\nagainst {short(FACTORS[key].spell_level(first), 20)}"
        for key, level, first in levels
    ]
    titles, height = [_PANELS[measure] for measure in measures], 1 + 0.55 * len(levels)
    with picture("effects", "What each level changes", titles, study.caveats, panel_inches=height) as made:
        for axes, measure in zip(made.panels, measures, strict=False):
            # A ratio is drawn as a change in percent.
            origin, scale = (1, 100) if measure.kind is Kind.RATIO else (0, 1)
            for effect in (effect for effect in shown if effect.measure is measure):
                label, change = effect.comparison.label, effect.change
                row = levels.index(effect.comparison[:3]) + 0.7 * ((labels.index(label) + 0.5) / len(labels) - 0.5)
                style: dict[str, Any] = {**pens[label], "linestyle": ""}
                axes.plot([(change.estimate - origin) * scale], [row], label=short(label), **style)
                if change.low is not None and change.high is not None:
                    axes.hlines(row, (change.low - origin) * scale, (change.high - origin) * scale, style["color"])
            axes.axvline(0, color="black", linewidth=1)
            axes.set_yticks(range(len(levels)), names, fontsize=11)
            axes.set(ylim=(len(levels) - 0.5, -0.5), xlabel="change in %" if origin else "change in MiB")
            axes.grid(visible=False, axis="y")
    return made
