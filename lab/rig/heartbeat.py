"""Notice when the lab itself stood still, through Ctrl-Z or a suspended host."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

BEAT_S = 0.25


def _now() -> float:
    # Unlike the monotonic clock, this one goes on while the host sleeps.
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Heartbeat:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last, self._longest_s = _now(), 0.0

    def beat(self) -> None:
        with self._lock:
            now = _now()
            self._last, self._longest_s = now, max(self._longest_s, now - self._last)

    def longest_pause_s(self) -> float:
        """Since this was last asked."""
        self.beat()
        with self._lock:
            longest_s, self._longest_s = self._longest_s, 0.0
        return longest_s


@contextmanager
def beating() -> Iterator[Heartbeat]:
    heartbeat, over = Heartbeat(), threading.Event()

    def keep_beating() -> None:
        while not over.wait(BEAT_S):
            heartbeat.beat()

    threading.Thread(target=keep_beating, daemon=True).start()
    try:
        yield heartbeat
    finally:
        over.set()
