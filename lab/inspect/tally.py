"""From the digests of pages to what merging would save, in bounded memory.

Pages are counted exactly. Only the frames that would remain are estimated, from the contents whose digests fall into
the buckets that are kept. A content held n times keeps ceil(n / max_page_sharing) frames: n / max_page_sharing, which
sums to a known total, and a remainder below one frame. So no content, however common, weighs more than a frame.
"""

from __future__ import annotations

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

BUCKETS = 1024
# Of 8 bytes each, one for a page that is not zeros. So the count is exact up to about 24 GiB of those.
MOST_WORDS = 6 << 20
# What a process costs in a bucket before its first digest.
_WORDS_A_PROCESS = 32
_Z_95 = 1.96


@dataclass(frozen=True)
class Share:
    """One process's part, in pages. Those who hold a content split the frames that it keeps, as in Pss."""

    pages: int
    saved: float
    zeros_saved: float


@dataclass(frozen=True)
class Shares:
    shares: dict[int, Share]
    sampled: float
    # Half the width of the total's 95% interval, in pages. No share's is wider.
    error: float


class _Bucket:
    """By PID: the digests that came once in their batch; and those that came more often, each before its count."""

    def __init__(self) -> None:
        self.once: dict[int, array[int]] = defaultdict(lambda: array("q"))
        self.often: dict[int, array[int]] = defaultdict(lambda: array("q"))

    def words(self) -> int:
        return sum(map(len, [*self.once.values(), *self.often.values()]))

    def repeats(self, pid: int) -> Iterator[tuple[int, int]]:
        words = iter(self.often.get(pid, ()))
        return ((digest, next(words)) for digest in words)

    def copies(self, pids: Collection[int]) -> Counter[int]:
        held: Counter[int] = Counter()
        for pid in pids:
            held.update(self.once.get(pid, ()))
            for digest, count in self.repeats(pid):
                held[digest] += count
        return held


class Tally:
    def __init__(self, most_words: int = MOST_WORDS) -> None:
        self._most_words, self._words = most_words, 0
        self._buckets = [_Bucket() for _ in range(BUCKETS)]
        self._pages: Counter[int] = Counter()
        self._zeros: dict[int, Counter[int]] = defaultdict(Counter)

    def add(self, pid: int, digests: Sequence[int], zeros: int = 0, node: int = 0) -> None:
        """Pages merge only with those of the same `node`."""
        self._pages[pid] += len(digests)
        self._zeros[node][pid] += zeros
        buckets, kept, mask = self._buckets, len(self._buckets), BUCKETS - 1
        if kept < BUCKETS:
            digests = [digest for digest in digests if digest & mask < kept]
        if node:
            digests = [digest ^ node * BUCKETS for digest in digests]
        if len(set(digests)) < len(digests):
            counts = Counter(digests)
            digests = [digest for digest, count in counts.items() if count == 1]
            for digest, count in counts.most_common(len(counts) - len(digests)):
                buckets[digest & mask].often[pid].extend((digest, count))
                self._words += 2
        appends = [bucket.once[pid].append for bucket in buckets]
        for digest in digests:
            appends[digest & mask](digest)
        self._words += len(digests)
        while len(buckets) > 1 and self._words + len(buckets) * len(self._pages) * _WORDS_A_PROCESS > self._most_words:
            self._words -= buckets.pop().words()

    def _remainders(self, pids: Collection[int], cap: int) -> tuple[dict[int, float], float]:
        """In the sample: each process's part of the remainders, and the sum of their squares."""
        # How many of each process's pages have a content that is held so many times, and how many contents are.
        pages: dict[int, Counter[int]] = {pid: Counter() for pid in pids}
        contents: Counter[int] = Counter()
        for bucket in self._buckets:
            present = pages.keys() & {*bucket.once, *bucket.often}
            held = bucket.copies(present)
            contents.update(held.values())
            for pid in present:
                pages[pid].update(map(held.__getitem__, bucket.once.get(pid, ())))
                for digest, count in bucket.repeats(pid):
                    pages[pid][held[digest]] += count
        parts = {pid: sum(-times % cap * n / times for times, n in own.items()) / cap for pid, own in pages.items()}
        return parts, sum((-times % cap / cap) ** 2 * n for times, n in contents.items())

    def outcome(self, pids: Collection[int], max_page_sharing: int, use_zero_pages: bool) -> Shares:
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
        return Shares(shares, sampled, _Z_95 * math.sqrt((1 - sampled) * squares) / sampled)
