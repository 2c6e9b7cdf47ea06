"""Speed and RAM against the number of VMs, with KSM and without."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from lab.analysis.capacity import Room, extrapolated
from lab.analysis.findings import Finding
from lab.analysis.saving import Saving
from lab.report import means
from lab.report.figures import curves, settings
from lab.report.figures.canvas import Picture
from lab.report.figures.view import View
from lab.report.kinds.result import Brief, Lines, Result
from lab.report.text import comparison, fields, findings, post_2015, tables
from lab.report.text.phrases import Statement, TextTable, state_name
from lab.report.text.summary import summary


class Curve(Result):
    def room(self, finding: Finding, saving: Saving | None) -> Room:
        return extrapolated(finding.table, saving, self.study.run.info)

    @property
    def title(self) -> str:
        return findings.title(self.study, self.study.lead)[0]

    @property
    def partial_run(self) -> str | None:
        planned = self.study.run.info.measurements
        valid = len(self.study.valid)
        if planned and valid < planned:
            return f"The run has only {valid} of {planned} planned measurements."
        return None

    def summary(self, prefix: str = "") -> list[Statement]:
        return summary(self.study, self.advice, self.notes, prefix)

    @property
    def own_findings(self) -> list[Statement]:
        return findings.in_full(self.study)

    @property
    def for_a_paper(self) -> list[str | None]:
        lead = self.study.lead
        _, speed = findings.title(self.study, lead)
        confidence = (
            f"That range is a {lead.confidence} interval." if lead and lead.effect and lead.effect.low else None
        )
        return [findings.memory(self.study, lead), speed, confidence]

    @property
    def brief(self) -> Brief:
        lead = self.study.lead
        if lead is None:
            return Brief("", "Not measured.", findings.speed(lead))
        saving = self.study.savings.get(lead.setting)
        memory = f"{findings.fall_in_ram(self.study, saving)}." if saving else "Not measured."
        effect = None if lead.failures.lopsided else lead.effect
        return Brief(self.study.name_of(lead.setting), memory, findings.speed_line(self.study, lead), effect)

    def against(self, first: Self) -> str:
        return comparison.difference(first.study, self.study)

    @property
    def short_tables(self) -> tuple[list[TextTable], str]:
        study = self.study
        return [tables.curve(study, study.lead)] if study.lead else [], tables.curve_key(study)

    @property
    def tables(self) -> tuple[list[TextTable], str]:
        study = self.study
        if len(study.analysis.states) <= 2:
            return [tables.curve(study, finding) for finding in study.analysis.findings], tables.curve_key(study)
        return [tables.results(study, finding) for finding in study.analysis.findings], tables.results_key(study)

    @property
    def chart(self) -> dict[str, Lines]:
        study = self.study
        speeds = {}
        rams = {}
        if study.lead:
            for label in study.analysis.states:
                curve = means.of_state(study, study.lead, label)
                speeds[state_name(label)] = {mean.vms: mean.rps.estimate for mean in curve}
                rams[state_name(label)] = {mean.vms: mean.ram_mib.estimate for mean in curve if mean.ram_mib}
        return {"requests a second": speeds, "RAM in use, MiB": rams}

    @property
    def quantities(self) -> list[str]:
        has_memory = self.study.has(self.study.ram_field) or self.study.has("saved_mib")
        return ["throughput", "memory"] if has_memory else ["throughput"]

    def columns(self, view: View, names: Sequence[str]) -> list[curves.Column]:
        return curves.columns_of(view, names)

    def lead_pictures(self, view: View, drawn: Mapping[str, Picture]) -> list[Picture]:
        return [drawn.get(name) or curves.alone(view, name) for name in self.quantities]

    def own_pictures(self, view: View) -> list[Picture]:
        return [settings.draw(view)] if self.study.level_effects else []

    def own_fields(self) -> dict[str, Any]:
        return {"effects": fields.effects(self.study, self.study.level_effects.values())}

    @property
    def level_tables(self) -> list[TextTable]:
        return tables.level_effects(self.study)

    @property
    def beside_2015(self) -> list[Statement]:
        return post_2015.beside_2015(self.study)

    @property
    def repeats_needed(self) -> int | None:
        return self.study.lead.repeats_needed if self.study.lead else None
