"""The states of KSM that a sweep compares, and the contrast that its verdict is about."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from lab.plan.values import NUMBER, Strict, counts, one_of


@dataclass(frozen=True)
class Treatment:
    """What a state does to the VMs' pages."""

    # Before the load, ksmd scans at full speed until the sharing stops growing.
    merges: bool
    # The pages are still merged under the load. If not, any merged page disproves the state.
    shares: bool
    # ksmd runs under the load. If not, any scanned page disproves the state.
    scans: bool
    # The ranks choose a contrast where the plan names none. The state with the lowest baseline_rank is the baseline,
    # and the one with the lowest label_rank is compared with it.
    baseline_rank: int
    label_rank: int
    meaning: str


class State(StrEnum):
    OFF = "off"
    MERGED = "merged"
    SCANNING = "scanning"
    UNMERGED = "unmerged"

    @property
    def treatment(self) -> Treatment:
        return _TREATMENTS[self]


_TREATMENTS = {
    State.OFF: Treatment(
        merges=False,
        shares=False,
        scans=False,
        baseline_rank=0,
        label_rank=3,
        meaning="nothing is merged",
    ),
    State.MERGED: Treatment(
        merges=True,
        shares=True,
        scans=False,
        baseline_rank=2,
        label_rank=0,
        meaning="identical pages merged, then KSM's scanner stopped",
    ),
    State.SCANNING: Treatment(
        merges=True,
        shares=True,
        scans=True,
        baseline_rank=3,
        label_rank=1,
        meaning="pages merged and the scanner left running, as in production",
    ),
    State.UNMERGED: Treatment(
        merges=True,
        shares=False,
        scans=False,
        baseline_rank=1,
        label_rank=2,
        meaning="pages merged, then all split again",
    ),
}


# The 2015 post found KSM ahead above this many VMs.
KNEE_2015 = 4
# An imported run may have more VMs than a plan can ask for. A plan holds its contrast to its own counts.
_MOST_VMS = 100_000


class Contrast(Strict):
    """The one comparison that the verdict is about. Unset keys follow from the rest of the plan."""

    label: str | None = None
    baseline: str | None = None
    vms: Annotated[tuple[int, ...], counts(_MOST_VMS, _MOST_VMS)] | None = None
    smt: Annotated[str, one_of("on", "off")] | None = None
    concurrency: Annotated[int, NUMBER] | None = None


def fix_contrast(
    asked: Contrast, states: Mapping[str, State], vms: Sequence[int], smt: Sequence[str], concurrency: Sequence[int]
) -> Contrast:
    """Fill in what the plan left open. It uses the design alone, never a measured value.

    `smt` and `concurrency` are the levels in the plan's order. As with every factor, the headline has the first.
    """

    def first_by(rank: Callable[[Treatment], int], but: str | None) -> str | None:
        """The label of the lowest rank. In a tie, a state under its own name comes before a relabelled one."""
        labels = [label for label in states if label != but]
        return min(
            labels, key=lambda label: (rank(states[label].treatment), label != states[label], label), default=None
        )

    baseline = asked.baseline or first_by(lambda treatment: treatment.baseline_rank, but=asked.label)
    settled = {
        "label": asked.label or first_by(lambda treatment: treatment.label_rank, but=baseline),
        "baseline": baseline,
        "vms": asked.vms or tuple(count for count in vms if count > KNEE_2015) or tuple(vms) or None,
        "smt": asked.smt or (smt[0] if len(smt) > 1 else None),
        "concurrency": asked.concurrency or (concurrency[0] if len(concurrency) > 1 else None),
    }
    # These may come from imported rows, to which no limit on typed input applies, so they are not validated again.
    return asked.model_copy(update=settled)
