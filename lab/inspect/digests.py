"""Read another process's resident pages, and reduce each to a keyed digest.

They are read through /proc/PID/mem. process_vm_readv is faster, but it pins what it reads, and the kernel gives a
process its own copy of a merged or forked page before it lets it be pinned.
"""

from __future__ import annotations

import errno
import mmap
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from lab.errors import LabError
from lab.host import frames, sysfs
from lab.host.sysfs import PROC

PAGE = mmap.PAGESIZE
# Few enough to stay in the CPU's cache between reading and hashing.
_PAGES_A_READ = 64
_RUN = re.compile(b"%c{1,%d}" % (frames.OWN, _PAGES_A_READ))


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


class Digester:
    def __init__(self, census: frames.Census, nodes: Nodes | None) -> None:
        self._census, self._nodes = census, nodes
        # hash() is SipHash under the interpreter's own key, which PYTHONHASHSEED can fix. This one is always new.
        self._key = os.urandom(16)
        self._zeros = self._key + bytes(PAGE)
        # A bytearray starts just past a page boundary, where the kernel's copy is three times slower on AMD's Zen 3.
        self._buffer = memoryview(mmap.mmap(-1, _PAGES_A_READ * PAGE, flags=mmap.MAP_PRIVATE))
        self._pages = [self._buffer[start : start + PAGE] for start in range(0, len(self._buffer), PAGE)]

    def _digests(self, fd: int, address: int, count: int) -> list[int | None]:
        """None stands for zeros. The list is short if the process has just unmapped some of the pages."""
        try:
            size = os.preadv(fd, [self._buffer[: count * PAGE]], address)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return []
        if not size:
            raise ProcessLookupError
        key, zeros = self._key, self._zeros
        return [None if (keyed := key + page) == zeros else hash(keyed) for page in self._pages[: size // PAGE]]

    def _window(self, fd: int, window: frames.Window, forkable: bool) -> Iterator[tuple[int, list[int], int]]:
        places: list[int] = []
        found: list[int | None] = []
        for run in _RUN.finditer(self._census.pick(window, forkable)):
            found += self._digests(fd, window.address + run.start() * PAGE, len(run[0]))
            places += range(run.start(), run.start() + len(found) - len(places))
        digests = [digest for digest in found if digest is not None]
        blank = [places[n] for n, digest in enumerate(found) if digest is None] if len(digests) < len(found) else []
        zeros = self._census.without_zero_page(window, blank)
        if self._nodes is None:
            yield 0, digests, len(zeros)
            return
        node_of = {place: self._nodes.of(window.frame(place)) for place in places}
        for node in set(node_of.values()):
            digests = [one for n, one in enumerate(found) if one is not None and node_of[places[n]] == node]
            yield node, digests, sum(node_of[place] == node for place in zeros)

    def read(self, pid: int, areas: Iterable[range], forkable: bool = True) -> Iterator[tuple[int, list[int], int]]:
        """Batches of: a node, the digests of pages on it, and the number of its pages of zeros.

        Raises ProcessLookupError or FileNotFoundError if the process ends.
        """
        with (PROC / f"{pid}/mem").open("rb", 0) as content:
            for window in frames.windows(pid, areas):
                if window.kinds.count(frames.ABSENT) < len(window.kinds):
                    yield from self._window(content.fileno(), window, forkable)
