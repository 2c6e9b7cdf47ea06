"""The question that the verdict answers."""

from collections.abc import Mapping, Sequence

from lab.plan.model import Contrast

# The 2015 post found KSM ahead above this many VMs.
KNEE_2015 = 4


def fix_contrast(
    asked: Contrast, arms: Mapping[str, str], vms: Sequence[int], smt: Sequence[str], concurrency: Sequence[int]
) -> Contrast:
    """Fill in what the plan left open. It uses the design alone, never a measured value."""

    def first_of(preference: Sequence[str], but: str | None) -> str | None:
        labels = [label for label in arms if label != but]
        return min(labels, key=lambda label: (preference.index(arms[label]), label != arms[label], label), default=None)

    baseline = asked.baseline or first_of(("off", "unmerged", "merged", "scanning"), but=asked.label)
    return Contrast(
        label=asked.label or first_of(("merged", "scanning", "unmerged", "off"), but=baseline),
        baseline=baseline,
        vms=asked.vms or tuple(count for count in vms if count > KNEE_2015) or tuple(vms) or None,
        smt=asked.smt or ("on" if len(smt) > 1 else None),
        concurrency=asked.concurrency
        or ((8 if 8 in concurrency else max(concurrency)) if len(concurrency) > 1 else None),
    )
