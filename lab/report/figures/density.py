"""Pictures of a run under a RAM limit: curves that end where the VMs no longer fit, and the bursts of writes."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from lab.analysis.density import Climb
from lab.report.figures.canvas import Picture, pen, short
from lab.report.figures.curves import Column, draw_line, from_zero
from lab.report.figures.view import View, pens_of
from lab.report.text.density import Ranking, count, size
from lab.report.text.phrases import joined

MOST_LINES = 12
# Each measure of speed has the field of a row that holds it, and the label of its axis.
SPEEDS = {
    "throughput": ("rps", "requests a second"),
    "latency": ("p99_ms", "99th percentile, ms"),
    "cpu": ("guest_cpu_ms_per_request", "CPU, ms a request"),
}
_SPEED_KEY = "Large mark: the most VMs that fit. Faint marks: VMs that served, but are not known to fit."
_MEMORY_KEY = "Cross on the limit: the fewest VMs that did not fit. RAM lines are nudged apart."
_BURST_KEY = "Burst: all VMs write at once."


def _pen(climbs: Sequence[Climb], climb: Climb) -> dict[str, Any]:
    """Choose a climb's pen. Its state gives the colour and the mark, as everywhere, and its setting the dash."""
    of_state = pens_of(dict.fromkeys(other.label for other in climbs))[climb.label]
    settings = list(dict.fromkeys(other.setting for other in climbs))
    return pen(1 + settings.index(climb.setting) % 7) | {key: of_state[key] for key in ("color", "marker")}


def legend(ranking: Ranking, climb: Climb) -> str:
    text = f"{short(ranking.name_of(climb), 44)}: {count(climb)} fit"
    if climb.burst:
        return f"{text}, {ranking.after_burst(climb)} after a burst"
    return text


def _draw_speed(ranking: Ranking, shown: Sequence[Climb], field: str, unit: str, axes: Axes) -> None:
    """Draw each climb's curve, faint beyond the most VMs that fit, and mark that count."""
    for climb in shown:
        curve = climb.curve(field)
        style = _pen(ranking.climbs, climb)
        fitting = {vms: value for vms, value in curve.items() if vms <= climb.fits}
        draw_line(axes, fitting, legend(ranking, climb), style)
        draw_line(axes, {vms: value for vms, value in curve.items() if vms >= climb.fits}, "", style | {"alpha": 0.3})
        if not climb.at_least and climb.fits in curve:
            large: dict[str, Any] = style | {"markersize": matplotlib.rcParams["font.size"], "markeredgewidth": 2}
            axes.plot([climb.fits], [curve[climb.fits]], **large)
    from_zero(axes, [], unit)
    axes.set_xlim(left=0)


def ram_in_use(climb: Climb) -> dict[int, float]:
    """What counted against the limit, at the counts that fit."""
    return {vms: mib for vms, mib in climb.curve("limited_mib").items() if vms <= climb.fits}


def _draw_memory(ranking: Ranking, shown: Sequence[Climb], axes: Axes) -> None:
    """Draw each climb's RAM up to its wall, under the limit, and write above it why it ends there."""
    points = matplotlib.rcParams["font.size"]
    ends: dict[str, list[tuple[float, float]]] = {}
    for climb in shown:
        style = _pen(ranking.climbs, climb)
        alike = [other for other in shown if other.state.treatment.shares == climb.state.treatment.shares]
        shift = 0.5 * ((alike.index(climb) + 0.5) / len(alike) - 0.5)
        line = {vms + shift: mib for vms, mib in ram_in_use(climb).items()}
        axes.plot(list(line), list(line.values()), label=legend(ranking, climb), **style)
        end = ranking.end_of(climb)
        tail = list(line.items())[-1:]
        if end.wall:
            tail.append((end.wall + shift, climb.limit_mib))
            cross = {"marker": "x", "markevery": [-1], "markeredgewidth": 1.5, "linewidth": 0.8, "zorder": 3}
            draw_line(axes, dict(tail), "", cross | {"color": style["color"], "markersize": 0.7 * points})
        if tail:
            ends.setdefault(end.label, []).append(tail[-1])
    limits = {climb.limit_mib for climb in shown}
    for limit_mib in limits:
        axes.axhline(limit_mib, color="black", linewidth=1, zorder=1)
        axes.text(
            1.01, limit_mib, f"limit\n{size(limit_mib)}", transform=axes.get_yaxis_transform(), va="top", size="small"
        )
    # Above the limit each cause has a row of its own, which takes this share of the panel's height.
    row_share = 0.63 / max(7, len(ends))
    top = max(limits, default=1) / (1 - row_share * (len(ends) + 0.8))
    from_zero(axes, [], "RAM in use, MiB", top)
    axes.set_xlim(left=0)
    axes.grid(False, axis="x")
    axes.set_yticks([tick for tick in axes.get_yticks() if tick <= max(limits, default=1)])
    _write_causes(axes, ends, top, row_share)


def _write_causes(axes: Axes, ends: dict[str, list[tuple[float, float]]], top: float, row_share: float) -> None:
    """Write the causes towards the middle, the outermost highest, so that few cross another's pointer."""
    middle = sum(axes.get_xlim()) / 2
    for row, label in enumerate(sorted(ends, key=lambda label: -abs(ends[label][0][0] - middle)), 1):
        height = top * (1 - row_share * (row - 0.5))
        places, mibs = zip(*ends[label], strict=True)
        axes.vlines(places, mibs, height, color="#909090", linewidth=0.6, zorder=1)
        side = "left" if places[0] < middle else "right"
        place = min(places) if side == "left" else max(places)
        axes.text(place, height, f" {label} ", ha=side, size="x-small", va="center_baseline")


def column(ranking: Ranking, labels: Collection[str] | None, names: Sequence[str]) -> Column:
    """The run's column in a slide of the quantities in `names`, with only the states in `labels` if they are given."""
    shown = [climb for climb in ranking.climbs if labels is None or climb.label in labels][:MOST_LINES]
    title = (ranking.headline, joined(ranking.best_rival, ranking.risk))
    if labels is not None:
        title = ("VMs that fit in a RAM limit", ranking.risk or "")
    draw = {name: partial(_draw_speed, ranking, shown, *quantity) for name, quantity in SPEEDS.items()}
    draw["memory"] = partial(_draw_memory, ranking, shown)
    keys = dict.fromkeys(_SPEED_KEY if name in SPEEDS else _MEMORY_KEY for name in names)
    burst_key = _BURST_KEY if ranking.study.bursts else None
    return Column("", title, ranking.headline, draw, joined(*keys, burst_key, ranking.doubt))


def bursts(ranking: Ranking, view: View) -> Picture:
    """Draw RAM, latency and the surviving VMs over the time of each burst."""
    panels = {"charged_mib": "RAM charged, MiB", "p99_ms": "99th percentile, ms", "vms": "VMs alive"}
    if view.study.in_private_kernel:
        del panels["p99_ms"]
    title = "Every VM overwrites merged data"
    key = "The writes begin at 0. VMs that stay alive may still wait too much for swap to fit."
    with view.picture("burst", title, [""] * len(panels), key=key) as picture:
        for axes, (field, unit) in zip(picture.panels, panels.items(), strict=True):
            for climb in ranking.climbs[:MOST_LINES]:
                moments = climb.burst.moments if climb.burst else []
                values = {moment.seconds: value for moment in moments if (value := getattr(moment, field)) is not None}
                draw_line(axes, values, short(ranking.name_of(climb), 44), _pen(ranking.climbs, climb))
            axes.set(xlabel="seconds", ylabel=unit, ylim=(0, 1.1 * axes.get_ylim()[1]))
            axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return picture
