"""What all pictures share: colours, type sizes, the caveats beneath, and the two file formats."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from lab.results import files

# Okabe and Ito's colours, which stay apart under every common colour blindness. Shape and dash repeat the difference.
_COLOURS = ("#000000", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#666666")
_MARKERS = "os^DvP*X"
_DASHES = ("-", "-", "--", ":", "-.")
_STYLE: dict[Any, Any] = {
    "font.size": 13,
    "axes.titlesize": 13,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e4e4e4",
    "axes.axisbelow": True,
    "lines.linewidth": 2.2,
    "legend.frameon": False,
    # A label is text, even with dollar signs in it.
    "text.parse_math": False,
    # The same data give the same file.
    "svg.hashsalt": "ksmlab",
}


def pen(index: int) -> dict[str, Any]:
    return {"color": _COLOURS[index % 8], "marker": _MARKERS[index % 8], "linestyle": _DASHES[index % 5]}


@dataclass
class Picture:
    name: str
    title: str
    panels: list[Axes] = field(default_factory=list)
    png: bytes = b""
    svg: bytes = b""


def save(picture: Picture, folder: Path, prefix: str = "") -> Picture:
    files.make_folder(folder)
    files.replace(folder / f"{prefix}{picture.name}.png", picture.png)
    files.replace(folder / f"{prefix}{picture.name}.svg", picture.svg)
    return picture


def short(text: str, width: int = 28) -> str:
    """A user's label, fit for a legend. Matplotlib would hide one that starts with an underscore."""
    text = "".join(character if character.isprintable() else " " for character in text)
    # Labels that begin alike are told apart by their ends.
    half = (width - 3) // 2
    return " " * text.startswith("_") + (text if len(text) <= width else f"{text[:half]}...{text[-half:]}")


def count_axis(axes: Axes, counts: Sequence[int], label: str = "web VMs") -> None:
    axes.set_xlabel(label)
    if len(counts) == 1:
        axes.set_xlim(counts[0] - 1, counts[0] + 1)
    if 0 < len(counts) <= 16 and max(counts) <= 24:
        axes.set_xticks(counts)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _render(figure: Figure, kind: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=130, **options)
    return buffer.getvalue()


def _add_legend(panels: Sequence[Axes]) -> None:
    """One for all the panels, above the first one's title."""
    handles = {
        (text, to_hex(line.get_color())): line
        for axes in panels
        for line in axes.get_lines()
        if not (text := str(line.get_label())).startswith("_")
    }
    if not handles:
        return
    first, texts = panels[0], [text for text, _ in handles]
    title_points = 18 * len(first.get_title("left").splitlines())
    above = first.transAxes + ScaledTranslation(0, title_points / 72, first.figure.dpi_scale_trans)
    columns = 4 if max(map(len, texts)) < 10 else 2
    place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0.1}
    first.legend(handles.values(), texts, ncols=columns, bbox_transform=above, **place)


def share_scale(panels: Sequence[Axes]) -> None:
    """Panels of one quantity can be compared by eye only on one scale."""
    limits = [end for axes in panels if axes.has_data() for end in axes.get_ylim()]
    for axes in panels if limits else ():
        axes.set_ylim(min(limits), max(limits))


@contextmanager
def picture(
    name: str, title: str, panel_titles: Sequence[str], caveats: Sequence[str], *, panel_inches: float | None = None
) -> Iterator[Picture]:
    """Panels stand one above the other, so that they stay legible on a phone. The files are made as the block ends."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        notes = [line for caveat in caveats for line in textwrap.wrap(caveat, 78)]
        titles = list(panel_titles) or [""]
        height = panel_inches or (3.7 if len(titles) == 1 else 2.9)
        figure = Figure(figsize=(7.6, 1.1 + height * len(titles) + 0.2 * len(notes)))
        figure.set_layout_engine("constrained")
        figure.suptitle(title, fontweight="bold", fontsize=15, x=0.01, ha="left")
        figure.supxlabel("\n".join(notes), fontsize=11, color="#7a2e00", x=0.01, ha="left")
        made = Picture(name, title, [figure.add_subplot(len(titles), 1, row + 1) for row in range(len(titles))])
        for axes, panel_title in zip(made.panels, titles, strict=True):
            axes.set_title(textwrap.fill(short(panel_title, 180), 62), loc="left")
        yield made
        for axes in made.panels:
            if not axes.has_data():
                axes.text(0.5, 0.5, "not available in this run", ha="center", transform=axes.transAxes)
                axes.set_axis_off()
        _add_legend(made.panels)
        made.png = _render(figure, "png")
        figure.set_layout_engine("none")
        made.svg = _render(
            figure, "svg", metadata={"Date": None, "Creator": None, "Title": f"{title}. {' '.join(caveats)}"}
        )
        made.panels = []
