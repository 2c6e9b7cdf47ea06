"""What all pictures share: their sizes and layout, colours, caveats and file formats."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, SubFigure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from lab.report.text.phrases import joined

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
    # Long enough to show a dash on each side of the marker.
    "legend.handlelength": 3.2,
    # A label is text, even with dollar signs in it.
    "text.parse_math": False,
    # The same data give the same file.
    "svg.hashsalt": "ksmlab",
}


@dataclass(frozen=True)
class Medium:
    """Where a picture is shown, which sets its width in inches, its type size in points and its formats."""

    inches: float
    points: float
    formats: tuple[str, ...]
    dpi: int
    # The height is None if it grows with the panels.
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
        """About how many characters fit in a line."""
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
    """The colour, marker and dash of a line. The first is wide and pale, so that it shows under another line."""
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
    # The finished picture is kept here in each format, such as "svg".
    files: dict[str, bytes] = field(default_factory=dict)
    # A paper prints this below the picture, in place of the title, the key and the caveats.
    caption: str = ""
    is_empty: bool = False
    # Whether some of its text is in letters that the font lacks, which come out as boxes in all but an SVG.
    lacks_letters: bool = False


def files_of(pictures: Iterable[Picture], prefix: str = "") -> dict[str, bytes]:
    files = {}
    for drawn in pictures:
        for kind, content in drawn.files.items():
            files[f"{prefix}{drawn.name}.{kind}"] = content
    return files


def short(text: str, width: int = 28) -> str:
    """Make a user's label fit for a legend. Matplotlib would hide one that starts with an underscore."""
    text = "".join(character if character.isprintable() else " " for character in text)
    # Labels that begin alike are told apart by their ends.
    if len(text) > width:
        half = (width - 3) // 2
        text = f"{text[:half]}...{text[-half:]}"
    return f" {text}" if text.startswith("_") else text


def count_axis(axes: Axes, counts: Sequence[int]) -> None:
    axes.set_xlabel("web VMs")
    if len(counts) == 1:
        axes.set_xlim(counts[0] - 1, counts[0] + 1)
    if 0 < len(counts) <= 16 and max(counts) <= 24:
        axes.set_xticks(counts)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def share_scale(panels: Sequence[Axes]) -> None:
    """Give the panels one vertical scale, so that they can be compared by eye."""
    limits: list[float] = []
    for axes in panels:
        if axes.has_data():
            limits += axes.get_ylim()
    if limits:
        for axes in panels:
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


def _wrapped(text: str, characters: float) -> str:
    return "\n".join(textwrap.fill(short(line, 1000), max(8, int(characters))) for line in text.splitlines() if line)


@dataclass(frozen=True)
class Words:
    """What stands above and below the panels."""

    title: str
    subtitle: str = ""
    # The key says what the lines and bands are.
    key: str = ""
    caveats: Sequence[str] = ()
    # The host, the guest and the load, so that the picture can be shown without its report.
    conditions: str = ""


def _write(place: Callable[..., Text], text: str, medium: Medium, size: float, **style: Any) -> Text:
    """Wrap the text and add it with `place`. `size` is a multiple of the medium's own type size."""
    # Bold letters are wider.
    room = medium.characters / size * (0.88 if "fontweight" in style else 0.95)
    return place(_wrapped(text, room), x=0.008, ha="left", fontsize=size * medium.points, in_layout=bool(text), **style)


def _add_legend(part: SubFigure, panels: Sequence[Axes], medium: Medium) -> list[Artist]:
    entries: dict[str, Artist] = {}
    for axes in panels:
        handles, texts = axes.get_legend_handles_labels()
        entries.update(zip(texts, handles, strict=True))
    if not entries:
        return []
    across = max(1, medium.characters // (max(map(len, entries)) + 8))
    # Four entries with room for three across stand two by two.
    lines = math.ceil(len(entries) / across)
    return [part.legend(entries.values(), entries, ncols=math.ceil(len(entries) / lines), loc="outside upper left")]


def _panel_lines(drawn: Picture, rows: float | None) -> float:
    """How many lines of text high a panel should be, with its title and its labels."""
    title_lines = max(len(axes.get_title("left").splitlines()) for axes in drawn.panels)
    if drawn.is_empty:
        return title_lines + 4
    if rows:
        return title_lines + 3.5 + 1.5 * rows
    return title_lines + (14 if len(drawn.panels) == 1 else 12)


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
    """Lend empty panels to a `with` block, and make the files as it ends. `rows` sizes a panel for that many labelled
    rows.
    """
    with matplotlib.rc_context(medium.style), warnings.catch_warnings(record=True) as warned:
        # Matplotlib's advice is for programmers, so its warnings are not shown.
        warnings.filterwarnings("ignore", "constrained_layout not applied")
        warnings.filterwarnings("always", "Glyph .* missing")
        figure = Figure((medium.inches, medium.inches), dpi=medium.dpi)
        # A canvas keeps its renderer, and with it the sizes of the texts that it has measured.
        FigureCanvasAgg(figure)
        # The layout keeps room for one text above a figure and one below it, so the words go on nested figures.
        body = figure.add_subfigure(figure.add_gridspec()[0])
        plots = body.add_subfigure(body.add_gridspec()[0])
        titles = panel_titles or [""]
        grid = plots.add_gridspec(math.ceil(len(titles) / columns), columns)
        drawn = Picture(name, words.title, [plots.add_subplot(grid[place]) for place in range(len(titles))])
        room = medium.characters / columns - (26 if rows else 14)
        for axes, title in zip(drawn.panels, titles, strict=True):
            lines = _wrapped(title, room).splitlines()
            axes.set_title("\n".join(lines[:6]), loc="left")
        yield drawn
        drawn.is_empty = not any(axes.has_data() for axes in drawn.panels)
        for axes in drawn.panels:
            axes.set_ylabel(textwrap.fill(axes.get_ylabel(), 22))
            if not axes.has_data():
                axes.text(0.5, 0.5, "not in this run", ha="center", transform=axes.transAxes)
                axes.set_axis_off()

        shown = Words("", conditions=words.conditions) if medium.has_caption else words
        around = [
            _write(figure.suptitle, shown.title, medium, 1.3, fontweight="bold"),
            _write(body.suptitle, shown.subtitle, medium, 1),
            *_add_legend(plots, drawn.panels, medium),
            _write(body.supxlabel, f"{shown.key}\n{shown.conditions}", medium, 0.8, color="#505050"),
            _write(figure.supxlabel, " ".join(shown.caveats), medium, 0.8, color="#7a2e00"),
        ]
        words_inches = sum(artist.get_window_extent().height for artist in around) / medium.dpi
        panels_inches = (2 + grid.nrows * _panel_lines(drawn, rows)) * medium.line_inches
        figure.set_figheight(medium.high_inches or words_inches + panels_inches)
        # A figure that was given the engine would be laid out again for each file.
        padding = 0.3 * medium.line_inches
        ConstrainedLayoutEngine(h_pad=padding, w_pad=padding, hspace=0).execute(figure)

        description = short(" ".join([f"{words.title}.", *words.caveats]), 2000)
        drawn.files = {kind: _render(figure, kind, description) for kind in medium.formats}
        drawn.caption = joined(f"{words.title}.", words.key, *words.caveats)
        drawn.lacks_letters = "Glyph" in str([warning.message for warning in warned])
        drawn.panels = []
