"""Which of a run's settings and arms a picture shows, and how each arm is drawn."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from lab.analysis.findings import Finding
from lab.plan.arms import Arm
from lab.report.canvas import SCREEN, Medium, Picture, pen, picture, short
from lab.report.phrases import arm_name
from lab.report.study import Study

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
