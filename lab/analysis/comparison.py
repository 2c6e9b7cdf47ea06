"""How two runs' results differ."""

from lab.analysis.findings import Finding
from lab.analysis.intervals import Interval


def ratio_of_effects(first: Finding, other: Finding) -> Interval | None:
    """KSM's effect on speed in the other run over that in the first, at the counts that both compared."""
    counts = sorted(set(first.counts) & set(other.counts))
    before = first.change(counts)
    after = other.change(counts)
    if before is None or after is None or first.failures.lopsided or other.failures.lopsided:
        return None
    stricter = max(first.confidence, other.confidence, key=lambda confidence: confidence.level)
    return stricter.quotient(before, after)
