"""A recommendation to paste in a ticket: the decision, the saving, the capacity, the slide and the tables."""

from collections.abc import Sequence
from pathlib import Path

from lab.policy import RISK
from lab.report.figures.canvas import SLIDE
from lab.report.figures.curves import MOST_COLUMNS
from lab.report.kinds import result_of, several
from lab.report.kinds.result import Result
from lab.report.study import Study, labelled
from lab.report.templating import fill
from lab.report.text import advice, provenance, tables
from lab.results.derived import publish

_SLIDE = "slide.png"
_DECISION = "Turn KSM on"
_NO_ADVICE = "Not decided, since this run did not measure with ksmd running. ksmlab sweep operator does."


def _recommendation(result: Result, prefix: str) -> dict[str, str | None]:
    """The short answer, with the whole decision first and the side channel last. A topic may have no text."""
    study = result.study
    advised = dict(advice.in_full(study, result.advice, prefix))
    statements: dict[str, str | None] = {_DECISION: advised.get("Advice", _NO_ADVICE)}
    for topic, text in result.summary(prefix):
        if topic not in (_DECISION, "Then", "Next", "Risk"):
            statements[topic] = text
    if lead := study.lead:
        capacity = advice.how_many_fit(result.room(lead, study.savings.get(lead.setting)))
        statements.setdefault("VMs that fit", advised.get("VMs that fit", capacity))
    for topic in ("RAM to keep free", "Settings", "Next"):
        statements[topic] = advised.get(topic)
    return statements | {"Risk": RISK}


def write_slide(studies: Sequence[Study], folder: Path) -> Path:
    picture = several.slide(studies[:MOST_COLUMNS], SLIDE.only("png"))
    return publish(folder, "slide", {_SLIDE: picture.files["png"]})[_SLIDE]


def render(studies: Sequence[Study], slide: str = _SLIDE) -> str:
    """`slide` is the name of the picture's file. It stands in the first section, which compares several runs."""
    sections: list[tuple[str, object, object, str]] = []
    if len(studies) > 1:
        sections.append(("the runs compared", dict(several.summary(studies)), [several.table(studies)], ""))
    for study, name, prefix in labelled(studies):
        result = result_of(study)
        shown, key = result.tables
        footnote = f"{key} {provenance.origin(study)}"
        sections.append((name, _recommendation(result, prefix), shown + tables.rates(study), footnote))
    return fill("report.md", sections=sections, slide=slide)
