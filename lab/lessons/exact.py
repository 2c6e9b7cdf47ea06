"""Bring KSM's counters to the exact figure that a lesson predicts."""

from collections.abc import Callable
from typing import TypeVar

from lab.host.ksm import Ksm

T = TypeVar("T")
MOST_SCANS = 6


def scan_until_exact(ksm: Ksm, scan: Callable[[], T], pages_sharing: int) -> T:
    """Repeat `scan`, which must leave ksmd stopped, while the count is off. The caller judges the final count.

    ksmd overlooks a page that the kernel is moving to compact memory, and leaves it out of the counters until a later
    pass, even if the page is merged.
    """
    for _ in range(MOST_SCANS):
        result = scan()
        if ksm.counters().pages_sharing == pages_sharing:
            break
    return result
