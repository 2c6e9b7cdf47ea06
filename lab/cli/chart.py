"""The two curves in characters: speed beside RAM."""

import itertools
import math
from collections.abc import Mapping

import plotext
from rich.console import Console
from rich.text import Text

from lab.analysis.findings import Finding
from lab.report import means
from lab.report.study import Study
from lab.report.text.phrases import arm_name
from lab.words import visible

_MARKS = (("o", "default"), ("x", "blue+"), ("+", "red+"), ("v", "green+"))
_TOGETHER = "*"
_ROWS = 9
_ASCII = str.maketrans("─│┌┐└┘┤┬·", "-|++++++.")
# By label, and then by the number of VMs.
Curves = Mapping[str, Mapping[int, float]]


def _round_up(value: float) -> float:
    """To a number whose half is round too."""
    step = 2 * 10 ** math.floor(math.log10(max(value, 10)) - 1)
    return float(step * max(1, math.ceil(value / step)))


def _panel(title: str, curves: Curves, counts: list[int], width: int) -> str:
    top = _round_up(max(value for curve in curves.values() for value in curve.values()))
    plotext.clear_figure()
    plotext.theme("clear")
    plotext.limit_size(False, False)
    plotext.plot_size(width, _ROWS + 5)
    plotext.title(title)
    plotext.xlabel("VMs")
    plotext.xticks(counts[:: -1 - len(counts) * 4 // width])
    plotext.xlim(counts[0] - 0.3, counts[-1] + 0.3)
    plotext.ylim(0, top)
    plotext.yticks([0, top / 2, top], ["0", f"{top / 2:,.0f}", f"{top:,.0f}"])
    # A character holds one mark, so each value is put on its row, and those that share one get a mark of their own.
    marks: dict[tuple[int, float], tuple[str, str]] = {}
    for curve, (mark, colour) in zip(curves.values(), _MARKS, strict=False):
        on_rows = {vms: round(value / top * (_ROWS - 1)) * top / (_ROWS - 1) for vms, value in curve.items()}
        plotext.plot(list(on_rows), list(on_rows.values()), marker="·", color=colour)
        marks |= {place: (_TOGETHER, "default") if place in marks else (mark, colour) for place in on_rows.items()}
    for (vms, value), (mark, colour) in marks.items():
        plotext.scatter([vms], [value], marker=mark, color=colour)
    return str(plotext.build())


def chart(study: Study, finding: Finding, console: Console) -> Text:
    labels = list(study.analysis.arms)[: len(_MARKS)]
    found = {label: means.of_arm(study, finding, label) for label in labels}
    speeds = {label: {one.vms: one.rps.ratio for one in own} for label, own in found.items()}
    sizes = {label: {one.vms: one.ram_mib.value for one in own if one.ram_mib} for label, own in found.items()}
    shown = {"requests a second": speeds, "RAM in use, MiB": sizes}
    counts = sorted({*finding.table.all_counts, *study.run.info.plan.get("vms", ())})
    width = max(20, min(console.width, 110) // 2 - 1)
    panels = [
        Text.from_ansi(_panel(title, curves, counts, width).rstrip("\n")).split()
        for title, curves in shown.items()
        if any(curves.values())
    ]
    lines = [Text(" ").join(row) for row in itertools.zip_longest(*panels, fillvalue=Text())]
    key = [f"{mark} {visible(arm_name(label))[:24]}" for label, (mark, _) in zip(labels, _MARKS, strict=False)]
    if len(labels) > 1:
        key.append(f"{_TOGETHER} {'both' if len(labels) == 2 else 'several'}")
    whole = Text("\n", no_wrap=True).join([*lines, Text("   ".join(["  ", *key]))])
    if console.options.ascii_only:
        whole.plain = whole.plain.translate(_ASCII)
    return whole
