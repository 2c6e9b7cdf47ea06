"""The question that the verdict answers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated

from lab.plan.arms import Arm, Treatment
from lab.plan.values import MAX_GUESTS, NUMBER, Strict, counts, one_of

# The 2015 post found KSM ahead above this many VMs.
KNEE_2015 = 4


class Contrast(Strict):
    """The one comparison that the verdict is about. Unset keys follow from the rest of the plan."""

    label: str | None = None
    baseline: str | None = None
    vms: Annotated[tuple[int, ...], counts(MAX_GUESTS, MAX_GUESTS)] | None = None
    smt: Annotated[str, one_of("on", "off")] | None = None
    concurrency: Annotated[int, NUMBER] | None = None


def fix_contrast(
    asked: Contrast, arms: Mapping[str, Arm], vms: Sequence[int], smt: Sequence[str], concurrency: Sequence[int]
) -> Contrast:
    """Fill in what the plan left open. It uses the design alone, never a measured value."""

    def first_by(rank: Callable[[Treatment], int], but: str | None) -> str | None:
        labels = [label for label in arms if label != but]
        return min(labels, key=lambda label: (rank(arms[label].treatment), label != arms[label], label), default=None)

    baseline = asked.baseline or first_by(lambda treatment: treatment.baseline_rank, but=asked.label)
    return Contrast(
        label=asked.label or first_by(lambda treatment: treatment.label_rank, but=baseline),
        baseline=baseline,
        vms=asked.vms or tuple(count for count in vms if count > KNEE_2015) or tuple(vms) or None,
        smt=asked.smt or ("on" if len(smt) > 1 else None),
        concurrency=asked.concurrency
        or ((8 if 8 in concurrency else max(concurrency)) if len(concurrency) > 1 else None),
    )
