"""Choose the pages of a large host that are worth hashing. A hash costs more than the reading, and a sample will do.

Identical pages must be chosen together, so the choice goes by a page's mark: a hash of every 64th byte. Pages that
differ elsewhere then come or go together too. In small groups that only widens the interval, but a large group that
was left out would go unnoticed. So a first look finds the common marks, and their pages are chosen by all their bytes.
"""

from __future__ import annotations

import mmap
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from lab.host.frames import ZEROS
from lab.inspect.tally import BUCKETS

PAGE = mmap.PAGESIZE
# Up to this many pages that are not zeros, all are hashed. Their digests take 8 bytes each.
MOST_PAGES = (16 << 30) // PAGE
# The first look reads one page for this many in the sample.
_PAGES_A_LOOK = 64
# A word's third byte differs between the pointers of two guests, where its first does not.
_FIRST_BYTE = 2
_STEP = 64
_ZEROS_DIGEST = hash(ZEROS)


def _marks(pages: bytes | mmap.mmap, count: int) -> list[int]:
    marked = pages[_FIRST_BYTE : count * PAGE : _STEP]
    return list(map(hash, struct.unpack(f"{PAGE // _STEP}s" * count, marked)))


@dataclass(frozen=True)
class Sample:
    share: float
    common_marks: frozenset[int]

    def digests(self, pages: bytes | mmap.mmap, count: int) -> Iterator[tuple[int, int]]:
        """The place and the digest of each page that is chosen, or is zeros."""
        # Hashes are signed, and have 64 bits.
        limit = int((self.share - 0.5) * (1 << 64))
        common = self.common_marks
        for place, mark in enumerate(_marks(pages, count)):
            if mark >= limit and mark not in common:
                continue
            page = pages[place * PAGE : (place + 1) * PAGE]
            if page == ZEROS:
                yield place, _ZEROS_DIGEST
            elif mark not in common:
                # Pages that were chosen together share a bucket, so that the buckets' scatter is the sample's error.
                yield place, hash(page) // BUCKETS * BUCKETS + mark % BUCKETS
            elif hash(page) < limit:
                yield place, hash(page)


def look_step(resident_pages: int) -> int:
    """The first look's step. An odd one does not keep hitting the same place in the guests' blocks of pages."""
    return resident_pages * _PAGES_A_LOOK // MOST_PAGES | 1


def choose(first_look: Iterable[bytes], step: int) -> Sample | None:
    """Choose a sample from a look at every `step`th resident page. Return None if all pages can be hashed."""
    seen = Counter(_marks(page, 1)[0] for page in first_look if page != ZEROS)
    data_pages = sum(seen.values()) * step
    if data_pages <= MOST_PAGES:
        return None
    common = [mark for mark, times in seen.items() if times > 1]
    return Sample(MOST_PAGES / data_pages, frozenset(common + _marks(ZEROS, 1)))
