"""A result's curves in characters, side by side."""

import itertools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import plotext
from rich.console import Console
from rich.text import Text

from lab.words import visible

if TYPE_CHECKING:
    # Importing these loads Matplotlib, which `footprint show` can do without.
    from lab.report.kinds.result import Lines, Result

_MARKS = (
    ("o", "default"),
    ("x", "blue+"),
    ("+", "red+"),
    ("v", "green+"),
    ("#", "magenta+"),
    ("^", "cyan+"),
    ("=", "magenta+"),
    ("%", "cyan+"),
)
_TOGETHER = "*"
_ROWS = 9
_ASCII = str.maketrans("─│┌┐└┘┤┬·", "-|++++++.")


def _round_up(value: float) -> float:
    """Round the top of an axis up to a number whose half is round too."""
    step = 2 * 10 ** math.floor(math.log10(max(value, 10)) - 1)
    return float(step * max(1, math.ceil(value / step)))


def _panel(title: str, curves: "Lines", counts: list[int], width: int) -> str:
    top = _round_up(max(max(curve.values()) for curve in curves.values() if curve))
    plotext.clear_figure()
    plotext.theme("clear")
    plotext.limit_size(False, False)
    plotext.plot_size(width, _ROWS + 5)
    plotext.title(title)
    plotext.xlabel("VMs")
    # The ticks start from the largest count, and skip counts where the labels would touch.
    stride = 1 + len(counts) * 4 // width
    plotext.xticks(counts[::-stride])
    plotext.xlim(counts[0] - 0.3, counts[-1] + 0.3)
    plotext.ylim(0, top)
    plotext.yticks([0, top / 2, top], ["0", f"{top / 2:,.0f}", f"{top:,.0f}"])
    # A character holds one mark, so each value is put on its row, and those that share one get a mark of their own.
    marks: dict[tuple[int, float], tuple[str, str]] = {}
    for curve, (mark, colour) in zip(curves.values(), _MARKS, strict=False):
        on_rows = {vms: round(value / top * (_ROWS - 1)) * top / (_ROWS - 1) for vms, value in curve.items()}
        plotext.plot(list(on_rows), list(on_rows.values()), marker="·", color=colour)
        for place in on_rows.items():
            marks[place] = (_TOGETHER, "default") if place in marks else (mark, colour)
    for (vms, value), (mark, colour) in marks.items():
        plotext.scatter([vms], [value], marker=mark, color=colour)
    return str(plotext.build())


def chart(result: "Result", console: Console) -> Text:
    counts = {*(row.vms for row in result.study.valid), *result.study.run.info.plan.get("vms", ())}
    return side_by_side(result.chart, sorted(counts), console)


def side_by_side(panels: Mapping[str, "Lines"], counts: list[int], console: Console) -> Text:
    """Draw the panels, by their titles, and their key. The text is empty if there is nothing to draw yet."""
    shown = {title: lines for title, lines in panels.items() if any(lines.values())}
    if not shown:
        return Text()
    names = list(next(iter(shown.values())))[: len(_MARKS)]
    width = max(20, min(console.width, 110) // 2 - 1)
    drawn = [
        Text.from_ansi(_panel(title, curves, counts, width).rstrip("\n")).split() for title, curves in shown.items()
    ]
    lines = [Text(" ").join(row) for row in itertools.zip_longest(*drawn, fillvalue=Text())]
    key = [f"{mark} {visible(name)}" for name, (mark, _) in zip(names, _MARKS, strict=False)]
    if len(names) > 1:
        key.append(f"{_TOGETHER} {'both' if len(names) == 2 else 'several'}")
    across = max(1, (console.width - 5) // (3 + max(map(len, key))))
    lines += [Text("   ".join(["  ", *key[start : start + across]])) for start in range(0, len(key), across)]
    whole = Text("\n", no_wrap=True).join(lines)
    if console.options.ascii_only:
        whole.plain = whole.plain.translate(_ASCII)
    return whole
