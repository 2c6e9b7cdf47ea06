"""How the load is cut into slices under twins."""

import math
import random
from dataclasses import dataclass

# The second half of the slices mirrors the first, so that each pool has every place in the order once.
HALVES = 2
# A slice ramps up to its concurrency and drains again. With fewer requests a client, it does little else.
REQUESTS_PER_CLIENT = 6
# Every slice's output is kept, so a long load gets longer slices and not more.
MOST_GROUPS = 50


@dataclass(frozen=True)
class Slicing:
    groups: int
    # One of the two is set. A counted slice leaves no request under way when it ends.
    requests: int | None = None
    seconds: int | None = None


def slice_order(rng: random.Random, groups: int, first_pool: int) -> list[int]:
    """The pool of each slice. Within each group of four, a steady drift falls on both pools alike."""
    leaders = [first_pool, *(rng.choice((0, 1)) for _ in range(groups - 1))]
    half = [pool for leader in leaders for pool in (leader, 1 - leader, 1 - leader, leader)]
    return half + [1 - pool for pool in half]


def _groups(seconds: int, slice_s: float) -> int:
    return min(MOST_GROUPS, max(1, round(seconds / (2 * HALVES * slice_s))))


def counted(seconds: int, slice_s: float, rps: float, concurrency: int) -> Slicing:
    """Slices of about `slice_s` that add up to about `seconds` for each pool, if the rate stays as it is."""
    fewest = REQUESTS_PER_CLIENT * concurrency
    groups = _groups(seconds, max(slice_s, fewest / rps)) if rps else 1
    return Slicing(groups, requests=max(fewest, round(rps * seconds / (2 * HALVES * groups))))


def timed(seconds: int, slice_s: float) -> Slicing:
    whole_s = max(1, round(slice_s), math.ceil(seconds / (2 * HALVES * MOST_GROUPS)))
    return Slicing(_groups(seconds, whole_s), seconds=whole_s)
