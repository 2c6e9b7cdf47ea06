"""A process that holds mergeable pages for a lesson. One JSON request a line on stdin, one answer a line on stdout."""

import ctypes
import json
import mmap
import os
import random
import sys
import time
from typing import Any

PAGE = mmap.PAGESIZE
LINE = 64


class Pages:
    def __init__(self) -> None:
        self.areas: list[mmap.mmap] = []

    def _hold(self, content: bytes) -> mmap.mmap:
        area = mmap.mmap(-1, len(content), flags=mmap.MAP_PRIVATE)
        # KSM would split huge pages, and the two states would then differ in more than sharing.
        if os.access("/sys/kernel/mm/transparent_hugepage", os.F_OK):
            area.madvise(mmap.MADV_NOHUGEPAGE)
        area.write(content)
        area.madvise(mmap.MADV_MERGEABLE)
        self.areas.append(area)
        return area

    def hold_pages(self, common: int, own: int) -> int:
        """Hold pages that are the same in every worker, and then pages of its own. Returns their address."""
        area = self._hold(random.Random(0).randbytes(common * PAGE) + os.urandom(own * PAGE))
        return ctypes.addressof(ctypes.c_char.from_buffer(area))

    def hold_candidates(self, seed: str, numbers: list[int]) -> None:
        """Drop what it held, and hold these of the pages that every worker makes from the same seed."""
        self.areas.clear()
        self._hold(b"".join(random.Random(f"{seed} {number}").randbytes(PAGE) for number in numbers))

    def write(self, pages: list[int]) -> list[int]:
        """Change one byte of each page; return how many nanoseconds each write took."""
        area = self.areas[0]
        times_ns = []
        for page in pages:
            changed = area[page * PAGE] ^ 1
            started = time.perf_counter_ns()
            area[page * PAGE] = changed
            times_ns.append(time.perf_counter_ns() - started)
        return times_ns

    def hold_sets(self, copies: int, size: int, identical: bool) -> None:
        """Drop what it held, and hold working sets of `size` bytes: all alike, or with no page in common."""
        import numpy as np

        self.areas.clear()
        content = np.frombuffer(os.urandom(size), np.uint64)
        for copy in range(copies):
            self._hold((content if identical else content + np.uint64(copy)).tobytes())

    def read_sets(self, seconds: float) -> float:
        """Read every cache line of each set in turn, in random order. Returns lines a second."""
        import numpy as np

        sets = [np.frombuffer(area, np.uint8) for area in self.areas]
        order = np.random.default_rng(0).permutation(len(sets[0]) // LINE) * LINE
        sink = np.empty(len(order), np.uint8)
        rounds_s: list[float] = []
        while len(rounds_s) < 4 or sum(rounds_s) < seconds:
            started = time.perf_counter()
            for data in sets:
                np.take(data, order, out=sink, mode="clip")
            rounds_s.append(time.perf_counter() - started)
        # Other processes can only slow a round down, so the fastest is the least disturbed.
        return len(sets) * len(order) / min(rounds_s)


if __name__ == "__main__":
    pages = Pages()
    for line in sys.stdin:
        request: dict[str, Any] = json.loads(line)
        sys.stdout.write(json.dumps(getattr(pages, request.pop("call"))(**request)) + "\n")
        sys.stdout.flush()
