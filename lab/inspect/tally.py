"""From the digests of pages to what merging would save.

Pages are counted exactly. Only the frames that would remain are estimated, from the contents that are in the sample.
A content held n times keeps ceil(n / max_page_sharing) frames: n / max_page_sharing, which sums to a known total, and
a remainder below one frame. So no content, however common, weighs more than a frame.
"""

from __future__ import annotations

import math
import statistics
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

# Digests are kept as plain words, and counted a bucket at a time: a table of them all would take ten times the memory.
BUCKETS = 128
# This is Student's t for that many buckets.
_T_95 = 1.98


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
    # This is half the width of the total's 95% interval, in pages. No share's is wider.
    error: float


class _Bucket:
    """Each PID's digests: those that came once in their batch, and those that came more often, each with its count."""

    def __init__(self) -> None:
        self.once: dict[int, array[int]] = defaultdict(lambda: array("q"))
        self.often: dict[int, array[int]] = defaultdict(lambda: array("q"))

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
    def __init__(self, sampled: float = 1) -> None:
        self._sampled = sampled
        self._buckets = [_Bucket() for _ in range(BUCKETS)]
        # This counts each PID's pages that are not zeros, in the sample or not.
        self.data_pages: Counter[int] = Counter()
        self._zeros: dict[int, Counter[int]] = defaultdict(Counter)

    def add_unsampled(self, pid: int, pages: int) -> None:
        self.data_pages[pid] += pages

    def add(self, pid: int, digests: Sequence[int], zeros: int = 0, node: int = 0) -> None:
        """Pages merge only with those of the same `node`."""
        self.data_pages[pid] += len(digests)
        self._zeros[node][pid] += zeros
        buckets = self._buckets
        mask = BUCKETS - 1
        if node:
            digests = [digest ^ node * BUCKETS for digest in digests]
        if len(set(digests)) < len(digests):
            counts = Counter(digests)
            digests = [digest for digest, count in counts.items() if count == 1]
            for digest, count in counts.most_common(len(counts) - len(digests)):
                buckets[digest & mask].often[pid].extend((digest, count))
        appends = [bucket.once[pid].append for bucket in buckets]
        for digest in digests:
            appends[digest & mask](digest)

    def _remainders(self, pids: Collection[int], cap: int) -> tuple[dict[int, float], list[float]]:
        """Sum up the remainders of the contents in the sample, by process and by bucket."""
        # This counts how many of each process's pages have a content that is held so many times.
        pages: dict[int, Counter[int]] = {pid: Counter() for pid in pids}
        by_bucket = []
        for bucket in self._buckets:
            present = pages.keys() & {*bucket.once, *bucket.often}
            held = bucket.copies(present)
            by_bucket.append(sum(-times % cap * count for times, count in Counter(held.values()).items()) / cap)
            for pid in present:
                pages[pid].update(map(held.__getitem__, bucket.once.get(pid, ())))
                for digest, count in bucket.repeats(pid):
                    pages[pid][held[digest]] += count
        by_process = {}
        for pid in pids:
            by_process[pid] = sum(-times % cap * count / times for times, count in pages[pid].items()) / cap
        return by_process, by_bucket

    def outcome(self, pids: Collection[int], max_page_sharing: int, use_zero_pages: bool) -> Shares:
        """Work out what merging would save, as if only these processes had been read."""
        zeros = dict.fromkeys(pids, 0)
        zeros_saved = dict.fromkeys(pids, 0.0)
        for counts in self._zeros.values():
            total = sum(counts[pid] for pid in pids)
            left = 0 if use_zero_pages else math.ceil(total / max_page_sharing)
            for pid in pids:
                zeros[pid] += counts[pid]
                zeros_saved[pid] += counts[pid] * (total - left) / max(1, total)
        sampled = self._sampled
        remainders, by_bucket = self._remainders(pids, max_page_sharing)
        shares = {}
        for pid in pids:
            others_saved = self.data_pages[pid] * (1 - 1 / max_page_sharing) - remainders[pid] / sampled
            shares[pid] = Share(self.data_pages[pid] + zeros[pid], zeros_saved[pid] + others_saved, zeros_saved[pid])
        variance = (1 - sampled) * BUCKETS * statistics.variance(by_bucket)
        return Shares(shares, sampled, _T_95 * math.sqrt(variance) / sampled)
