"""The answer and its tables, to paste in a ticket."""

from collections.abc import Sequence

from lab.report.kinds import result_of
from lab.report.study import Study, labelled
from lab.report.templating import fill
from lab.report.text import provenance, tables


def _section(study: Study, name: str, prefix: str) -> str:
    result = result_of(study)
    shown, key = result.tables
    origin = provenance.origin(study)
    return fill(
        "report.md",
        name=name,
        origin=origin,
        summary=result.summary(prefix),
        tables=shown + tables.rates(study),
        key=key,
    )


def render(studies: Sequence[Study]) -> str:
    return "\n".join(_section(*run) for run in labelled(studies))
