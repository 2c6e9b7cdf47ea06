"""Several runs in one table, and how their results differ from the first's."""

from collections.abc import Sequence

from lab.analysis.comparison import ratio_of_effects
from lab.analysis.saving import used
from lab.report.study import Study, caveats_of, labelled
from lab.report.text import density, findings, provenance
from lab.report.text.phrases import Statement, TextTable, change, mib, stated, vms
from lab.words import some_of


def table(studies: Sequence[Study]) -> TextTable:
    rows = []
    for study, name, _ in labelled(studies):
        lead = study.lead
        saving = study.savings.get(lead.setting) if lead else None
        setting = study.name_of(lead.setting) if lead else ""
        memory = f"{findings.fall_in_ram(saving)}." if saving else "Not measured."
        if study.climbs:
            rows.append([name, f"{density.headline(study)}.", density.speed(study) or "Not measured."])
        else:
            rows.append([f"{name} ({setting})" if setting else name, memory, findings.speed(lead)])
    return TextTable("", ["Run", "Memory", "Speed"], rows, (0, 1, 2))


def _saved_mib(study: Study, count: int) -> float | None:
    analysis, lead = study.analysis, study.lead
    fall = used(lead.table, analysis.merged or "", analysis.unmerged or "", count) if lead else None
    return -fall.estimate if fall else None


def _memory(first: Study, other: Study) -> str | None:
    for count in reversed(first.lead.table.all_counts if first.lead else []):
        before, after = _saved_mib(first, count), _saved_mib(other, count)
        if before is not None and after is not None:
            return f"With {vms([count])} KSM saved {mib(after)} MiB instead of {mib(before)}."
    return None


def _speed(first: Study, other: Study) -> str | None:
    found = ratio_of_effects(first.lead, other.lead) if first.lead and other.lead else None
    if found is None:
        return None
    if found.low is None:
        return f"Too early to compare the speeds: {change(found)}."
    says = {1: "KSM does better for speed", -1: "KSM does worse for speed", 0: "No clear difference in speed"}
    return f"{says[found.direction]}: {change(found)}."


def _difference(first: Study, other: Study) -> str:
    if (first.analysis.label, first.analysis.baseline) != (other.analysis.label, other.analysis.baseline):
        return "They compare different states of KSM."
    said = " ".join(filter(None, [_memory(first, other), _speed(first, other)]))
    return said or "They have no number of VMs in common."


def summary(studies: Sequence[Study]) -> list[Statement]:
    (first, first_name, _), *others = labelled(studies)
    keys = [
        row[0] for row in provenance.differences(studies).rows if row[0] not in ("started", "plan.seed", "finished")
    ]
    asked = [key.removeprefix("plan.") for key in keys if key.startswith("plan.")]
    return [
        *(Statement(f"{name} against {first_name}", _difference(first, study)) for study, name, _ in others),
        *stated("They differ in", f"{some_of(asked or keys, 5)}." if keys else None),
        *stated("Note", *caveats_of(studies)),
    ]
