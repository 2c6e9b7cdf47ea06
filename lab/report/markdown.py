"""The answer and its tables, to paste in a ticket."""

from collections.abc import Sequence

from lab.report.study import Study
from lab.report.templating import fill
from lab.report.text import provenance, tables
from lab.report.text.summary import summary


def render(studies: Sequence[Study], names: Sequence[str], prefixes: Sequence[str]) -> str:
    return "\n".join(
        fill(
            "report.md",
            name=name,
            origin=provenance.origin(study),
            caveats=study.caveats,
            summary=summary(study, prefix),
            tables=[*(tables.results(study, one) for one in study.analysis.findings), *tables.rates(study)],
            key=tables.results_key(study),
        )
        for study, name, prefix in zip(studies, names, prefixes, strict=True)
    )
