"""Failed measurements. A block is tried until it is valid, so a state that fails often keeps only its best."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from scipy import special

from lab.plan.values import Pairing
from lab.results.row import REPLACED, FailedIn, Row

# Laxer than a finding's 5%, since a few failures are enough to bias a result: 4 against 0 is lopsided.
LOPSIDED_P = 0.13


@dataclass(frozen=True)
class Failures:
    """How often a state failed, and how often the baseline that it was compared with."""

    state: int
    baseline: int

    @property
    def lopsided(self) -> bool:
        """By a two-sided sign test."""
        total = self.state + self.baseline
        return total > 0 and 2 * float(special.bdtr(min(self.state, self.baseline), total, 0.5)) <= LOPSIDED_P


def fault_of(row: Row) -> FailedIn | None:
    """None for a row that did not fail itself."""
    if row.valid or row.problems == [REPLACED]:
        return None
    return row.failed_in or FailedIn.STATE


def _attempts(rows: Iterable[Row]) -> list[dict[str, FailedIn]]:
    """Each failed attempt at a block, with the fault of each label that failed in it."""
    attempts: dict[object, dict[str, FailedIn]] = {}
    for place, row in enumerate(rows):
        if fault := fault_of(row):
            attempt = place if row.block is None else (row.block, row.attempt, row.boot)
            attempts.setdefault(attempt, {})[row.label] = fault
    return list(attempts.values())


def _at_fault(attempt: dict[str, FailedIn], label: str, baseline: str) -> str | None:
    """Which of the two failed alone. A failure of both says nothing about either."""
    fault = attempt.get(label)
    baseline_failed = fault is FailedIn.TWIN or attempt.get(baseline) is FailedIn.STATE
    if fault in (FailedIn.SHARED, FailedIn.BOOT) or (fault is FailedIn.STATE) == baseline_failed:
        return None
    return baseline if baseline_failed else label


def failures(rows: Iterable[Row], label: str, baseline: str, counts: Collection[int]) -> Failures:
    """Counts how often, at these VM counts, the state failed alone, and how often the baseline did."""
    failed = [row for row in rows if row.vms in counts]
    twins = any(row.pairing is Pairing.TWINS for row in failed)
    # Under twins the baseline meets every state. Only the slices that met this one had the same chance to fail.
    attempts = [
        attempt for attempt in _attempts(failed) if not twins or label in attempt or attempt.keys() == {baseline}
    ]
    blamed = [_at_fault(attempt, label, baseline) for attempt in attempts]
    return Failures(state=blamed.count(label), baseline=blamed.count(baseline))


@dataclass(frozen=True)
class Retries:
    """A run's failed attempts, by whose fault they were."""

    states: Counter[str]
    boots: int
    shared: int


def retries_in(rows: Iterable[Row], baseline: str) -> Retries:
    states = Counter[str]()
    boots = 0
    shared = 0
    for attempt in _attempts(rows):
        # If only the baseline failed, an empty label stands in for the state that did not.
        labels = attempt.keys() - {baseline} or {""}
        blamed = [name for name in {_at_fault(attempt, label, baseline) for label in labels} if name]
        states.update(blamed)
        if FailedIn.BOOT in attempt.values():
            boots += 1
        elif not blamed:
            shared += 1
    return Retries(states, boots, shared)
