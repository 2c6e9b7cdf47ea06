"""Pictures of a run under a RAM limit: curves that end where the VMs no longer fit, and the bursts of writes."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from lab.analysis.density import Climb
from lab.plan.states import State
from lab.report.figures.canvas import Picture, pen, short
from lab.report.figures.curves import Column, draw_line, from_zero
from lab.report.figures.view import View
from lab.report.text.density import Ranking, count

MOST_LINES = 12
# Each with its field of a row and its unit.
QUANTITIES = {
    "throughput": ("rps", "requests a second"),
    "latency": ("p99_ms", "99th percentile, ms"),
    "memory": ("charged_mib", "RAM charged, MiB"),
}
_KEY = "A large mark and its upright line: the most VMs that fit. Faint marks: VMs that served, but did not fit."


def _pen(climbs: Sequence[Climb], climb: Climb) -> dict[str, Any]:
    """A state has its usual pen. Of several settings each has a colour, which is dashed without KSM."""
    settings = list(dict.fromkeys(one.setting for one in climbs))
    if len(settings) == 1:
        return pen(list(State).index(climb.state) if climb.label == climb.state else 4 + climbs.index(climb) % 4)
    place = 1 + settings.index(climb.setting) % 7
    if climb.state.treatment.shares:
        return pen(place) | {"linestyle": ":" if climb.state is State.MERGED else "-"}
    return pen(place) | {"linestyle": "--", "markerfacecolor": "white"}


def _draw(ranking: Ranking, shown: Sequence[Climb], field: str, unit: str, axes: Axes) -> None:
    for climb in shown:
        curve = climb.curve(field)
        style = _pen(ranking.climbs, climb)
        legend = f"{short(ranking.name_of(climb), 44)}: {count(climb)} fit"
        draw_line(axes, {vms: value for vms, value in curve.items() if vms <= climb.fits}, legend, style)
        draw_line(axes, {vms: value for vms, value in curve.items() if vms >= climb.fits}, "", style | {"alpha": 0.3})
        if climb.wall and not climb.was_given_up and climb.fits in curve:
            large: dict[str, Any] = style | {"markersize": matplotlib.rcParams["font.size"], "markeredgewidth": 2}
            axes.plot([climb.fits], [curve[climb.fits]], **large)
            axes.vlines(climb.fits, 0, curve[climb.fits], color=style["color"], linewidth=1, alpha=0.7)
    from_zero(axes, sorted({row.vms for climb in shown for row in climb.rows}), unit)


def column(ranking: Ranking, labels: Collection[str] | None) -> Column:
    shown = [climb for climb in ranking.climbs if labels is None or climb.label in labels][:MOST_LINES]
    title = (ranking.headline, ranking.best_rival or "") if labels is None else ("VMs that fit in a RAM limit", "")
    draw = {name: partial(_draw, ranking, shown, *quantity) for name, quantity in QUANTITIES.items()}
    return Column("", title, ranking.headline, draw, _KEY)


def bursts(ranking: Ranking, view: View) -> Picture:
    panels = {"charged_mib": "RAM charged, MiB", "p99_ms": "99th percentile, ms", "vms": "VMs alive"}
    title = "Every VM overwrites merged data"
    with view.picture("burst", title, [""] * len(panels), key="The writes begin at 0.") as made:
        for axes, (field, unit) in zip(made.panels, panels.items(), strict=True):
            for climb in ranking.climbs[:MOST_LINES]:
                moments = climb.burst.moments if climb.burst else []
                known = {moment.seconds: value for moment in moments if (value := getattr(moment, field)) is not None}
                draw_line(axes, known, short(ranking.name_of(climb), 44), _pen(ranking.climbs, climb))
            axes.set(xlabel="seconds", ylabel=unit, ylim=(0, 1.1 * axes.get_ylim()[1]))
            axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return made
