"""The report's pictures."""

from dataclasses import replace
from itertools import chain

from matplotlib.axes import Axes

from lab.analysis.findings import Finding
from lab.report.figures import curves, settings
from lab.report.figures.canvas import Picture
from lab.report.figures.view import MOST_PANELS, MOST_STATES, View
from lab.report.study import Study
from lab.words import counted

# These colours go from few VMs to many, and no state has them.
_PURPLES = ("#c2a5cf", "#9970ab", "#762a83", "#40004b")
_MERGING_KEY = "A line starts above 0 where some of its VMs were still merged from an earlier measurement."


def is_cut(study: Study) -> bool:
    """Whether the run has more settings or states than its pictures show."""
    return len(study.analysis.findings) > MOST_PANELS or len(study.analysis.states) > MOST_STATES


def _draw_merges(axes: Axes, view: View, finding: Finding) -> None:
    """Draw how the merge progressed, for up to four evenly spread numbers of VMs."""
    counts = sorted({row.vms for row in view.study.valid if row.merge_curve})
    shown = sorted({counts[round(part * (len(counts) - 1) / 3)] for part in range(4) if counts})
    for colour, vms in zip(_PURPLES[-len(shown) :], shown, strict=False):
        rows = chain.from_iterable(finding.table.rows(label, [vms]) for label in finding.table.by_label)
        curve = next((row.merge_curve for row in rows if row.merge_curve), [])
        curves.draw_line(axes, dict(curve), counted(vms, "VM"), {"color": colour})
    axes.set(xlabel="seconds, scanner at full speed", ylabel="MiB merged")


def by_setting(view: View) -> list[Picture]:
    return [
        *(curves.alone(view, name) for name in ("throughput", "ratio", "memory", "latency")),
        curves.each_setting(view, "merging", "Merging over time", _draw_merges, _MERGING_KEY),
        replace(curves.alone(view, "cpu"), name="causes"),
    ]


def across_settings(view: View) -> list[Picture]:
    study = view.study
    drawn = []
    if len(study.savings) > 1:
        drawn.append(settings.saving(view))
    if len(study.rates) > 1:
        drawn.append(settings.trade(view))
    if any(rate.ramp for rate in study.rates):
        drawn.append(settings.ramps(view))
    return drawn
