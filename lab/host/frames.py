"""Which physical pages lie behind a process's memory. Unlike KSM's counters, the page tables are never stale."""

from __future__ import annotations

import mmap
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import BinaryIO

from lab.host.sysfs import PROC

# These are the bits of an entry in /proc/PID/pagemap.
_FRAME_NUMBER = (1 << 55) - 1
_EXCLUSIVE = 1 << 56
_FILE = 1 << 61
_PRESENT = 1 << 63
# These are the bits of an entry in /proc/kpageflags.
_ANONYMOUS_FLAG = 1 << 12
_KSM_FLAG = 1 << 21
ZEROS = bytes(mmap.PAGESIZE)
# The page tables are read this many pages at a time, so that what they say is still true when it is used.
WINDOW_PAGES = 512
# An address holds no anonymous page; or one that is mapped only there; or one that may be mapped elsewhere too.
ABSENT, OWN, SHARED = b"-os"


def _kind(entry: int) -> int:
    if entry & (_PRESENT | _FILE) != _PRESENT:
        return ABSENT
    return OWN if entry & _EXCLUSIVE else SHARED


# An entry's top byte decides its kind, so that bytes.translate can sort a whole window at once.
_KINDS = bytes(_kind(top_byte << 56) for top_byte in range(256))
_TOP_BYTE = 7 if sys.byteorder == "little" else 0


class Window:
    """A stretch of one process's page tables."""

    def __init__(self, address: int, entries: bytes) -> None:
        self.address = address
        self.kinds = entries[_TOP_BYTE::8].translate(_KINDS)
        self._entries = memoryview(entries).cast("Q")

    def frame(self, place: int) -> int:
        return self._entries[place] & _FRAME_NUMBER

    def shared(self) -> list[tuple[int, int]]:
        """The place and the frame of each page that is not the process's alone."""
        if SHARED not in self.kinds:
            return []
        entries = self._entries
        return [(place, entries[place] & _FRAME_NUMBER) for place, kind in enumerate(self.kinds) if kind == SHARED]


def _open(name: str) -> BinaryIO:
    """Open a file of /proc, unbuffered."""
    return (PROC / name).open("rb", 0)


def windows(pid: int, areas: Iterable[range]) -> Iterator[Window]:
    """Read the page tables of the areas. Raise ProcessLookupError or FileNotFoundError if the process ends."""
    with _open(f"{pid}/pagemap") as pagemap:
        for area in areas:
            for address in area[:: WINDOW_PAGES * mmap.PAGESIZE]:
                size = min(WINDOW_PAGES, (area.stop - address) // mmap.PAGESIZE) * 8
                entries = os.pread(pagemap.fileno(), size, address // mmap.PAGESIZE * 8)
                if len(entries) < size:
                    raise ProcessLookupError
                yield Window(address, entries)


def numbers_visible() -> bool:
    """Without CAP_SYS_ADMIN, as in most containers, every frame's number reads 0."""
    # A new object lies in a page that has just been written to, and so is resident.
    address = id(object()) // mmap.PAGESIZE * mmap.PAGESIZE
    with suppress(OSError), _open("kpageflags"), _open("kpagecount"):
        return any(window.frame(0) for window in windows(os.getpid(), [range(address, address + mmap.PAGESIZE)]))
    return False


def _word(fd: int, frame: int) -> int:
    return int.from_bytes(os.pread(fd, 8, frame * 8), sys.byteorder)


def _is_merged(flags_fd: int, frame: int) -> bool:
    return bool(_word(flags_fd, frame) & _KSM_FLAG)


class Census:
    """Picks the pages that would take a frame of their own if KSM had merged nothing."""

    def __init__(self, flags_fd: int) -> None:
        self._flags_fd = flags_fd
        # Each frame that fork shares gets a bit, in blocks that are made when needed.
        self._seen: dict[int, bytearray] = defaultdict(lambda: bytearray(4096))

    def _is_new(self, frame: int) -> bool:
        block = self._seen[frame >> 15]
        byte = frame >> 3 & 4095
        bit = 1 << (frame & 7)
        seen = block[byte] & bit
        block[byte] |= bit
        return not seen

    def _sharing(self, frame: int) -> int:
        """Tell why a frame is shared: the kernel's zero page has neither flag, and a forked page only the first."""
        return _word(self._flags_fd, frame) & (_ANONYMOUS_FLAG | _KSM_FLAG)

    def has_forked(self, window: Window) -> bool:
        return _ANONYMOUS_FLAG in map(self._sharing, {frame for _, frame in window.shared()})

    def pick(self, window: Window, forkable: bool) -> bytearray:
        """Mark as OWN each page to read: every mapping of a merged page, but only the first of a forked one."""
        kinds = bytearray(window.kinds)
        if not forkable:
            # Nothing but KSM and the kernel's zero page shares these, which spares a system call for each.
            return kinds.replace(bytes([SHARED]), bytes([OWN]))
        shared = window.shared()
        flags = {frame: self._sharing(frame) for frame in {frame for _, frame in shared}}
        for place, frame in shared:
            if flags[frame] & _KSM_FLAG or (flags[frame] and self._is_new(frame)):
                kinds[place] = OWN
        return kinds

    def without_zero_page(self, window: Window, places: Sequence[int]) -> list[int]:
        """Of places that read as zeros, those that take memory: not the kernel's zero page, small or huge."""
        shared = {window.frame(place) for place in places if window.kinds[place] == SHARED}
        zero_frames = {frame for frame in shared if not self._sharing(frame)}
        if not zero_frames:
            return list(places)
        return [place for place in places if window.frame(place) not in zero_frames]


def pages_saved(pid: int, areas: Iterable[range]) -> float:
    """The process's share of what merging saves: of a page that is mapped n times, all but 1/n."""
    saved = 0.0
    with _open("kpageflags") as flags, _open("kpagecount") as counts:
        for window in windows(pid, areas):
            for frame, times in Counter(frame for _, frame in window.shared()).items():
                if _is_merged(flags.fileno(), frame):
                    saved += times * (1 - 1 / max(1, _word(counts.fileno(), frame)))
    return saved


def merged_pages(pid: int, area: range) -> list[bool]:
    """Tell for each page of the area whether KSM has merged it."""
    merged = []
    with _open("kpageflags") as flags:
        for window in windows(pid, [area]):
            for place, kind in enumerate(window.kinds):
                merged.append(kind != ABSENT and _is_merged(flags.fileno(), window.frame(place)))
    return merged


def spaced_pages(pid: int, areas: Iterable[range], step: int) -> Iterator[bytes]:
    """The contents of every `step`th page, where it is resident. Reading brings no page in."""
    with _open(f"{pid}/pagemap") as pagemap, _open(f"{pid}/mem") as content:
        for area in areas:
            for address in area[:: step * mmap.PAGESIZE]:
                if _word(pagemap.fileno(), address // mmap.PAGESIZE) & _PRESENT:
                    page = os.pread(content.fileno(), mmap.PAGESIZE, address)
                    if not page:
                        raise ProcessLookupError
                    yield page


def data_pages(pid: int, areas: Sequence[range], samples: int) -> float | None:
    """About how many pages hold anything but zeros, from evenly spaced ones."""
    # An odd step does not keep hitting the same place in the guest's blocks of pages.
    step = sum(map(len, areas)) // mmap.PAGESIZE // samples | 1
    pages = 0.0
    with suppress(OSError):
        for area in areas:
            data = sum(page != ZEROS for page in spaced_pages(pid, [area], step))
            pages += len(area[:: mmap.PAGESIZE]) * data / len(area[:: step * mmap.PAGESIZE])
        return pages
    return None


def zero_pages_saved(areas: Mapping[int, Iterable[range]]) -> int | None:
    """How many of the pages that merging saves in these processes hold only zeros. Reading splits no page."""
    sharers: Counter[int] = Counter()
    is_zero: dict[int, bool] = {}
    with suppress(OSError), _open("kpageflags") as flags:
        for pid, process_areas in areas.items():
            with _open(f"{pid}/mem") as content:
                for window in windows(pid, process_areas):
                    for place, frame in window.shared():
                        if frame not in is_zero:
                            page = os.pread(content.fileno(), mmap.PAGESIZE, window.address + place * mmap.PAGESIZE)
                            is_zero[frame] = page == ZEROS and _is_merged(flags.fileno(), frame)
                        if is_zero[frame]:
                            sharers[frame] += 1
        return sum(sharers.values()) - len(sharers)
    return None
