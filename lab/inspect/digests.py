"""Read another process's resident pages, and reduce each to a digest.

They are read through /proc/PID/mem. process_vm_readv is faster, but it pins what it reads, and the kernel gives a
process its own copy of a merged or forked page before it lets it be pinned.
"""

from __future__ import annotations

import errno
import mmap
import os
import re
import struct
import zlib
from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lab.errors import LabError
from lab.host import frames, sysfs
from lab.host.sysfs import PROC

PAGE = mmap.PAGESIZE
# Few enough to stay in the CPU's cache between reading and hashing.
_PAGES_A_READ = 64
_RUN = re.compile(b"%c{1,%d}" % (frames.OWN, _PAGES_A_READ))


_AS_PAGES = [struct.Struct(f"{PAGE}s" * count) for count in range(_PAGES_A_READ + 1)]
_ZEROS = bytes(PAGE)


class Nodes:
    """The NUMA node of each frame."""

    def __init__(self, sys: Path = sysfs.SYS) -> None:
        system = sys / "devices/system"
        block_size = sysfs.optional(system / "memory/block_size_bytes")
        blocks = system.glob("node/node[0-9]*/memory[0-9]*")
        self._of_block = {int(block.name[len("memory") :]): int(block.parent.name[len("node") :]) for block in blocks}
        if not block_size or not self._of_block:
            raise LabError(
                "merge_across_nodes is 0, and this kernel does not show which memory belongs to which node",
                "boot a kernel built with CONFIG_MEMORY_HOTPLUG=y, as the distributions' are",
            )
        self._frames_a_block = int(block_size, 16) // PAGE

    def of(self, frame: int) -> int:
        return self._of_block.get(frame // self._frames_a_block, 0)


class Stretch(NamedTuple):
    """A part of one process's mapping."""

    pid: int
    span: range
    forkable: bool


@dataclass
class Contents:
    """What a stretch holds."""

    # By NUMA node: the digests of the pages that are not zeros, and the number of those that are.
    digests: dict[int, array[int]] = field(default_factory=lambda: defaultdict(_no_digests))
    zeros: dict[int, int] = field(default_factory=lambda: defaultdict(int))
    unmerged_zeros: int = 0
    # The size of each page in the sample, once compressed.
    compressed: list[int] = field(default_factory=list)
    # What only a reader that sees all stretches can count once.
    forked: list[Stretch] = field(default_factory=list)


def _no_digests() -> array[int]:
    return array("q")


class Digester:
    def __init__(self, census: frames.Census, nodes: Nodes | None, compress_every: int) -> None:
        self._census, self._nodes, self._compress_every = census, nodes, compress_every
        # A bytearray starts just past a page boundary, where the kernel's copy is three times slower on AMD's Zen 3.
        self._buffer = memoryview(mmap.mmap(-1, _PAGES_A_READ * PAGE, flags=mmap.MAP_PRIVATE))

    def _pages(self, fd: int, address: int, count: int) -> tuple[bytes, ...]:
        """Fewer, if the process has just unmapped some."""
        try:
            size = os.preadv(fd, [self._buffer[: count * PAGE]], address)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return ()
        if not size:
            raise ProcessLookupError
        return _AS_PAGES[size // PAGE].unpack_from(self._buffer)

    def _read_window(self, fd: int, window: frames.Window, forkable: bool, found: Contents) -> None:
        """The loops over pages are all inside calls, since Python's own would cost as much as the reading."""
        places: list[int] = []
        digests: list[int] = []
        for run in _RUN.finditer(self._census.pick(window, forkable)):
            address = window.address + run.start() * PAGE
            pages = self._pages(fd, address, len(run[0]))
            places += range(run.start(), run.start() + len(pages))
            # SipHash, under the key that the interpreter drew as it started.
            digests += map(hash, pages)
            sample = pages[-(address // PAGE) % self._compress_every :: self._compress_every]
            found.compressed += (min(PAGE, len(zlib.compress(page, 1))) for page in sample if page != _ZEROS)
        zeros, blank = hash(_ZEROS), []
        if zeros in digests:
            blank = self._census.without_zero_page(window, [places[n] for n, one in enumerate(digests) if one == zeros])
            found.unmerged_zeros += sum(window.kinds[place] == frames.OWN for place in blank)
        if self._nodes is None:
            found.digests[0].extend(filter(zeros.__ne__, digests) if zeros in digests else digests)
            found.zeros[0] += len(blank)
            return
        for place, digest in zip(places, digests):  # noqa: B905 (Python 3.9)
            if digest != zeros:
                found.digests[self._nodes.of(window.frame(place))].append(digest)
        for place in blank:
            found.zeros[self._nodes.of(window.frame(place))] += 1

    def read(self, stretch: Stretch, *, with_forked: bool) -> Contents:
        """Raises ProcessLookupError or FileNotFoundError if the process ends."""
        found = Contents()
        with (PROC / f"{stretch.pid}/mem").open("rb", 0) as content:
            for window in frames.windows(stretch.pid, [stretch.span]):
                if stretch.forkable and not with_forked and self._census.has_forked(window):
                    span = range(window.address, window.address + len(window.kinds) * PAGE)
                    found.forked.append(stretch._replace(span=span))
                elif window.kinds.count(frames.ABSENT) < len(window.kinds):
                    self._read_window(content.fileno(), window, stretch.forkable, found)
        return found
