"""What all pictures share: their sizes and layout, colours, caveats and file formats."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

# Okabe and Ito's colours, which stay apart under every common colour blindness. Shape and dash repeat the difference.
_COLOURS = ("#8c8c8c", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^DvP*X"
_DASHES = ("-", "-", ":", "-.", (0, (8, 2)), (0, (4, 1, 1, 1, 1, 1)), (0, (1, 3)), (0, (2, 1)))
_STYLE: dict[Any, Any] = {
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e4e4e4",
    "axes.axisbelow": True,
    # Saves measuring every label again to place a panel's title.
    "axes.titley": 1.0,
    # Text stays text, which can be searched and edited.
    "svg.fonttype": "none",
    # TrueType: publishers refuse the default, Type 3.
    "pdf.fonttype": 42,
    "legend.frameon": False,
    # A label is text, even with dollar signs in it.
    "text.parse_math": False,
    # The same data give the same file.
    "svg.hashsalt": "ksmlab",
}


@dataclass(frozen=True)
class Medium:
    inches: float
    points: float
    formats: tuple[str, ...]
    dpi: int
    # None if it grows with the panels.
    high_inches: float | None = None
    # A paper's caption has the title and the notes.
    has_caption: bool = False

    def only(self, kind: str) -> Self:
        return replace(self, formats=(kind,))

    @property
    def line_inches(self) -> float:
        return 1.25 * self.points / 72

    @property
    def characters(self) -> int:
        """About how many fit in a line."""
        return int(self.inches * 72 / (0.56 * self.points))

    @property
    def style(self) -> dict[Any, Any]:
        sizes = {"font.size": 1, "legend.fontsize": 0.92, "lines.linewidth": 0.14, "lines.markersize": 0.4}
        return _STYLE | {key: share * self.points for key, share in sizes.items()}


SCREEN = Medium(7, 13, ("png", "svg"), dpi=110)
SLIDE = Medium(12, 14, ("png", "svg"), dpi=160, high_inches=6.75)
# The narrower of ACM's and IEEE's columns.
COLUMN = Medium(3.33, 8, ("pdf",), dpi=400)
PAPER = replace(COLUMN, has_caption=True)


def pen(index: int) -> dict[str, Any]:
    """The first is wide and pale, so that it still shows where another line lies on it."""
    style: dict[str, Any] = {
        "color": _COLOURS[index % 8],
        "marker": _MARKERS[index % 8],
        "linestyle": _DASHES[index % 8],
    }
    if index == 0:
        points = matplotlib.rcParams["font.size"]
        style |= {"linewidth": 0.42 * points, "markersize": 0.85 * points, "color": "#a8a8a8"}
    return style


@dataclass
class Picture:
    name: str
    title: str
    panels: list[Axes] = field(default_factory=list)
    # By their format.
    files: dict[str, bytes] = field(default_factory=dict)
    is_empty: bool = False
    # Width over height without the caveats at its foot, for a page that has said them already.
    cropped_aspect: float = 1


def files_of(pictures: Iterable[Picture], prefix: str = "") -> dict[str, bytes]:
    return {f"{prefix}{one.name}.{kind}": content for one in pictures for kind, content in one.files.items()}


def short(text: str, width: int = 28) -> str:
    """A user's label, fit for a legend. Matplotlib would hide one that starts with an underscore."""
    text = "".join(character if character.isprintable() else " " for character in text)
    # Labels that begin alike are told apart by their ends.
    half = (width - 3) // 2
    text = text if len(text) <= width else f"{text[:half]}...{text[-half:]}"
    return f" {text}" if text.startswith("_") else text


def count_axis(axes: Axes, counts: Sequence[int], label: str = "web VMs") -> None:
    axes.set_xlabel(label)
    if len(counts) == 1:
        axes.set_xlim(counts[0] - 1, counts[0] + 1)
    if 0 < len(counts) <= 16 and max(counts) <= 24:
        axes.set_xticks(counts)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def share_scale(panels: Sequence[Axes]) -> None:
    """Panels of one quantity can be compared by eye only on one scale."""
    limits = [end for axes in panels if axes.has_data() for end in axes.get_ylim()]
    for axes in panels if limits else ():
        axes.set_ylim(min(limits), max(limits))


def _render(figure: Figure, kind: str, title: str) -> bytes:
    buffer = io.BytesIO()
    # Without a date, the same data give the same file.
    options: dict[str, Any] = {
        "svg": {"metadata": {"Title": title, "Date": None, "Creator": None}},
        "pdf": {"metadata": {"Title": title, "CreationDate": None}},
        "png": {"pil_kwargs": {"compress_level": 2}},
    }
    figure.savefig(buffer, format=kind, **options[kind])
    return buffer.getvalue()


def _wrapped(texts: Iterable[str], characters: float) -> list[str]:
    return [line for text in texts for line in textwrap.wrap(short(text, 1000), max(8, int(characters)))]


def _label_lines(panels: Sequence[Axes], *, has_rows: bool) -> float:
    """The room left of a panel, in lines of text."""
    if has_rows:
        names = [line for axes in panels for name in axes.get_yticklabels() for line in name.get_text().splitlines()]
        return 1 + 0.41 * max(map(len, names), default=0)
    digits = max(len(f"{max(map(abs, axes.get_ylim())):,.0f}") for axes in panels)
    return 1.3 + 0.52 * max(4, digits) + max(len(axes.get_ylabel().splitlines()) for axes in panels)


@dataclass(frozen=True)
class Words:
    """What stands above and below the panels."""

    title: str
    subtitle: str = ""
    # What the lines and bands are.
    key: str = ""
    caveats: Sequence[str] = ()


def _lay_out(figure: Figure, made: Picture, words: Words, medium: Medium, columns: int, rows: float | None) -> None:
    """In lines of text, from the top. Matplotlib's own layout would take longer than all the drawing."""
    panels, wide, characters = made.panels, medium.inches / medium.line_inches, medium.characters
    shown = Words("") if medium.has_caption else words
    above: list[tuple[list[str], float, dict[str, Any]]] = [
        (_wrapped([shown.title], 0.68 * characters), 1.3, {"fontweight": "bold"}),
        (_wrapped([shown.subtitle], 0.95 * characters), 1.0, {}),
    ]
    below: list[tuple[list[str], float, dict[str, Any]]] = [
        (_wrapped([shown.key], 1.14 * characters), 0.8, {"color": "#505050"}),
        (_wrapped([" ".join(shown.caveats)], 1.14 * characters), 0.8, {"color": "#7a2e00"}),
    ]
    entries = {text: handle for axes in panels for handle, text in zip(*axes.get_legend_handles_labels(), strict=True)}
    across = max(1, min(len(entries), characters // (max(map(len, entries), default=0) + 7)))
    top, bottom = (0.4 + sum(len(lines) * size for lines, size, _ in part) for part in (above, below))
    legend_lines = 1.15 * math.ceil(len(entries) / across) + 0.6
    grid = [panels[start : start + columns] for start in range(0, len(panels), columns)]
    headings = [max(len(axes.get_title("left").splitlines()) for axes in row) + 0.5 for row in grid]
    feet = [2.7 if any(axes.get_xlabel() for axes in row) else 1.6 for row in grid]
    around = top + legend_lines + sum(headings) + sum(feet) + bottom
    height = 1 if made.is_empty else 0.3 + 1.5 * rows if rows else 10.8 if len(grid) == 1 else 8.8
    high = around + len(grid) * height
    if medium.high_inches:
        high = medium.high_inches / medium.line_inches
        height = max(1, (high - around) / len(grid))
    figure.set_figheight(medium.high_inches or high * medium.line_inches)
    made.cropped_aspect = wide / (high - 0.8 * len(below[1][0]) - 0.4)

    for part, at in ((above, 0.4), (below, high - bottom + 0.1)):
        for lines, size, style in part:
            for line in lines:
                figure.text(0.5 / wide, 1 - (at + 0.75 * size) / high, line, fontsize=size * medium.points, **style)
                at += size
    if entries:
        corner = (0.2 / wide, 1 - top / high)
        figure.legend(entries.values(), entries, ncols=across, loc="upper left", bbox_to_anchor=corner, borderpad=0.1)
    left, at = _label_lines(panels, has_rows=bool(rows)), top + legend_lines
    width = wide / columns - left - 0.9
    for row, heading, foot in zip(grid, headings, feet, strict=True):
        at += heading + height
        for column, axes in enumerate(row):
            axes.set_position(((column * wide / columns + left) / wide, 1 - at / high, width / wide, height / high))
            # Saves measuring every tick's label again to place these.
            axes.xaxis.set_label_coords(0.5, -1.55 / height)
            axes.yaxis.set_label_coords(-(left - 0.3 - len(axes.get_ylabel().splitlines())) / width, 0.5)
        at += foot


@contextmanager
def picture(
    name: str,
    words: Words,
    panel_titles: Sequence[str],
    medium: Medium,
    *,
    columns: int = 1,
    rows: float | None = None,
) -> Iterator[Picture]:
    """The files are made as the block ends. `rows` sizes a panel for that many labelled rows."""
    with matplotlib.rc_context(medium.style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((medium.inches, medium.inches), dpi=medium.dpi)
        made = Picture(name, words.title, [figure.add_axes((0, 0, 1, 1)) for _ in panel_titles or [""]])
        for axes, text in zip(made.panels, panel_titles, strict=False):
            room = medium.characters / columns - (26 if rows else 14)
            axes.set_title("\n".join(_wrapped(text.split("\n"), room)[:6]), loc="left")
        yield made
        made.is_empty = not any(axes.has_data() for axes in made.panels)
        for axes in made.panels:
            axes.set_ylabel(textwrap.fill(axes.get_ylabel(), 22))
            if not axes.has_data():
                axes.text(0.5, 0.5, "not in this run", ha="center", transform=axes.transAxes)
                axes.set_axis_off()
        _lay_out(figure, made, words, medium, columns, rows)
        description = short(" ".join([f"{words.title}.", *words.caveats]), 2000)
        made.files = {kind: _render(figure, kind, description) for kind in medium.formats}
        made.panels = []
