"""Pictures of a run under a RAM limit: curves that end where the VMs no longer fit, and the bursts of writes."""

from collections.abc import Collection, Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from lab.analysis.density import Climb
from lab.plan.arms import Arm
from lab.report.figures.canvas import Medium, Picture, Words, count_axis, pen, picture, share_scale, short
from lab.report.study import Study, caveats_of, labelled
from lab.report.text import density
from lab.report.text.phrases import number

MOST_LINES = 12
# Each with its title, its field of a row, and its unit.
QUANTITIES = {
    "throughput": ("Throughput", "rps", "requests a second"),
    "latency": ("Latency", "p99_ms", "99th percentile, ms"),
    "memory": ("Memory", "charged_mib", "RAM charged, MiB"),
}
_KEY = "A large mark and its upright line: the most VMs that fit. Faint marks: VMs that served, but did not fit."


def _pen(study: Study, climb: Climb) -> dict[str, Any]:
    """An arm has its usual pen. Of several settings each has a colour, which is dashed without KSM."""
    settings = list(dict.fromkeys(one.setting for one in study.climbs))
    if len(settings) == 1:
        return pen(list(Arm).index(climb.arm) if climb.label == climb.arm else 4 + study.climbs.index(climb) % 4)
    place = 1 + settings.index(climb.setting) % 7
    if climb.arm.treatment.shares:
        return pen(place) | {"linestyle": ":" if climb.arm is Arm.MERGED else "-"}
    return pen(place) | {"linestyle": "--", "markerfacecolor": "white"}


def _draw(axes: Axes, study: Study, climbs: Sequence[Climb], name: str, *, with_counts: bool) -> None:
    _, field, unit = QUANTITIES[name]
    for climb in climbs if study.has(field) else ():
        curve, style = climb.curve(field), _pen(study, climb)
        fitting = {vms: value for vms, value in curve.items() if vms <= climb.fits}
        beyond = {vms: value for vms, value in curve.items() if vms >= climb.fits}
        legend = short(density.name_of(study, climb), 44) + (f": {density.count(climb)} fit" if with_counts else "")
        axes.plot(list(fitting), list(fitting.values()), label=legend, **style)
        axes.plot(list(beyond), list(beyond.values()), alpha=0.3, **style)
        if climb.wall and climb.fits in curve:
            large: dict[str, Any] = style | {"markersize": matplotlib.rcParams["font.size"], "markeredgewidth": 2}
            axes.plot([climb.fits], [curve[climb.fits]], **large)
            axes.vlines(climb.fits, 0, curve[climb.fits], color=style["color"], linewidth=1, alpha=0.7)
    count_axis(axes, sorted({row.vms for climb in climbs for row in climb.rows}))
    axes.set(ylabel=unit, ylim=(0, 1.08 * axes.get_ylim()[1]))
    axes.yaxis.set_major_formatter(lambda value, _: number(value))


def curves(
    studies: Sequence[Study],
    medium: Medium,
    names: Sequence[str] = ("throughput", "latency"),
    *,
    title: str | None = None,
    labels: Collection[str] | None = None,
) -> Picture:
    """Quantities beside each other; or, for several runs, a column for each."""
    first, is_one = studies[0], len(studies) == 1
    heading, below = "VMs that fit in a RAM limit", ""
    if is_one and labels is None:
        heading, below = density.headline(first), density.best_rival(first) or ""
    if title is not None:
        heading, below = title, ""
    titles = [QUANTITIES[name][0] for name in names]
    if not is_one:
        titles = [f"{short(one.name, 40)}\n{density.headline(one.study)}" for one in labelled(studies)]
        titles += [short(one.name, 40) for one in labelled(studies)] * (len(names) - 1)
    across = 1 if medium.high_inches is None else len(names) if is_one else len(studies)
    with picture("density", Words(heading, below, _KEY, caveats_of(studies)), titles, medium, columns=across) as made:
        for place, name in enumerate(names):
            panels = made.panels[place * len(studies) : (place + 1) * len(studies)]
            for axes, study in zip(panels, studies, strict=True):
                shown = [one for one in study.climbs if labels is None or one.label in labels][:MOST_LINES]
                _draw(axes, study, shown, name, with_counts=is_one)
            share_scale(panels)
    return made


def bursts(study: Study, medium: Medium) -> Picture:
    panels = {"charged_mib": "RAM charged, MiB", "p99_ms": "99th percentile, ms", "vms": "VMs alive"}
    words = Words("Every VM overwrites merged data", key="The writes begin at 0.", caveats=study.caveats)
    with picture("burst", words, [""] * len(panels), medium) as made:
        for axes, (field, unit) in zip(made.panels, panels.items(), strict=True):
            for climb in study.climbs[:MOST_LINES]:
                moments = climb.burst.moments if climb.burst else []
                if known := [(one.seconds, getattr(one, field)) for one in moments if getattr(one, field) is not None]:
                    axes.plot(
                        *zip(*known, strict=True), label=short(density.name_of(study, climb), 44), **_pen(study, climb)
                    )
            axes.set(xlabel="seconds", ylabel=unit, ylim=(0, 1.1 * axes.get_ylim()[1]))
            axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return made
