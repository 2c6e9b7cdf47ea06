"""Intervals for a ratio. The input is one log ratio per repeat, since the repeat is the unit of statistics."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from scipy import special

MIN_REPEATS = 3
MARGIN = 0.02
ALPHA = 0.05
POWER = 0.8
MOST_REPEATS = 10_000


@dataclass(frozen=True)
class Estimate:
    """A geometric mean with its 95% interval. Below MIN_REPEATS there is no interval."""

    ratio: float
    repeats: int
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    log_sd: float | None = None

    @property
    def direction(self) -> int:
        """1 if the interval lies above 1, -1 if below, else 0."""
        return 0 if self.low is None or self.high is None else (self.low > 1) - (self.high < 1)


@cache
def _t(probability: float, freedom: int) -> float:
    return float(special.stdtrit(freedom, probability))


def estimate(logs: Sequence[float]) -> Estimate | None:
    count = len(logs)
    if not count:
        return None
    mean = statistics.fmean(logs)
    if count < MIN_REPEATS:
        return Estimate(math.exp(mean), count)
    sd = math.sqrt(math.fsum((value - mean) ** 2 for value in logs) / (count - 1))
    error = sd / math.sqrt(count)
    half = _t(1 - ALPHA / 2, count - 1) * error
    p_value = 2 * float(special.stdtr(count - 1, -abs(mean) / error)) if error else float(mean == 0)
    return Estimate(math.exp(mean), count, math.exp(mean - half), math.exp(mean + half), p_value, sd)


def verdict(found: Estimate | None) -> str:
    if found is None or found.low is None or found.high is None:
        return "inconclusive"
    if found.low >= 1 - MARGIN and found.high <= 1 + MARGIN:
        return "same"
    return {1: "faster", -1: "slower", 0: "inconclusive"}[found.direction]


def repeats_needed(found: Estimate | None) -> int | None:
    """About how many repeats would resolve an effect of the size seen, or of the margin if that is larger."""
    if found is None or found.log_sd is None:
        return None
    effect = max(abs(math.log(found.ratio)), math.log(1 + MARGIN))
    for count in range(found.repeats + 1, MOST_REPEATS):
        if (_t(1 - ALPHA / 2, count - 1) + _t(POWER, count - 1)) * found.log_sd / math.sqrt(count) <= effect:
            return count
    return MOST_REPEATS


def holm(p_values: Sequence[float]) -> list[bool]:
    """Which tests stand when the chance of any false finding among them is held to ALPHA."""
    stands = [False] * len(p_values)
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        if p_values[index] > ALPHA / (len(p_values) - rank):
            break
        stands[index] = True
    return stands
