"""Failed measurements. A block is tried until it is valid, so an arm that fails often keeps only its best."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from scipy import special

from lab.plan.choices import Pairing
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


def _attempts(points: Iterable[Point]) -> list[dict[str, FailedIn]]:
    """Each failed attempt at a block, with the fault of each label that failed in it."""
    found: dict[object, dict[str, FailedIn]] = {}
    for place, point in enumerate(points):
        if fault := fault_of(point):
            attempt = place if point.block is None else (point.block, point.attempt, point.boot)
            found.setdefault(attempt, {})[point.label] = fault
    return list(found.values())


def failures(points: Iterable[Point], label: str, baseline: str, counts: Collection[int]) -> Failures:
    failed = [point for point in points if point.vms in counts]
    twins = any(point.pairing is Pairing.TWINS for point in failed)
    # Under twins the baseline meets every arm. Only the slices that met this one had the same chance to fail.
    attempts = [one for one in _attempts(failed) if not twins or label in one or one.keys() == {baseline}]
    return Failures(
        arm=sum(one.get(label) is FailedIn.ARM for one in attempts),
        baseline=sum(one.get(label) is FailedIn.TWIN or one.get(baseline) is FailedIn.ARM for one in attempts),
    )


def failed_attempts(points: Iterable[Point], baseline: str) -> Counter[str | None]:
    """By the label at fault; None stands for fleets that did not boot."""
    counted: Counter[str | None] = Counter()
    for attempt in _attempts(points):
        # The baseline's twin is an arm, whose own row takes the blame.
        faults = [(label, fault) for label, fault in attempt.items() if (label, fault) != (baseline, FailedIn.TWIN)]
        counted.update({{FailedIn.ARM: label, FailedIn.TWIN: baseline}.get(fault) for label, fault in faults})
    return counted
