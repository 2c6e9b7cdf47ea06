"""Intervals and verdicts. The input is one value per repeat, since the repeat is the unit of statistics."""

import bisect
import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache
from typing import NamedTuple

from scipy import special

MIN_REPEATS = 3
MARGIN = 0.02
ALPHA = 0.05
MOST_REPEATS = 10_000


class Verdict(StrEnum):
    FASTER = "faster"
    SLOWER = "slower"
    SAME = "same"
    INCONCLUSIVE = "inconclusive"


class Kind(StrEnum):
    RATIO = "ratio"
    DIFFERENCE = "difference"


class Pair(NamedTuple):
    """Two values from one repeat, on the scale on which effects add: for a ratio, their logarithms."""

    before: float
    after: float


@dataclass(frozen=True)
class Interval:
    """A change from `before` to `after`, or a mean. Only a Confidence makes one. Too few repeats give no ends."""

    kind: Kind
    confidence: "Confidence"
    before: float
    after: float
    estimate: float
    repeats: int
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    # The standard error, on the scale on which effects add.
    error: float | None = None

    @property
    def direction(self) -> int:
        """Of a ratio: 1 if the interval lies above 1, -1 if below, else 0."""
        if self.low is None or self.high is None:
            return 0
        return (self.low > 1) - (self.high < 1)


@cache
def _t_quantile(probability: float, freedom: float) -> float:
    return float(special.stdtrit(freedom, probability))


@dataclass(frozen=True)
class Confidence:
    """How sure an interval must be, given the verdicts that its run gives and the looks that were taken at it."""

    comparisons: int
    extensions: int
    finished: bool

    @property
    def alpha(self) -> float:
        """The chance that one interval misses. Bonferroni's rule shares the run's chance among its comparisons.

        Each look is another chance, so only the planned one gets the whole 5%. All extensions together get half as
        much, and a look at an unfinished run a fiftieth of what its end would (as in Haybittle and Peto's rule).
        """
        alpha = ALPHA / max(1, 2 * self.extensions * (self.extensions + 1))
        return (alpha if self.finished else alpha / 50) / self.comparisons

    @property
    def level(self) -> float:
        return 1 - self.alpha

    def __str__(self) -> str:
        return f"{100 * self.level:.{3 if self.alpha > 0.001 else 5}g}%"

    def half_width(self, error: float, freedom: float) -> float:
        return _t_quantile(1 - self.alpha / 2, freedom) * error

    def change(self, kind: Kind, pairs: Mapping[int, Pair]) -> Interval | None:
        """Student's interval over the repeats' pairs. None if there is no pair."""
        if not pairs:
            return None
        unscaled: Callable[[float], float] = math.exp if kind is Kind.RATIO else float
        sides = [unscaled(statistics.fmean(side)) for side in zip(*pairs.values(), strict=True)]
        changes = [after - before for before, after in pairs.values()]
        count = len(changes)
        mean = statistics.fmean(changes)
        bare = Interval(kind, self, sides[0], sides[1], unscaled(mean), count)
        if count < MIN_REPEATS:
            return bare
        error = math.sqrt(math.fsum((change - mean) ** 2 for change in changes) / (count - 1)) / math.sqrt(count)
        half = self.half_width(error, count - 1)
        p_value = 2 * float(special.stdtr(count - 1, -abs(mean) / error)) if error else float(mean == 0)
        return replace(bare, low=unscaled(mean - half), high=unscaled(mean + half), p_value=p_value, error=error)

    def mean(self, values: Iterable[float], kind: Kind = Kind.RATIO) -> Interval | None:
        """The geometric mean, given logarithms; or for a difference the arithmetic one."""
        return self.change(kind, {repeat: Pair(0, value) for repeat, value in enumerate(values)})

    def quotient(self, before: Interval, after: Interval) -> Interval:
        """Divides two ratios whose repeats are not paired, with an interval by Welch's method."""
        ratio = after.estimate / before.estimate
        bare = Interval(Kind.RATIO, self, before.estimate, after.estimate, ratio, min(before.repeats, after.repeats))
        if before.error is None or after.error is None:
            return bare
        error = math.hypot(before.error, after.error)
        spread = before.error**4 / (before.repeats - 1) + after.error**4 / (after.repeats - 1)
        width = math.exp(self.half_width(error, error**4 / spread)) if spread else 1
        return replace(bare, low=ratio / width, high=ratio * width)


# For the many intervals of tables and pictures, from which no verdict and no advice is drawn.
DESCRIPTIVE = Confidence(comparisons=1, extensions=0, finished=True)


def verdict(ratio: Interval | None) -> Verdict:
    """An interval wholly within the margin means the same speed, even if it excludes 1."""
    if ratio is None or ratio.low is None or ratio.high is None:
        return Verdict.INCONCLUSIVE
    if ratio.low >= 1 - MARGIN and ratio.high <= 1 + MARGIN:
        return Verdict.SAME
    return {1: Verdict.FASTER, -1: Verdict.SLOWER, 0: Verdict.INCONCLUSIVE}[ratio.direction]


def repeats_to_settle(ratio: Interval | None, margin: float = math.log(1 + MARGIN), looks: int = 0) -> int | None:
    """Estimates how many repeats would give a verdict, after so many more looks at the run.

    That takes an interval which reaches half the margin to each side: it then excludes 1 or lies within the margin.
    """
    if ratio is None or ratio.error is None:
        return None
    deviation = ratio.error * math.sqrt(ratio.repeats)
    confidence = replace(ratio.confidence, extensions=ratio.confidence.extensions + looks)

    def suffice(repeats: int) -> bool:
        return confidence.half_width(deviation / math.sqrt(repeats), repeats - 1) <= abs(margin) / 2

    return bisect.bisect_left(range(MOST_REPEATS), True, lo=ratio.repeats + 1, key=suffice)


def holm(p_values: Sequence[float], alpha: float) -> list[bool]:
    """Which tests stand when the chance of any false finding among them is held to `alpha`."""
    stands = [False] * len(p_values)
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        if p_values[index] > alpha / (len(p_values) - rank):
            break
        stands[index] = True
    return stands
