"""What all pictures share: the settings and arms shown, colours, type sizes, caveats and file formats."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from lab.analysis.findings import Finding
from lab.plan.arms import Arm
from lab.report.study import Study
from lab.report.text.phrases import arm_name

# Okabe and Ito's colours, which stay apart under every common colour blindness. Shape and dash repeat the difference.
_COLOURS = ("#000000", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#666666")
_MARKERS = "os^DvP*X"
_DASHES = ((0, (4, 2)), "-", ":", "-.", (0, (8, 2)), (0, (4, 1, 1, 1, 1, 1)), (0, (1, 3)), (0, (2, 1)))
_STYLE: dict[Any, Any] = {
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e4e4e4",
    "axes.axisbelow": True,
    # Arms that agree lie on one another, and must show through.
    "markers.fillstyle": "none",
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
    # A paper has a caption for it.
    shows_title: bool

    @property
    def line_inches(self) -> float:
        return 1.25 * self.points / 72

    @property
    def characters(self) -> int:
        """About how many fit in a line."""
        return int(self.inches * 72 / (0.56 * self.points))

    @property
    def style(self) -> dict[Any, Any]:
        sizes = {
            "font.size": 1,
            "legend.fontsize": 0.92,
            "lines.linewidth": 0.15,
            "lines.markersize": 0.6,
            "lines.markeredgewidth": 0.12,
        }
        return _STYLE | {key: share * self.points for key, share in sizes.items()}


SCREEN = Medium(7, 13, ("png", "svg"), shows_title=True)
INLINE = Medium(7, 13, ("svg",), shows_title=True)
# The narrower of ACM's and IEEE's columns.
COLUMN = Medium(3.33, 8, ("pdf",), shows_title=False)


def pen(index: int) -> dict[str, Any]:
    return {"color": _COLOURS[index % 8], "marker": _MARKERS[index % 8], "linestyle": _DASHES[index % 8]}


@dataclass
class Picture:
    name: str
    title: str
    panels: list[Axes] = field(default_factory=list)
    # By their format.
    files: dict[str, bytes] = field(default_factory=dict)
    is_empty: bool = False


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


def _render(figure: Figure, kind: str, title: str) -> bytes:
    buffer = io.BytesIO()
    # Without a date, the same data give the same file.
    metadata = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}.get(kind)
    figure.savefig(buffer, format=kind, dpi=130, metadata=metadata and {"Title": title, **metadata})
    figure.set_layout_engine("none")
    return buffer.getvalue()


def _add_legend(figure: SubFigure, panels: Sequence[Axes], medium: Medium) -> int:
    """One for all the panels, above them. Returns its rows."""
    seen = {}
    for axes in panels:
        for handle, text in zip(*axes.get_legend_handles_labels(), strict=True):
            seen[text, handle.get_color() if isinstance(handle, Line2D) else None] = handle
    if not seen:
        return 0
    style: dict[str, Any] = {"loc": "outside upper left", "columnspacing": 1.2, "handlelength": 2.6, "borderpad": 0.2}
    for columns in range(min(4, len(seen)), 0, -1):
        legend = figure.legend(seen.values(), [text for text, _ in seen], ncols=columns, **style)
        if columns == 1 or legend.get_window_extent().width < 0.97 * medium.inches * figure.dpi:
            break
        legend.remove()
    return math.ceil(len(seen) / columns)


def share_scale(panels: Sequence[Axes]) -> None:
    """Panels of one quantity can be compared by eye only on one scale."""
    limits = [end for axes in panels if axes.has_data() for end in axes.get_ylim()]
    for axes in panels if limits else ():
        axes.set_ylim(min(limits), max(limits))


@contextmanager
def picture(
    name: str,
    title: str,
    panel_titles: Sequence[str],
    caveats: Sequence[str],
    *,
    rows: float | None = None,
    medium: Medium = SCREEN,
) -> Iterator[Picture]:
    """Panels stand one above the other, so that they stay legible on a phone. The files are made as the block ends.

    `rows` sizes a panel for that many labelled rows.
    """
    with matplotlib.rc_context(medium.style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        notes = [line for caveat in caveats for line in textwrap.wrap(caveat, int(1.2 * medium.characters))]
        titles = [textwrap.fill(short(text, 180), medium.characters - 12) for text in panel_titles] or [""]
        figure = Figure((medium.inches, medium.inches), layout="constrained")
        if medium.shows_title:
            figure.suptitle(title, fontweight="bold", fontsize="large", x=0.01, ha="left")
        if notes:
            figure.supxlabel("\n".join(notes), fontsize="small", color="#7a2e00", x=0.01, ha="left")
        body = figure.add_subfigure(figure.add_gridspec()[0])
        made = Picture(name, title, [body.add_subplot(len(titles), 1, row + 1) for row in range(len(titles))])
        for axes, panel_title in zip(made.panels, titles, strict=True):
            axes.set_title(panel_title, loc="left")
        yield made
        made.is_empty = not any(axes.has_data() for axes in made.panels)
        for axes in made.panels:
            axes.set_ylabel(textwrap.fill(axes.get_ylabel(), 24))
            if not axes.has_data():
                axes.text(0.5, 0.5, "not available in this run", ha="center", transform=axes.transAxes)
                axes.set_axis_off()
        panel_lines = 2 if made.is_empty else 2.5 + 1.5 * rows if rows else 13 if len(titles) == 1 else 11.5
        lines = panel_lines * len(titles) + sum(len(text.splitlines()) for text in titles) + 0.85 * len(notes)
        lines += 2 + 1.1 * _add_legend(body, made.panels, medium)
        figure.set_figheight(lines * medium.line_inches)
        made.files = {kind: _render(figure, kind, f"{title}. {' '.join(caveats)}") for kind in medium.formats}
        made.panels = []


MOST_PANELS = 12
MOST_ARMS = 8


class Series(NamedTuple):
    label: str
    legend: str
    pen: dict[str, Any]


@dataclass(frozen=True)
class View:
    study: Study
    findings: Sequence[Finding]
    medium: Medium = SCREEN

    @classmethod
    def of(cls, study: Study) -> Self:
        """Every setting, the headline first."""
        return cls(study, sorted(study.analysis.findings, key=lambda one: one is not study.analysis.headline))

    @property
    def titles(self) -> list[str]:
        return [self.study.name_of(finding.setting) for finding in self.findings]

    @property
    def series(self) -> list[Series]:
        arms = dict(list(self.study.analysis.arms.items())[:MOST_ARMS])
        plain = all(label == arm for label, arm in arms.items())
        return [
            Series(label, arm_name(short(label, 16), arm), pen(list(Arm).index(arm) if plain else place))
            for place, (label, arm) in enumerate(arms.items())
        ]

    def picture(
        self, name: str, title: str, titles: Sequence[str] | None = None, *, rows: float | None = None
    ) -> AbstractContextManager[Picture]:
        """A panel for each setting, unless `titles` names others."""
        panels = self.titles if titles is None else titles
        return picture(name, title, panels, self.study.caveats, rows=rows, medium=self.medium)
