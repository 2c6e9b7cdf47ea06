"""How one run's curves differ from another's. Both must be cut to the counts that they have in common."""

from lab.analysis.comparison import ratio_of_effects
from lab.report.study import Study
from lab.report.text.phrases import change, joined, mib, vms


def _memory(first: Study, other: Study) -> str | None:
    before, after = (study.savings.get(study.lead.setting) if study.lead else None for study in (first, other))
    if before and after and before.vms == after.vms:
        return f"With {vms([after.vms])} KSM saved {mib(after.mib)} MiB instead of {mib(before.mib)}."
    return None


def _speed(first: Study, other: Study) -> str | None:
    ratio = ratio_of_effects(first.lead, other.lead) if first.lead and other.lead else None
    if ratio is None:
        return None
    if ratio.low is None:
        return f"Too early to compare the speeds: {change(ratio)}."
    wording = {1: "KSM does better for speed", -1: "KSM does worse for speed", 0: "No clear difference in speed"}
    return f"{wording[ratio.direction]}: {change(ratio)}."


def difference(first: Study, other: Study) -> str:
    if (first.analysis.label, first.analysis.baseline) != (other.analysis.label, other.analysis.baseline):
        return "They compare different states of KSM."
    return joined(_memory(first, other), _speed(first, other)) or "They have no number of VMs in common."
