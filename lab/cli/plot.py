"""ksmlab plot"""

import logging
from itertools import chain
from pathlib import Path
from typing import Annotated

from lab.cli import options
from lab.cli.options import text
from lab.errors import BadInput, located, nearest
from lab.plan.states import State
from lab.plan.values import pick, words

log = logging.getLogger(__name__)


def _label(word: str, known: list[str]) -> str:
    """Find the state that a word of --ksm names, in any case and with `on` for `merged`."""
    spellings = [word, word.lower()]
    if word.lower() == "on":
        spellings.append(State.MERGED)
    for label in spellings:
        if label in known:
            return label
    raise BadInput(f"no run has '{word[:40]}'", nearest(word[:40], known))


def plot(
    out: Annotated[Path, text("FILE", "The picture to write: a .png, .svg or .pdf.")],
    runs: options.Runs = None,
    show: Annotated[
        str | None, text("NAMES", "Of throughput, memory, ratio, saving, latency, cpu. Default: throughput,memory.")
    ] = None,
    size: Annotated[str, text("slide|column", "16:9 and 1920 px wide, or a paper's column. Default: slide.")] = "slide",
    title: Annotated[str | None, text("TEXT", "In place of the finding. Empty for none.")] = None,
    ksm: Annotated[str | None, text("STATES", "Draw only these, such as off,on.")] = None,
) -> None:
    """Draw speed and RAM against the number of VMs, for a slide or a paper. Several runs stand side by side."""
    from lab.report.figures import curves
    from lab.report.figures.canvas import COLUMN, SLIDE
    from lab.report.figures.view import MOST_STATES
    from lab.report.kinds import several
    from lab.report.study import Study

    kind = options.picture_kind(out)
    medium = {"slide": SLIDE, "column": COLUMN}[options.choice("--size", size, ("slide", "column"))]
    with located("--show"):
        names = [] if show is None else [pick(word, curves.QUANTITIES) for word in words(show)]
    studies = [Study.of(run) for run in options.open_runs(runs)]
    known = list(dict.fromkeys(chain.from_iterable(study.analysis.states for study in studies)))
    with located("--ksm"):
        labels = None if ksm is None else {_label(word, known) for word in words(ksm)}
    picture = several.slide(studies, medium.only(kind), list(dict.fromkeys(names)), title=title, labels=labels)
    if picture.is_empty:
        raise BadInput("there is nothing of that kind to draw", "`report --full` shows what a run has")
    if len(labels or known) > MOST_STATES:
        log.warning("a picture has room for only %d states of a run\nfix: choose them with --ksm", MOST_STATES)
    if picture.lacks_letters and kind != "svg":
        log.warning(
            "the picture's font lacks some of its letters, which are drawn as boxes\n"
            "fix: end --out in .svg, whose text is drawn in the fonts of the program that shows it"
        )
    options.write_picture(out, picture.files[kind])
