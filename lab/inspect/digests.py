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
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lab.errors import LabError
from lab.host import frames, sysfs
from lab.host.frames import ZEROS
from lab.host.sysfs import PROC
from lab.inspect.sampling import PAGE, Sample

# These are few enough to stay in the CPU's cache between reading and hashing.
_PAGES_A_READ = 64
_RUN = re.compile(b"%c{1,%d}" % (frames.OWN, _PAGES_A_READ))
_AS_PAGES = [struct.Struct(f"{PAGE}s" * count) for count in range(_PAGES_A_READ + 1)]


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

    # Each NUMA node has the digests of its pages that are not zeros, and the number of those that are.
    digests: dict[int, array[int]] = field(default_factory=lambda: defaultdict(partial(array, "q")))
    zeros: dict[int, int] = field(default_factory=lambda: defaultdict(int))
    unmerged_zeros: int = 0
    # These pages are not zeros, and the sample left them out.
    unsampled: int = 0
    # These are the sizes of a few evenly spaced pages, once compressed.
    compressed: list[int] = field(default_factory=list)
    # A worker leaves forked pages to its parent, which alone sees every stretch and so can count them once.
    forked: list[Stretch] = field(default_factory=list)


class Digester:
    def __init__(self, census: frames.Census, nodes: Nodes | None, sample: Sample | None, compress_every: int) -> None:
        self._census = census
        self._nodes = nodes
        self._sample = sample
        self._compress_every = compress_every
        # A bytearray starts just past a page boundary, where the kernel's copy is three times slower on AMD's Zen 3.
        self._buffer = mmap.mmap(-1, _PAGES_A_READ * PAGE, flags=mmap.MAP_PRIVATE)

    def _fill(self, fd: int, address: int, count: int) -> int:
        """Read pages into the buffer, and return how many came: fewer, if the process has just unmapped some."""
        try:
            size = os.preadv(fd, [memoryview(self._buffer)[: count * PAGE]], address)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return 0
        if not size:
            raise ProcessLookupError
        return size // PAGE

    def _digest_window(self, fd: int, window: frames.Window, forkable: bool, contents: Contents) -> dict[int, int]:
        """Hash the window's pages, by place. A digest is SipHash, under the key that Python drew as it started."""
        digests: dict[int, int] = {}
        for run in _RUN.finditer(self._census.pick(window, forkable)):
            first = run.start()
            address = window.address + first * PAGE
            count = self._fill(fd, address, len(run[0]))
            if self._sample is None:
                digests.update(enumerate(map(hash, _AS_PAGES[count].unpack_from(self._buffer)), first))
            else:
                chosen = {first + place: digest for place, digest in self._sample.digests(self._buffer, count)}
                digests.update(chosen)
                contents.unsampled += count - len(chosen)
            for place in range(-(address // PAGE) % self._compress_every, count, self._compress_every):
                page = self._buffer[place * PAGE : (place + 1) * PAGE]
                if page != ZEROS:
                    contents.compressed.append(min(PAGE, len(zlib.compress(page, 1))))
        return digests

    def _read_window(self, fd: int, window: frames.Window, forkable: bool, contents: Contents) -> None:
        digests = self._digest_window(fd, window, forkable, contents)
        zeros = hash(ZEROS)
        zero_places = []
        if zeros in digests.values():
            places = [place for place, digest in digests.items() if digest == zeros]
            digests = {place: digest for place, digest in digests.items() if digest != zeros}
            zero_places = self._census.without_zero_page(window, places)
            contents.unmerged_zeros += sum(window.kinds[place] == frames.OWN for place in zero_places)
        if self._nodes is None:
            contents.digests[0].fromlist(list(digests.values()))
            contents.zeros[0] += len(zero_places)
            return
        for place, digest in digests.items():
            contents.digests[self._nodes.of(window.frame(place))].append(digest)
        for place in zero_places:
            contents.zeros[self._nodes.of(window.frame(place))] += 1

    def read(self, stretch: Stretch, *, with_forked: bool) -> Contents:
        """Raise ProcessLookupError or FileNotFoundError if the process ends."""
        contents = Contents()
        with (PROC / f"{stretch.pid}/mem").open("rb", 0) as content:
            for window in frames.windows(stretch.pid, [stretch.span]):
                if stretch.forkable and not with_forked and self._census.has_forked(window):
                    span = range(window.address, window.address + len(window.kinds) * PAGE)
                    contents.forked.append(stretch._replace(span=span))
                elif window.kinds.count(frames.ABSENT) < len(window.kinds):
                    self._read_window(content.fileno(), window, stretch.forkable, contents)
        return contents
