"""Failed measurements. A block is tried until it is valid, so an arm that fails often keeps only its best."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from scipy import special

from lab.results.point import REPLACED, FailedIn, Point

# Laxer than a finding's 5%, since a few failures are enough to bias a result: 4 against 0 is lopsided.
LOPSIDED_P = 0.13


@dataclass(frozen=True)
class Failures:
    """How often an arm failed, and how often the baseline that it was compared with."""

    arm: int
    baseline: int

    @property
    def lopsided(self) -> bool:
        """By a two-sided sign test."""
        total = self.arm + self.baseline
        return total > 0 and 2 * float(special.bdtr(min(self.arm, self.baseline), total, 0.5)) <= LOPSIDED_P


def fault_of(point: Point) -> FailedIn | None:
    """None for a row that did not fail itself."""
    if point.valid or point.problems == [REPLACED]:
        return None
    return point.failed_in or FailedIn.ARM


def _occasion(point: Point) -> object:
    return id(point) if point.block is None else (point.block, point.attempt, point.boot)


def failures(points: Iterable[Point], label: str, baseline: str, counts: Collection[int]) -> Failures:
    faults = [(one.label, fault, _occasion(one)) for one in points if one.vms in counts and (fault := fault_of(one))]
    # Under twins the baseline meets every arm. Only the slices that met this one had the same chance to fail.
    in_any_twin = {occasion for _, fault, occasion in faults if fault is FailedIn.TWIN}
    counted = Counter((name, fault) for name, fault, _ in faults)
    alone = sum((name, fault) == (baseline, FailedIn.ARM) and when not in in_any_twin for name, fault, when in faults)
    return Failures(counted[label, FailedIn.ARM], counted[label, FailedIn.TWIN] + alone)


def failed_attempts(points: Iterable[Point], baseline: str) -> Counter[str | None]:
    """By the label at fault; None stands for fleets that did not boot."""
    blamed = {
        ({FailedIn.ARM: point.label, FailedIn.TWIN: baseline, FailedIn.BOOT: None}[fault], _occasion(point))
        for point in points
        if (fault := fault_of(point))
    }
    return Counter(label for label, _ in blamed)
