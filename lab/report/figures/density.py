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
# Each quantity has the field of a row that holds it, and the label of its axis.
QUANTITIES = {
    "throughput": ("rps", "requests a second"),
    "latency": ("p99_ms", "99th percentile, ms"),
    "memory": ("charged_mib", "RAM charged, MiB"),
}
_KEY = "A large mark and its upright line: the most VMs that fit. Faint marks: VMs that served, but did not fit."


def _pen(climbs: Sequence[Climb], climb: Climb) -> dict[str, Any]:
    """Choose a climb's pen. With one setting a state keeps its usual pen; with several, each setting has a colour,
    which is dashed without KSM.
    """
    settings = list(dict.fromkeys(other.setting for other in climbs))
    if len(settings) == 1:
        if climb.label == climb.state:
            return pen(list(State).index(climb.state))
        # A label of the user's own takes a pen that no state has.
        return pen(4 + climbs.index(climb) % 4)
    place = 1 + settings.index(climb.setting) % 7
    if climb.state.treatment.shares:
        return pen(place) | {"linestyle": ":" if climb.state is State.MERGED else "-"}
    return pen(place) | {"linestyle": "--", "markerfacecolor": "white"}


def _draw(ranking: Ranking, shown: Sequence[Climb], field: str, unit: str, axes: Axes) -> None:
    """Draw each climb's curve, faint beyond the most VMs that fit, and mark that count."""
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
    """The run's column in a slide, with only the states in `labels` if they are given."""
    shown = [climb for climb in ranking.climbs if labels is None or climb.label in labels][:MOST_LINES]
    title = (ranking.headline, ranking.best_rival or "") if labels is None else ("VMs that fit in a RAM limit", "")
    draw = {name: partial(_draw, ranking, shown, *quantity) for name, quantity in QUANTITIES.items()}
    return Column("", title, ranking.headline, draw, _KEY)


def bursts(ranking: Ranking, view: View) -> Picture:
    """Draw RAM, latency and the surviving VMs over the time of each burst."""
    panels = {"charged_mib": "RAM charged, MiB", "p99_ms": "99th percentile, ms", "vms": "VMs alive"}
    title = "Every VM overwrites merged data"
    with view.picture("burst", title, [""] * len(panels), key="The writes begin at 0.") as picture:
        for axes, (field, unit) in zip(picture.panels, panels.items(), strict=True):
            for climb in ranking.climbs[:MOST_LINES]:
                moments = climb.burst.moments if climb.burst else []
                values = {moment.seconds: value for moment in moments if (value := getattr(moment, field)) is not None}
                draw_line(axes, values, short(ranking.name_of(climb), 44), _pen(ranking.climbs, climb))
            axes.set(xlabel="seconds", ylabel=unit, ylim=(0, 1.1 * axes.get_ylim()[1]))
            axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return picture
