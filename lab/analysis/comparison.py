"""How two runs' results differ. Their repeats are not paired, so the interval is Welch's."""

import math

from lab.analysis.findings import Finding
from lab.analysis.intervals import Estimate, t_quantile


def ratio_of_effects(first: Finding, other: Finding) -> Estimate | None:
    """KSM's effect on speed in the other run over that in the first, at the counts that both compared."""
    counts = sorted(set(first.counts) & set(other.counts))
    before, after = (one.speed(one.label, counts) for one in (first, other))
    if before is None or after is None or first.failures.lopsided or other.failures.lopsided:
        return None
    ratio, repeats = after.ratio / before.ratio, min(before.repeats, after.repeats)
    if before.log_sd is None or after.log_sd is None:
        return Estimate(ratio, repeats)
    parts = [(before.log_sd**2 / before.repeats, before.repeats), (after.log_sd**2 / after.repeats, after.repeats)]
    variance, alpha = sum(part for part, _ in parts), min(first.alpha, other.alpha)
    freedom = variance**2 / sum(part**2 / (n - 1) for part, n in parts) if variance > 1e-100 else repeats - 1
    width = math.exp(t_quantile(1 - alpha / 2, freedom) * math.sqrt(variance))
    return Estimate(ratio, repeats, ratio / width, ratio * width, alpha=alpha)
