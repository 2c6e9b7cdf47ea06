"""The answer and its tables, to paste in a ticket."""

from collections.abc import Sequence

from lab.report.kinds import result_of
from lab.report.study import Study, labelled
from lab.report.templating import fill
from lab.report.text import provenance, tables


def render(studies: Sequence[Study]) -> str:
    sections = []
    for study, name, prefix in labelled(studies):
        result = result_of(study)
        shown, key = result.tables
        shown += tables.rates(study)
        origin = provenance.origin(study)
        sections.append(
            fill("report.md", name=name, origin=origin, summary=result.summary(prefix), tables=shown, key=key)
        )
    return "\n".join(sections)
