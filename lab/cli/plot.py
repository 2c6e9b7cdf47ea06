"""ksmlab plot"""

from pathlib import Path
from typing import Annotated

from lab.cli import options
from lab.cli.options import text
from lab.cli.output import say
from lab.errors import BadInput, BadValue, nearest
from lab.plan.states import State
from lab.plan.values import words


def _words(flag: str, given: str) -> list[str]:
    try:
        return list(dict.fromkeys(words(given)))
    except BadValue as error:
        raise BadInput(f"{flag}: {error.message}", "give it a value, or leave the flag out") from None


def _label(word: str, known: list[str]) -> str:
    for label in (word, word.lower(), State.MERGED if word.lower() == "on" else None):
        if label in known:
            return label
    raise BadInput(f"--ksm: no run has '{word[:40]}'", nearest(word[:40], known))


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
    from lab.report.kinds import several
    from lab.report.study import Study
    from lab.results import files

    kind = out.suffix.lower().removeprefix(".")
    if kind not in ("png", "svg", "pdf"):
        raise BadInput(f"--out: {out.name} does not say which kind of picture", "end it in .png, .svg or .pdf")
    medium = {"slide": SLIDE, "column": COLUMN}[options.choice("--size", size, ("slide", "column"))]
    asked = (
        []
        if show is None
        else [options.choice("--show", one, list(curves.QUANTITIES)) for one in _words("--show", show)]
    )
    studies = [Study.of(run) for run in options.open_runs(runs)]
    known = list(dict.fromkeys(label for study in studies for label in study.analysis.states))
    labels = None if ksm is None else [_label(word, known) for word in _words("--ksm", ksm)]
    made = several.slide(studies, medium.only(kind), list(dict.fromkeys(asked)), title=title, labels=labels)
    if made.is_empty:
        raise BadInput("there is nothing of that kind to draw", "`report --full` shows what a run has")
    files.make_folder(out.parent)
    files.replace(out, made.files[kind])
    say(f"The picture is {out}")
