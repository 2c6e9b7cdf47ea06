"""Which of a run's settings and states a picture shows."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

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
    # None for all.
    labels: Collection[str] | None = None
    # A run that is under way shows no intervals, which would invite a verdict.
    with_intervals: bool = True

    @classmethod
    def of(cls, study: Study) -> Self:
        """Every setting, with the one that the summary speaks of first."""
        return cls(study, sorted(study.analysis.findings, key=lambda one: one is not study.lead))

    @property
    def titles(self) -> list[str]:
        return [short(self.study.name_of(finding.setting), 180) for finding in self.findings]

    @property
    def series(self) -> list[Series]:
        """A state has the same pen in every picture of every run. The user's own labels take those that are left."""
        states = list(State)
        labels = [label for label in self.study.analysis.states if self.labels is None or label in self.labels]
        free = (
            index
            for index in range(MOST_STATES)
            if index >= len(states) or states[index] not in self.study.analysis.states
        )
        return [
            Series(
                label, short(state_name(label)), pen(states.index(State(label)) if label in states else next(free, 7))
            )
            for label in labels[:MOST_STATES]
        ]

    def picture(
        self, name: str, title: str, titles: Sequence[str] | None = None, *, key: str = "", rows: float | None = None
    ) -> AbstractContextManager[Picture]:
        """A panel for each setting, unless `titles` names others. They stand in one column, to suit a phone."""
        words = Words(title, key=key, caveats=self.study.caveats)
        return picture(name, words, self.titles if titles is None else titles, self.medium, rows=rows)
