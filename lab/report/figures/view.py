"""Which of a run's settings and states a picture shows, and under which conditions they were measured."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

from lab.analysis.findings import Finding, analyse
from lab.analysis.post_2015 import cache_conditions
from lab.plan.states import State
from lab.report.figures.canvas import SCREEN, Medium, Picture, Words, pen, picture, short
from lab.report.study import Study, labelled
from lab.report.text.phrases import joined, state_name
from lab.results.settings import Setting
from lab.words import counted

MOST_PANELS = 12
MOST_STATES = 8
_ACCELERATORS: dict[object, str] = {"kvm": "KVM", "tcg": "emulated"}
_LOAD = {"workload": "{} workload", "tool": "{}"}
# Where both levels of hyperthreading share a panel, the colour stays the state's and the dash tells the level.
_SMT_PENS: dict[object, dict[str, Any]] = {
    "on": {"linestyle": "-"},
    "off": {"linestyle": (0, (2, 1)), "markerfacecolor": "white"},
}


def pens_of(labels: Collection[str]) -> dict[str, dict[str, Any]]:
    """Each state has the same pen in every picture, and the user's own labels take those that are left."""
    indexes: dict[str, int] = {state: index for index, state in enumerate(State) if state in labels}
    free = itertools.cycle(index for index in range(MOST_STATES) if index not in indexes.values())
    return {label: pen(indexes[label] if label in indexes else next(free)) for label in labels}


def _conditions(study: Study) -> str:
    """Name the host, the guest and the load, as far as the run knows them. The panels name a factor that it varies."""
    info = study.run.info
    fixed = Setting.with_levels(info.fixed)
    cache_mib = cache_conditions(info, fixed).cache_mib
    clients = fixed["concurrency"]
    guests = [
        "own disk" if fleet.disk else joined(*map(fleet.image.get, ("guest", "release"))).capitalize()
        for fleet in info.fleets
    ]
    return joined(
        # The private kernel calls any CPU "UML".
        "Private kernel" if study.in_private_kernel else info.host.get("cpu"),
        f"{cache_mib:g} MiB cache" if cache_mib else None,
        _ACCELERATORS.get(fixed["accel"]),
        " or ".join(dict.fromkeys(guests)),
        *(words.format(fixed[key]) for key, words in _LOAD.items() if fixed[key]),
        counted(int(clients), "client") if clients else None,
        by=", ",
    )


def conditions_of(studies: Sequence[Study]) -> str:
    """The conditions in one line, or in a line for each run if they differ."""
    lines = {name: _conditions(study) for study, name, _ in labelled(studies)}
    if len(set(lines.values())) == 1:
        return _conditions(studies[0])
    return "\n".join(f"{name}: {line}" for name, line in lines.items() if line)


@dataclass(frozen=True)
class View:
    study: Study
    findings: Sequence[Finding]
    medium: Medium = SCREEN
    # Only the states with these labels are shown; None shows all.
    labels: Collection[str] | None = None
    # A run that is under way shows no intervals, which would invite a verdict.
    with_intervals: bool = True
    # Whether settings that differ only in hyperthreading share a panel.
    joins_smt: bool = False

    def name_of(self, finding: Finding) -> str:
        """Name the setting of a finding's panel."""
        return self.study.name_of(finding.setting, but=["smt"] if self.joins_smt else [])

    def in_panel_of(self, finding: Finding) -> list[Finding]:
        """The findings that are drawn on the same axes as this one, itself among them."""
        if not self.joins_smt:
            return [finding]
        rest = finding.setting.at("smt", None)
        return [other for other in self.study.analysis.findings if other.setting.at("smt", None) == rest]

    @property
    def pens(self) -> dict[str, dict[str, Any]]:
        """The labels of the states to draw, each with its pen."""
        labels = [label for label in self.study.analysis.states if self.labels is None or label in self.labels]
        return pens_of(labels[:MOST_STATES])

    def lines(self, panel: Finding) -> Iterator[tuple[Finding, str, str, dict[str, Any]]]:
        """The lines in a finding's panel: the finding, the state's label, the legend and the pen of each."""
        for finding in self.in_panel_of(panel):
            smt = finding.setting["smt"]
            for label, style in self.pens.items():
                legend = short(state_name(label))
                if self.joins_smt:
                    yield finding, label, f"{legend}, hyperthreading {smt}", style | _SMT_PENS.get(smt, {})
                else:
                    yield finding, label, legend, style

    def picture(
        self, name: str, title: str, titles: Sequence[str] | None = None, *, key: str = "", rows: float | None = None
    ) -> AbstractContextManager[Picture]:
        """A panel for each setting, unless `titles` names others. They stand in one column, to suit a phone."""
        if titles is None:
            titles = [short(self.name_of(finding), 180) for finding in self.findings]
        words = Words(title, key=key, caveats=self.study.caveats, conditions=_conditions(self.study))
        return picture(name, words, titles, self.medium, rows=rows)


def leading(study: Study, panels: int, medium: Medium, labels: Collection[str] | None = None) -> View:
    """A view of the run's first settings, in which both levels of hyperthreading share a panel."""
    by_panel: dict[Setting, Finding] = {}
    for finding in study.lead_first:
        by_panel.setdefault(finding.setting.at("smt", None), finding)
    return View(study, list(by_panel.values())[:panels], medium, labels, joins_smt="smt" in study.analysis.grid)


def at_common_counts(studies: Sequence[Study]) -> Sequence[Study]:
    """Cut the runs to the numbers of VMs that all have, so that like stands beside like.

    They stay whole if they have none in common, or if one has a RAM limit, where the last count is the result.
    """
    common = set.intersection(*({row.vms for row in study.valid} for study in studies))
    if len(studies) == 1 or not common or any(study.has("fits") for study in studies):
        return studies
    compared = tuple(sorted(common.intersection(*(study.analysis.contrast.vms or () for study in studies))))
    cut = []
    for study in studies:
        rows = [row for row in study.rows if row.vms in common]
        contrast = study.analysis.contrast.model_copy(update={"vms": compared})
        analysis = analyse(rows, study.run.info.model_copy(update={"contrast": contrast}))
        cut.append(replace(study, rows=rows, analysis=analysis))
    return cut
