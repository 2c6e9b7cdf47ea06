"""Intervals and verdicts. The input is one value per repeat, since the repeat is the unit of statistics."""

import bisect
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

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


@dataclass(frozen=True)
class Mean:
    """An arithmetic mean with its 95% interval. Below MIN_REPEATS there is no interval."""

    value: float
    repeats: int
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    sd: float | None = None


@dataclass(frozen=True)
class Estimate:
    """A geometric mean with its interval, which misses with the chance `alpha`. Too few repeats give none."""

    ratio: float
    repeats: int
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    log_sd: float | None = None
    alpha: float = ALPHA

    @property
    def direction(self) -> int:
        """1 if the interval lies above 1, -1 if below, else 0."""
        return 0 if self.low is None or self.high is None else (self.low > 1) - (self.high < 1)


@cache
def t_quantile(probability: float, freedom: float) -> float:
    return float(special.stdtrit(freedom, probability))


def mean_of(values: Sequence[float], alpha: float = ALPHA) -> Mean:
    count, mean = len(values), statistics.fmean(values)
    if count < MIN_REPEATS:
        return Mean(mean, count)
    sd = math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (count - 1))
    error = sd / math.sqrt(count)
    half = t_quantile(1 - alpha / 2, count - 1) * error
    p_value = 2 * float(special.stdtr(count - 1, -abs(mean) / error)) if error else float(mean == 0)
    return Mean(mean, count, mean - half, mean + half, p_value, sd)


def estimate(logs: Sequence[float], alpha: float = ALPHA) -> Estimate | None:
    if not logs:
        return None
    mean = mean_of(logs, alpha)
    low, high = (None if end is None else math.exp(end) for end in (mean.low, mean.high))
    return Estimate(math.exp(mean.value), mean.repeats, low, high, mean.p_value, mean.sd, alpha)


def verdict(found: Estimate | None) -> Verdict:
    if found is None or found.low is None or found.high is None:
        return Verdict.INCONCLUSIVE
    if found.low >= 1 - MARGIN and found.high <= 1 + MARGIN:
        return Verdict.SAME
    return {1: Verdict.FASTER, -1: Verdict.SLOWER, 0: Verdict.INCONCLUSIVE}[found.direction]


def repeats_to_settle(found: Estimate | None) -> int | None:
    """About how many would narrow the interval to half the margin: it then excludes 1 or lies within the margin."""
    if found is None or found.log_sd is None:
        return None
    sd, candidates = found.log_sd, range(found.repeats + 1, MOST_REPEATS)

    def suffice(repeats: int) -> bool:
        return t_quantile(1 - found.alpha / 2, repeats - 1) * sd / math.sqrt(repeats) <= math.log(1 + MARGIN) / 2

    return candidates.start + bisect.bisect_left(candidates, True, key=suffice)


def alpha_for(extensions: int, *, finished: bool) -> float:
    """The chance of a false verdict that one look at a run may have.

    Each look is another chance, so only the planned one gets the whole 5%. All extensions together get half as much,
    and a look at an unfinished run a fiftieth of what its end would (as in Haybittle and Peto's rule).
    """
    alpha = ALPHA / (2 * extensions * (extensions + 1)) if extensions else ALPHA
    return alpha if finished else alpha / 50


def holm(p_values: Sequence[float], alpha: float = ALPHA) -> list[bool]:
    """Which tests stand when the chance of any false finding among them is held to `alpha`."""
    stands = [False] * len(p_values)
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        if p_values[index] > alpha / (len(p_values) - rank):
            break
        stands[index] = True
    return stands
