"""The answer and its tables, to paste in a ticket."""

from collections.abc import Sequence

from lab.report.study import Study, labelled
from lab.report.templating import fill
from lab.report.text import provenance, tables
from lab.report.text.summary import summary


def render(studies: Sequence[Study]) -> str:
    return "\n".join(
        fill(
            "report.md",
            name=name,
            origin=provenance.origin(study),
            summary=summary(study, prefix),
            tables=tables.for_pasting(study)[0] + tables.rates(study),
            key=tables.for_pasting(study)[1],
        )
        for study, name, prefix in labelled(studies)
    )
