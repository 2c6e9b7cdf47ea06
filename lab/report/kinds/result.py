"""What the terminal, the page, the paper and the JSON ask of a run, whatever its kind."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

from lab.analysis.advice import Advice, advise
from lab.analysis.capacity import Room
from lab.analysis.findings import Finding
from lab.analysis.gaps import Gap
from lab.analysis.intervals import Interval
from lab.analysis.saving import Saving
from lab.report.figures.canvas import Picture
from lab.report.figures.curves import Column
from lab.report.figures.view import View
from lab.report.settings_files import settings_files
from lab.report.study import Study
from lab.report.text import advice, conditions, findings
from lab.report.text.method import method
from lab.report.text.phrases import Statement, TextTable, stated

# The values of a chart, keyed by the line's name and then by the number of VMs.
Lines = Mapping[str, Mapping[int, float]]


class Brief(NamedTuple):
    """A run in one row of a table of runs or hosts."""

    setting: str
    memory: str
    speed: str
    # The change in speed, if it may be drawn.
    effect: Interval | None = None


@dataclass(frozen=True)
class Result(ABC):
    study: Study

    @property
    def design(self) -> str:
        """What the method's paragraph adds for this kind."""
        return ""

    @cached_property
    def advice(self) -> Advice | None:
        """Whether to turn KSM on. It is None without a scanning state, since no other stands for a host with KSM on."""
        study = self.study
        if study.analysis.scanning is None:
            return None
        return advise(study.run.info, study.rates, self.room, emulated=study.emulated)

    @property
    def gaps(self) -> list[Gap]:
        return self.study.gaps

    @property
    def notes(self) -> list[str | None]:
        """The sentences that say what the run lacks, and what may have disturbed it."""
        return [self.partial_run, conditions.gaps_in_short(self.gaps), conditions.warned_in_short(self.study)]

    @property
    def findings(self) -> list[Statement]:
        lacks = stated("Partial run", self.partial_run) + conditions.gaps_in_full(self.gaps)
        return findings.told_apart(self.own_findings + lacks + conditions.warned_in_full(self.study))

    def answer(self, prefix: str = "") -> list[Statement]:
        """The full answer. `prefix` starts the names of the run's files in a report on several runs."""
        return self.findings + advice.in_full(self.study, self.advice, prefix)

    @property
    def method(self) -> str:
        return method(self.study, self.advice, self.design)

    @property
    def settings_files(self) -> dict[str, str]:
        return settings_files(self.study, self.advice)

    @abstractmethod
    def room(self, finding: Finding, saving: Saving | None) -> Room:
        """How many VMs fit in the finding's state and in its baseline."""

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    @abstractmethod
    def partial_run(self) -> str | None: ...

    @abstractmethod
    def summary(self, prefix: str = "") -> list[Statement]:
        """The short answer."""

    @property
    @abstractmethod
    def own_findings(self) -> list[Statement]: ...

    @property
    @abstractmethod
    def for_a_paper(self) -> list[str | None]:
        """The result in a few sentences."""

    @property
    @abstractmethod
    def brief(self) -> Brief: ...

    @abstractmethod
    def against(self, first: Self) -> str:
        """How it differs from another run of its kind."""

    @property
    @abstractmethod
    def short_tables(self) -> tuple[list[TextTable], str]:
        """The table that goes with the short answer, if there is one yet, and its key."""

    @property
    def tables(self) -> tuple[list[TextTable], str]:
        """The tables to paste elsewhere, which cover every state under every setting, and their key."""
        return self.short_tables

    @property
    @abstractmethod
    def chart(self) -> dict[str, Lines]:
        """The terminal's panels, by their titles."""

    @property
    @abstractmethod
    def quantities(self) -> list[str]:
        """The quantities that the slide shows unless others are asked for."""

    @abstractmethod
    def columns(self, view: View, names: Sequence[str]) -> list[Column]:
        """The run's columns in a slide."""

    @abstractmethod
    def lead_pictures(self, view: View, drawn: Mapping[str, Picture]) -> list[Picture]:
        """The pictures for the top of the page. `drawn` has the pictures of this view that exist already."""

    @abstractmethod
    def own_pictures(self, view: View) -> list[Picture]:
        """The pictures that only this kind has."""

    @abstractmethod
    def own_fields(self) -> dict[str, Any]:
        """The fields of the JSON that only this kind fills."""

    @property
    def shows_speeds(self) -> bool:
        return True

    @property
    def level_tables(self) -> list[TextTable]:
        return []

    @property
    def beside_2015(self) -> list[Statement]:
        return []

    @property
    def repeats_needed(self) -> int | None:
        return None
