"""Which physical pages lie behind a process's memory. Unlike KSM's counters, the page tables are never stale."""

import mmap
import os
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress

from lab.host.sysfs import PROC

_FRAME_NUMBER, _EXCLUSIVE, _PRESENT = (1 << 55) - 1, 1 << 56, 1 << 63
_KSM_FLAG = 1 << 21
_ZEROS = bytes(mmap.PAGESIZE)


def _entries(pid: int, area: range) -> "array[int]":
    with (PROC / f"{pid}/pagemap").open("rb", 0) as pagemap:
        return array("Q", os.pread(pagemap.fileno(), len(area) // mmap.PAGESIZE * 8, area.start // mmap.PAGESIZE * 8))


def _is_merged(flags_fd: int, entry: int) -> bool:
    if not entry & _PRESENT:
        return False
    return bool(array("Q", os.pread(flags_fd, 8, (entry & _FRAME_NUMBER) * 8))[0] & _KSM_FLAG)


def merged_pages(pid: int, area: range) -> list[bool]:
    with (PROC / "kpageflags").open("rb", 0) as flags:
        return [_is_merged(flags.fileno(), entry) for entry in _entries(pid, area)]


def zero_pages_saved(areas: Mapping[int, Iterable[range]]) -> int | None:
    """How many of the pages that merging saves in these processes hold only zeros. Reading splits no page."""
    sharers: Counter[int] = Counter()
    is_zero: dict[int, bool] = {}
    with suppress(OSError), (PROC / "kpageflags").open("rb", 0) as flags:
        for pid, area in ((pid, area) for pid, own in areas.items() for area in own):
            entries = _entries(pid, area)
            address_of = dict(zip(entries, area[:: mmap.PAGESIZE], strict=False))
            with (PROC / f"{pid}/mem").open("rb", 0) as content:
                for entry, count in Counter(entries).items():
                    frame = entry & _FRAME_NUMBER
                    if entry & _EXCLUSIVE or not entry & _PRESENT:
                        continue
                    if frame not in is_zero:
                        page = os.pread(content.fileno(), mmap.PAGESIZE, address_of[entry])
                        is_zero[frame] = page == _ZEROS and _is_merged(flags.fileno(), entry)
                    if is_zero[frame]:
                        sharers[frame] += count
        return sharers.total() - len(sharers)
    return None
