"""From the digests of pages to what merging would save, in bounded memory.

Pages are counted exactly. Only the frames that would remain are estimated, from the contents whose digests fall into
the buckets that are kept. A content held n times keeps ceil(n / max_page_sharing) frames: n / max_page_sharing, which
sums to a known total, and a remainder below one frame. So no content, however common, weighs more than a frame.
"""

from __future__ import annotations

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

BUCKETS = 4096
# Of 16 bytes each. It is exact up to here: 16 GiB of pages that are not zeros.
MOST_ENTRIES = 1 << 22
_Z_95 = 1.96


@dataclass(frozen=True)
class Share:
    """One process's part, in pages. Those who hold a content split the frames that it keeps, as in Pss."""

    pages: int
    saved: float
    zeros_saved: float


@dataclass(frozen=True)
class Outcome:
    shares: dict[int, Share]
    sampled: float
    # Half the width of the total's 95% interval, in pages. No share's is wider.
    error: float


class Tally:
    def __init__(self, most_entries: int = MOST_ENTRIES) -> None:
        self._room = most_entries
        # An entry is two words: a digest, then its holder's PID and how often it came.
        self._buckets = [array("q") for _ in range(BUCKETS)]
        self._pages: Counter[int] = Counter()
        self._zeros: dict[int, Counter[int]] = defaultdict(Counter)

    def add(self, pid: int, digests: Sequence[int], zeros: int = 0, node: int = 0) -> None:
        """Pages merge only with those of the same `node`."""
        self._pages[pid] += len(digests)
        self._zeros[node][pid] += zeros
        buckets, kept, owner = self._buckets, len(self._buckets), pid << 32
        salt = node * BUCKETS
        counts = Counter([digest ^ salt for digest in digests if digest % BUCKETS < kept])
        for digest, count in counts.items():
            bucket = buckets[digest % BUCKETS]
            bucket.append(digest)
            bucket.append(owner | count)
        self._room -= len(counts)
        while self._room < 0 and len(buckets) > 1:
            self._room += len(buckets.pop()) // 2

    def _remainders(self, pids: Collection[int], cap: int) -> tuple[dict[int, float], float]:
        """In the sample: each process's part of the remainders, and the sum of their squares."""
        parts, squares = dict.fromkeys(pids, 0.0), 0.0
        for bucket in self._buckets:
            words = iter(bucket)
            entries = [
                (digest, word >> 32, word & 0xFFFFFFFF) for digest in words if (word := next(words)) >> 32 in parts
            ]
            held: dict[int, int] = {}
            for digest, _, count in entries:
                held[digest] = held.get(digest, 0) + count
            for digest, pid, count in entries:
                times = held[digest]
                parts[pid] += -times % cap * count / times
            squares += sum((-times % cap) ** 2 * contents for times, contents in Counter(held.values()).items())
        return {pid: part / cap for pid, part in parts.items()}, squares / cap**2

    def outcome(self, pids: Collection[int], max_page_sharing: int, use_zero_pages: bool) -> Outcome:
        """As if only these processes had been read."""
        zeros, zeros_saved = dict.fromkeys(pids, 0), dict.fromkeys(pids, 0.0)
        for counts in self._zeros.values():
            total = sum(counts[pid] for pid in pids)
            left = 0 if use_zero_pages else math.ceil(total / max_page_sharing)
            for pid in pids:
                zeros[pid] += counts[pid]
                zeros_saved[pid] += counts[pid] * (total - left) / max(1, total)
        sampled = len(self._buckets) / BUCKETS
        remainders, squares = self._remainders(pids, max_page_sharing)
        shares = {}
        for pid in pids:
            others_saved = self._pages[pid] * (1 - 1 / max_page_sharing) - remainders[pid] / sampled
            shares[pid] = Share(self._pages[pid] + zeros[pid], zeros_saved[pid] + others_saved, zeros_saved[pid])
        return Outcome(shares, sampled, _Z_95 * math.sqrt((1 - sampled) * squares) / sampled)
