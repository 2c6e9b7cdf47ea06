"""How one run's curves differ from another's."""

from lab.analysis.comparison import ratio_of_effects
from lab.report.study import Study
from lab.report.text.phrases import change, mib, vms


def _memory(first: Study, other: Study) -> str | None:
    before, after = (
        study.saved_mib(study.lead, study.analysis.merged) if study.lead else {} for study in (first, other)
    )
    if count := max(before.keys() & after.keys(), default=0):
        return f"With {vms([count])} KSM saved {mib(after[count])} MiB instead of {mib(before[count])}."
    return None


def _speed(first: Study, other: Study) -> str | None:
    found = ratio_of_effects(first.lead, other.lead) if first.lead and other.lead else None
    if found is None:
        return None
    if found.low is None:
        return f"Too early to compare the speeds: {change(found)}."
    says = {1: "KSM does better for speed", -1: "KSM does worse for speed", 0: "No clear difference in speed"}
    return f"{says[found.direction]}: {change(found)}."


def difference(first: Study, other: Study) -> str:
    if (first.analysis.label, first.analysis.baseline) != (other.analysis.label, other.analysis.baseline):
        return "They compare different states of KSM."
    said = " ".join(filter(None, [_memory(first, other), _speed(first, other)]))
    return said or "They have no number of VMs in common."
