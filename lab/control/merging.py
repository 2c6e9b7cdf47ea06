"""Merge until nothing is left to merge."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from lab import process
from lab.control.custody import Custody
from lab.errors import LabError
from lab.host.ksm import SCAN, STOP

# smart_scan skips pages, which can make sharing look level when it is not.
FLAT_OUT = {"advisor_mode": "none", "pages_to_scan": "20000", "sleep_millisecs": "0", "smart_scan": "0"}
LEVEL_TOLERANCE = 0.002
MERGE_TIMEOUT_S = 900
SPLIT_TIMEOUT_S = 60


@dataclass(frozen=True)
class Merge:
    """How sharing grew: (seconds, pages saved), and the passes that it took."""

    curve: list[tuple[float, int]]
    passes: int

    @property
    def seconds(self) -> float:
        return self.curve[-1][0]


def is_level(after_pass: list[int]) -> bool:
    """Tell whether sharing has stopped growing. That takes three passes: the first only takes checksums."""
    return len(after_pass) >= 3 and after_pass[-1] - after_pass[-2] <= LEVEL_TOLERANCE * after_pass[-1]


class Splitting:
    """Splitting a huge page frees its zeros, which no counter of KSM shows, and ksmd may split only one in a pass."""

    def __init__(self, huge_kib: Callable[[], int]) -> None:
        self._huge_kib = huge_kib
        self._first_look_s: float | None = None
        self._next_look_scans = 0
        self._last_kib = float("inf")

    def is_over(self, full_scans: int, elapsed_s: float) -> bool:
        """Whether none is left, two passes have split none, or the wait has reached its limit."""
        if full_scans < self._next_look_scans:
            return False
        if self._first_look_s is None:
            self._first_look_s = elapsed_s
        now_kib = self._huge_kib()
        is_stuck = now_kib >= self._last_kib
        self._last_kib = now_kib
        self._next_look_scans = full_scans + 2
        return not now_kib or is_stuck or elapsed_s - self._first_look_s >= SPLIT_TIMEOUT_S


def merge_until_level(
    custody: Custody, settings: Mapping[str, str] = FLAT_OUT, huge_kib: Callable[[], int] = lambda: 0
) -> Merge:
    """Scan until sharing, and the memory in huge pages, are level over whole passes. Then stop ksmd."""
    splitting = Splitting(huge_kib)
    watch = custody.newcomer_watch()
    first_pass = custody.ksm.counters().full_scans
    custody.scan(settings)
    started = time.monotonic()
    curve = [(0.0, custody.ksm.counters().pages_saved)]
    after_pass: dict[int, int] = {}

    def level() -> bool:
        counters = custody.ksm.counters()
        elapsed_s = time.monotonic() - started
        if counters.full_scans > first_pass:
            after_pass.setdefault(counters.full_scans, counters.pages_saved)
        done = is_level(list(after_pass.values())) and splitting.is_over(counters.full_scans, elapsed_s)
        # Ever sparser samples keep the curve short however long the merge takes.
        if done or elapsed_s > curve[-1][0] * 1.08 + 0.05:
            curve.append((round(elapsed_s, 3), counters.pages_saved))
            watch()
        if custody.ksm.read("run") != SCAN:
            raise LabError("something else stopped ksmd during a merge", "run `ksmlab inspect` to see who manages KSM")
        return done

    process.wait_for("KSM's sharing to become level", level, timeout_s=MERGE_TIMEOUT_S)
    custody.ksm.run(STOP)
    return Merge(curve, custody.ksm.counters().full_scans - first_pass)
