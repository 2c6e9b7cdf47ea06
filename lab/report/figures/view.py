"""Which of a run's settings and states a picture shows."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

from lab.analysis.findings import Finding
from lab.plan.states import State
from lab.report.figures.canvas import SCREEN, Medium, Picture, Words, pen, picture, short
from lab.report.study import Study
from lab.report.text.phrases import state_name

MOST_PANELS = 12
MOST_STATES = 8


class Series(NamedTuple):
    label: str
    legend: str
    pen: dict[str, Any]


@dataclass(frozen=True)
class View:
    study: Study
    findings: Sequence[Finding]
    medium: Medium = SCREEN
    # Only the states with these labels are shown; None shows all.
    labels: Collection[str] | None = None
    # A run that is under way shows no intervals, which would invite a verdict.
    with_intervals: bool = True

    @property
    def titles(self) -> list[str]:
        return [short(self.study.name_of(finding.setting), 180) for finding in self.findings]

    @property
    def series(self) -> list[Series]:
        """The states to draw. Each has the same pen in every picture, and the user's own labels take those left."""
        pens: dict[str, int] = {state: index for index, state in enumerate(State)}
        taken = {pens.get(label) for label in self.study.analysis.states}
        free = (index for index in range(MOST_STATES) if index not in taken)
        labels = [label for label in self.study.analysis.states if self.labels is None or label in self.labels]
        series = []
        for label in labels[:MOST_STATES]:
            index = pens[label] if label in pens else next(free, MOST_STATES - 1)
            series.append(Series(label, short(state_name(label)), pen(index)))
        return series

    def picture(
        self, name: str, title: str, titles: Sequence[str] | None = None, *, key: str = "", rows: float | None = None
    ) -> AbstractContextManager[Picture]:
        """A panel for each setting, unless `titles` names others. They stand in one column, to suit a phone."""
        words = Words(title, key=key, caveats=self.study.caveats)
        return picture(name, words, self.titles if titles is None else titles, self.medium, rows=rows)
