"""Failed measurements. A block is tried until it is valid, so an arm that fails often keeps only its best."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from scipy import special

from lab.plan.values import Pairing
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


def _at_fault(attempt: dict[str, FailedIn], label: str, baseline: str) -> str | None:
    """Which of the two failed alone. A failure of both says nothing about either."""
    own = attempt.get(label)
    baseline_failed = own is FailedIn.TWIN or attempt.get(baseline) is FailedIn.ARM
    if own in (FailedIn.SHARED, FailedIn.BOOT) or (own is FailedIn.ARM) == baseline_failed:
        return None
    return baseline if baseline_failed else label


def failures(points: Iterable[Point], label: str, baseline: str, counts: Collection[int]) -> Failures:
    failed = [point for point in points if point.vms in counts]
    twins = any(point.pairing is Pairing.TWINS for point in failed)
    # Under twins the baseline meets every arm. Only the slices that met this one had the same chance to fail.
    attempts = [one for one in _attempts(failed) if not twins or label in one or one.keys() == {baseline}]
    blamed = [_at_fault(one, label, baseline) for one in attempts]
    return Failures(arm=blamed.count(label), baseline=blamed.count(baseline))


@dataclass(frozen=True)
class Retries:
    """A run's failed attempts, by whose fault they were."""

    arms: Counter[str]
    boots: int
    shared: int


def retries_in(points: Iterable[Point], baseline: str) -> Retries:
    arms, boots, shared = Counter[str](), 0, 0
    for attempt in _attempts(points):
        labels = attempt.keys() - {baseline} or {""}
        blamed = [name for name in {_at_fault(attempt, label, baseline) for label in labels} if name]
        arms.update(blamed)
        if FailedIn.BOOT in attempt.values():
            boots += 1
        elif not blamed:
            shared += 1
    return Retries(arms, boots, shared)
