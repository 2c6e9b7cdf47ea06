"""How many VMs fit in a RAM limit, with KSM, with its rivals, and after a burst of writes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from lab.analysis.capacity import Room, measured
from lab.analysis.density import Climb, at_once, climbs_of, ranked, survivors
from lab.analysis.findings import Finding
from lab.analysis.gaps import Gap
from lab.analysis.saving import Saving
from lab.report.figures import curves
from lab.report.figures import density as drawing
from lab.report.figures.canvas import Picture
from lab.report.figures.view import View
from lab.report.kinds.result import Brief, Lines, Result
from lab.report.text import density, fields, findings
from lab.report.text.density import Ranking
from lab.report.text.phrases import Statement, TextTable, joined, stated


class Density(Result):
    @cached_property
    def climbs(self) -> list[Climb]:
        return climbs_of(self.study.rows, self.study.run.info, self.study.bursts)

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking(self.study, self.climbs)

    def room(self, finding: Finding, saving: Saving | None) -> Room:
        climbs = {climb.label: climb for climb in self.climbs if climb.setting == finding.setting}
        room = Room(max(finding.table.all_counts))
        if finding.baseline in climbs and finding.label in climbs:
            room = measured(climbs[finding.baseline], climbs[finding.label], saving)
        return room._replace(has_gaps=any(climb.lacks_burst or climb.was_given_up for climb in self.climbs))

    @property
    def gaps(self) -> list[Gap]:
        """The study's gaps, and each planned burst that has no result."""
        study = self.study
        bursts = []
        for climb in self.climbs:
            if climb.lacks_burst:
                lost = [
                    record
                    for record in study.given_up
                    if record.kind == "burst" and climb.is_of(record.levels, record.label)
                ]
                levels = climb.setting.levels(study.analysis.grid)
                bursts.append(Gap("burst", levels, climb.label, climb.fits, lost[-1].problems if lost else []))
        return study.gaps + bursts

    @property
    def design(self) -> str:
        return joined(
            "The web VMs, QEMU included, shared one cgroup whose RAM was limited. KSM's own records and any pool of"
            " zswap or zram counted against the limit. VMs were added one at a time, each after the last was warm and,"
            " with KSM, merged.",
            self.ranking.key,
            self.ranking.doubt,
        )

    @property
    def title(self) -> str:
        return self.ranking.headline

    @property
    def partial_run(self) -> str | None:
        return "The run is unfinished." if self.study.run.info.finished is False else None

    def summary(self, prefix: str = "") -> list[Statement]:
        return self.ranking.in_short + stated("Note", *self.study.caveats, self.ranking.doubt, *self.notes)

    @property
    def shows_speeds(self) -> bool:
        return not self.study.in_private_kernel

    @property
    def own_findings(self) -> list[Statement]:
        """The levels reach different counts, so they are ranked by those counts instead of by their effects."""
        other_findings = findings.in_full if self.shows_speeds else findings.saved
        return self.ranking.in_full + other_findings(self.study)

    @property
    def for_a_paper(self) -> list[str | None]:
        return [text for _, text in self.ranking.in_short]

    @property
    def brief(self) -> Brief:
        memory = f"{self.title}."
        if burst := self.ranking.burst(self.ranking.ksm):
            memory += f" After a burst of writes: {burst}"
        return Brief("", joined(memory, self.ranking.risk), self.ranking.speed or "Not measured.")

    def against(self, first: Self) -> str:
        return f"{self.title}. The other: {first.title}."

    @property
    def short_tables(self) -> tuple[list[TextTable], str]:
        return [self.ranking.table] if self.climbs else [], self.ranking.key

    @property
    def chart(self) -> dict[str, Lines]:
        rams = {}
        speeds = {}
        for climb in self.climbs:
            name = f"{drawing.legend(self.ranking, climb)} ({self.ranking.end_of(climb).label})"
            rams[name] = drawing.ram_in_use(climb)
            speeds[name] = climb.curve("rps")
        for climb in self.climbs:
            ends = (1, max(row.vms for row in self.study.valid))
            rams[f"limit: {density.size(climb.limit_mib)}"] = dict.fromkeys(ends, climb.limit_mib)
        return {"RAM in use, MiB": rams, "requests a second": speeds if self.shows_speeds else {}}

    @property
    def quantities(self) -> list[str]:
        return ["throughput", "memory"] if self.shows_speeds else ["memory"]

    def columns(self, view: View, names: Sequence[str]) -> list[curves.Column]:
        if not set(names) <= {"memory", *drawing.SPEEDS}:
            return curves.columns_of(view, names)
        return [drawing.column(self.ranking, view.labels, names)]

    def _slide(self, view: View, name: str, names: Sequence[str], title: str | None = None) -> Picture:
        slide = curves.side_by_side([self.study], view.medium, names, title=title, columns_of=self.columns)
        return replace(slide, name=name)

    def lead_pictures(self, view: View, drawn: Mapping[str, Picture]) -> list[Picture]:
        return [self._slide(view, name, [name], title="") for name in self.quantities]

    def own_pictures(self, view: View) -> list[Picture]:
        # The second takes the place of the curve's picture of that name, which knows nothing of the limit.
        pictures = [self._slide(view, "density", self.quantities), self._slide(view, "memory", ["memory"])]
        if self.study.bursts:
            pictures.append(drawing.bursts(self.ranking, view))
        return pictures

    def own_fields(self) -> dict[str, Any]:
        return {"density": [self._fields(climb) for climb in ranked(self.climbs)]}

    def _fields(self, climb: Climb) -> dict[str, Any]:
        speed = self.ranking.cost(climb)
        burst = None
        if climb.burst:
            burst = climb.burst.model_dump(exclude={"levels", "label"})
            burst["fits"], burst["at_least"] = survivors(climb, self.climbs)
        return {
            **climb.setting.levels(["swap", "free_page_reporting", *self.study.analysis.grid]),
            "label": climb.label,
            "ksm": climb.state,
            "ram_limit_mib": climb.limit_mib,
            "fits": climb.fits,
            "at_least": climb.at_least,
            "in_doubt": climb.ends_in_doubt,
            "failed_by": climb.wall.failed_by if climb.wall else None,
            "failed_at": climb.wall.vms if climb.wall else None,
            "fits_at_once": at_once(climb, self.climbs),
            "side_channel": climb.state.treatment.shares,
            "speed": fields.ratio(speed) if speed else None,
            "burst": burst,
        }
