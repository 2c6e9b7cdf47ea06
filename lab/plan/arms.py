"""The arms: the states of KSM that a sweep compares. How each is reached, and so what proves it, follows from here."""

from dataclasses import dataclass
from enum import StrEnum


@dataclass(frozen=True)
class Treatment:
    # ksmd scans flat out until sharing is level.
    merges: bool
    # The pages are still merged under the load. If not, any merged page disproves the arm.
    shares: bool
    # ksmd runs under the load. If not, any scanned page disproves the arm.
    scans: bool
    # Where a plan names no contrast, the lowest of each becomes the baseline and the arm that is compared with it.
    baseline_rank: int
    label_rank: int
    meaning: str


class Arm(StrEnum):
    OFF = "off"
    MERGED = "merged"
    SCANNING = "scanning"
    UNMERGED = "unmerged"

    @property
    def treatment(self) -> Treatment:
        return _TREATMENTS[self]


_TREATMENTS = {
    Arm.OFF: Treatment(
        merges=False,
        shares=False,
        scans=False,
        baseline_rank=0,
        label_rank=3,
        meaning="KSM is off and nothing is merged.",
    ),
    Arm.MERGED: Treatment(
        merges=True,
        shares=True,
        scans=False,
        baseline_rank=2,
        label_rank=0,
        meaning="Identical pages were merged, and then KSM's scanner (ksmd) was stopped.",
    ),
    Arm.SCANNING: Treatment(
        merges=True,
        shares=True,
        scans=True,
        baseline_rank=3,
        label_rank=1,
        meaning="Pages are merged and the scanner keeps running, as on a host in production.",
    ),
    Arm.UNMERGED: Treatment(
        merges=True,
        shares=False,
        scans=False,
        baseline_rank=1,
        label_rank=2,
        meaning="Pages were merged and then all split again.",
    ),
}
