"""What KSM would save on this host once its sharing is level. It only reads."""

from __future__ import annotations

import itertools
import math
import os
import statistics
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TypedDict

from lab.errors import LabError
from lab.host import frames, sysfs
from lab.host.memory import PAGE_KIB
from lab.inspect import sampling, workers
from lab.inspect.digests import Contents, Digester, Nodes, Stretch
from lab.inspect.processes import Process
from lab.inspect.sampling import PAGE, Sample
from lab.inspect.tally import Shares, Tally

# A reporter is called often, with the MiB that have been read and the MiB that there were at the start.
Reporter = Callable[[float, float], None]
ENDED = "it ended meanwhile"
DENIED = "the kernel refused to show its memory"
# ksmd keeps a record of this size for every page that it scans.
_RMAP_ITEM_BYTES = 64
_NO_CAP = 1 << 31
# This much is one task of a worker. Its digests fit in a pipe, so that the worker need not wait to hand them over.
_STRETCH_BYTES = 16 << 20
# So many pages are compressed. They give the ratio to within a few percent.
_COMPRESSED_PAGES = 1024
MOST_JOBS = 64


class Part(TypedDict):
    pid: int
    name: str
    vm: bool
    saving_mib: float
    zero_mib: float
    resident_mib: float


class LeftOut(TypedDict):
    pid: int
    name: str
    reason: str


class SavingEstimate(TypedDict):
    saving_mib: float
    zero_mib: float
    resident_mib: float
    further_mib: float
    further_zero_mib: float
    data_mib: float
    compressed_mib: float | None
    compressed_sample_pages: int
    bookkeeping_mib: float
    unmergeable_mib: float
    error_mib: float
    sampled_percent: float
    seconds: float
    processes: list[Part]
    left_out: list[LeftOut]


def require_access() -> None:
    if os.geteuid() != 0:
        raise LabError("the estimate reads the VMs' memory, which needs root", "run it as root, as with sudo")
    if sys.hash_info.width < 64:
        raise LabError("a 32-bit Python's hashes are too short to tell pages apart", "use a 64-bit Python")
    if not frames.numbers_visible():
        raise LabError(
            "the estimate needs /proc/kpageflags and the numbers of page frames, which are hidden here",
            "run as root on the host itself, not in a container",
        )


@contextmanager
def _lowest_priority() -> Iterator[None]:
    before = os.getpriority(os.PRIO_PROCESS, 0)
    os.setpriority(os.PRIO_PROCESS, 0, 19)
    try:
        yield
    finally:
        with suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, 0, before)


def _nodes(settings: Mapping[str, str]) -> Nodes | None:
    several = len(list(sysfs.SYS.glob("devices/system/node/node[0-9]*"))) > 1
    if several and settings.get("merge_across_nodes") == "0":
        return Nodes()
    return None


def default_jobs() -> int:
    """Take a quarter of the CPUs. Past a dozen, workers would wait for the one process that counts."""
    return min(12, max(1, len(os.sched_getaffinity(0)) // 4))


def _stretches_of(process: Process) -> Iterator[Stretch]:
    forkable = process.forkable
    for mapping in process.within_reach:
        for start in mapping.span[::_STRETCH_BYTES]:
            yield Stretch(process.pid, range(start, min(mapping.span.stop, start + _STRETCH_BYTES)), forkable)


def _stretches(processes: Iterable[Process]) -> Iterator[Stretch]:
    """Take a stretch of each process in turn: workers that read the same process slow each other at its lock."""
    for turn in itertools.zip_longest(*map(_stretches_of, processes)):
        yield from filter(None, turn)


def _spaced_pages(processes: Sequence[Process], step: int) -> Iterator[bytes]:
    for process in processes:
        # The reading that follows tells of a process that has ended or is closed to root.
        with suppress(OSError):
            yield from frames.spaced_pages(process.pid, [mapping.span for mapping in process.within_reach], step)


def _sample(processes: Sequence[Process], resident_pages: int) -> Sample | None:
    if resident_pages <= sampling.MOST_PAGES:
        return None
    step = sampling.look_step(resident_pages)
    return sampling.choose(_spaced_pages(processes, step), step)


class _Reading:
    def __init__(self, processes: Sequence[Process], flags_fd: int, nodes: Nodes | None) -> None:
        # These two are kept by PID, so that a process can still be left out at the end.
        self.unmerged_zeros: Counter[int] = Counter()
        self.compressed: dict[int, list[int]] = defaultdict(list)
        # This holds the reason for each process that must be left out.
        self.left_out: dict[int, str] = {}
        self._processes = {process.pid: process for process in processes}
        self._pages = sum(process.readable_kib for process in processes) // PAGE_KIB
        self._pages_read = 0
        sample = _sample(processes, self._pages)
        self.tally = Tally(sample.share if sample else 1)
        # An odd step does not keep hitting the same place in the guests' blocks of pages.
        compress_every = math.ceil(self._pages / _COMPRESSED_PAGES) | 1
        self._digester = Digester(frames.Census(flags_fd), nodes, sample, compress_every)

    def _read(self, stretch: Stretch, *, with_forked: bool = False) -> Contents | str:
        """Return what the stretch holds, or the reason why it cannot be read."""
        try:
            # The PID must not have gone to another process. Once open, the files never show another.
            if self._processes[stretch.pid].identity.alive():
                return self._digester.read(stretch, with_forked=with_forked)
        except (ProcessLookupError, FileNotFoundError):
            pass
        except PermissionError:
            return DENIED
        return ENDED

    def _count(self, pid: int, contents: Contents | str) -> None:
        if isinstance(contents, str):
            self.left_out[pid] = contents
            return
        for node in {*contents.digests, *contents.zeros}:
            self.tally.add(pid, contents.digests[node], contents.zeros[node], node)
        self.tally.add_unsampled(pid, contents.unsampled)
        self._pages_read += sum(map(len, contents.digests.values())) + contents.unsampled + sum(contents.zeros.values())
        self.unmerged_zeros[pid] += contents.unmerged_zeros
        self.compressed[pid] += contents.compressed
        for stretch in contents.forked:
            self._count(pid, self._read(stretch, with_forked=True))

    def run(self, jobs: int, progress: Reporter) -> None:
        processes = self._processes.values()
        total_mib = self._pages * PAGE_KIB / 1024
        with workers.in_order(self._read, lambda: _stretches(processes), jobs) as results:
            for stretch, contents in results:
                self._count(stretch.pid, contents)
                progress(self._pages_read * PAGE_KIB / 1024, total_mib)
        progress(total_mib, total_mib)
        self.left_out.update({process.pid: ENDED for process in processes if not process.identity.alive()})


def _mib(kib: float) -> float:
    return round(max(0.0, kib) / 1024, 1)


def _figures(processes: Sequence[Process], outcome: Shares) -> tuple[float, float, float]:
    """Return the saving, its zeros, and the memory that they are a part of, all in KiB."""
    shares = [outcome.shares[process.pid] for process in processes]
    # What is merged already where nothing was read, and in the kernel's zero page, is saved and stays so.
    gone_zeros = sum(process.zero_kib for process in processes)
    unread = sum(process.saved_kib - process.zero_kib for process in processes if process.pinned)
    zeros = sum(share.zeros_saved for share in shares) * PAGE_KIB + gone_zeros
    saving = sum(share.saved for share in shares) * PAGE_KIB + gone_zeros + unread
    # Zeros are counted exactly, so a sample that falls below them is known to be too low.
    return max(saving, zeros), zeros, sum(share.pages for share in shares) * PAGE_KIB + gone_zeros + unread


def _part(process: Process, outcome: Shares) -> Part:
    saving, zeros, resident = map(_mib, _figures([process], outcome))
    return {
        "pid": process.pid,
        "name": process.name,
        "vm": process.guest is not None,
        "saving_mib": saving,
        "zero_mib": zeros,
        "resident_mib": resident,
    }


def _compressed_mib(data_kib: int, sizes: Sequence[int]) -> float | None:
    """Scale up the sizes of the compressed pages. Return None if there is data, but none of it was compressed."""
    if sizes:
        return _mib(data_kib * statistics.fmean(sizes) / PAGE)
    return None if data_kib else 0


def predict(
    processes: Sequence[Process], settings: Mapping[str, str], progress: Reporter | None = None, jobs: int | None = None
) -> SavingEstimate:
    started = time.monotonic()
    with _lowest_priority(), (sysfs.PROC / "kpageflags").open("rb", 0) as flags:
        reading = _Reading(processes, flags.fileno(), _nodes(settings))
        reading.run(jobs or default_jobs(), progress or (lambda done_mib, total_mib: None))
        left_out = reading.left_out
        kept = [process for process in processes if process.pid not in left_out]
        cap = int(settings.get("max_page_sharing", _NO_CAP))
        pids = [process.pid for process in kept]
        outcome = reading.tally.outcome(pids, cap, settings.get("use_zero_pages") == "1")
    if DENIED in left_out.values() and not any(process.within_reach for process in kept):
        raise LabError(
            "the kernel refuses to show other processes' memory, even to root",
            "the estimate needs CAP_SYS_PTRACE, kernel.yama.ptrace_scope below 3, and SELinux's deny_ptrace off",
        )
    saving, zeros, resident = _figures(kept, outcome)
    further = saving - sum(process.saved_kib for process in kept)
    unmerged_zeros = sum(reading.unmerged_zeros[pid] for pid in pids) * PAGE_KIB
    data_kib = sum(reading.tally.data_pages[pid] for pid in pids) * PAGE_KIB
    sizes = list(itertools.chain.from_iterable(reading.compressed[pid] for pid in pids))
    return {
        "saving_mib": _mib(saving),
        "zero_mib": _mib(zeros),
        "resident_mib": _mib(resident),
        "further_mib": _mib(further),
        "further_zero_mib": _mib(min(further, zeros, unmerged_zeros)),
        "data_mib": _mib(data_kib),
        "compressed_mib": _compressed_mib(data_kib, sizes),
        "compressed_sample_pages": len(sizes),
        "bookkeeping_mib": _mib(sum(share.pages for share in outcome.shares.values()) * _RMAP_ITEM_BYTES / 1024),
        "unmergeable_mib": _mib(sum(process.unmergeable_kib for process in kept)),
        "error_mib": _mib(outcome.error * PAGE_KIB),
        "sampled_percent": round(100 * outcome.sampled, 2),
        "seconds": round(time.monotonic() - started, 2),
        "processes": [_part(process, outcome) for process in kept],
        "left_out": [
            {"pid": process.pid, "name": process.name, "reason": left_out[process.pid]}
            for process in processes
            if process.pid in left_out
        ],
    }
