"""What KSM would save on this host once its sharing is level. It only reads."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TypedDict

from lab.errors import LabError
from lab.host import frames, sysfs
from lab.host.memory import PAGE_KIB
from lab.inspect.digests import Digester, Nodes
from lab.inspect.processes import Process
from lab.inspect.tally import Shares, Tally

# Called often, with the MiB that have been read and the MiB that there are.
Reporter = Callable[[float, float], None]
ENDED, DENIED = "it ended meanwhile", "the kernel refused to show its memory"
# ksmd keeps a record of this size for every page that it scans.
_RMAP_ITEM_BYTES = 64
_NO_CAP = 1 << 31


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
    bookkeeping_mib: float
    unmergeable_mib: float
    error_mib: float
    sampled_percent: float
    seconds: float
    processes: list[Part]
    left_out: list[LeftOut]


def require_access() -> None:
    if os.geteuid() != 0:
        raise LabError("the estimate reads the VMs' memory, which needs root", "run the same command with sudo")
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
    return Nodes() if several and settings.get("merge_across_nodes") == "0" else None


def _read(processes: Sequence[Process], digester: Digester, tally: Tally, progress: Reporter) -> dict[int, str]:
    """Returns why each process that must be left out is."""
    sizes_mib = [sum(mapping.anonymous_kib for mapping in one.within_reach) / 1024 for one in processes]
    total_mib, left_out = sum(sizes_mib), {}
    for place, process in enumerate(processes):
        before_mib, pages = sum(sizes_mib[:place]), 0
        try:
            # Alive, so that the PID is still its own. The files, once open, never show another process.
            if process.within_reach and process.identity.alive():
                areas, forkable = [one.span for one in process.within_reach], process.forkable
                for node, digests, zeros in digester.read(process.pid, areas, forkable):
                    tally.add(process.pid, digests, zeros, node)
                    pages += len(digests) + zeros
                    progress(before_mib + min(sizes_mib[place], pages * PAGE_KIB / 1024), total_mib)
        except (ProcessLookupError, FileNotFoundError):
            left_out[process.pid] = ENDED
        except PermissionError:
            left_out[process.pid] = DENIED
    progress(total_mib, total_mib)
    return left_out | {one.pid: ENDED for one in processes if not one.identity.alive()}


def _mib(kib: float) -> float:
    return round(max(0.0, kib) / 1024, 1)


def _figures(processes: Sequence[Process], outcome: Shares) -> tuple[float, float, float]:
    """In KiB: the saving, its zeros, and what they are a part of."""
    shares = [outcome.shares[one.pid] for one in processes]
    # What is merged already where nothing was read, and in the kernel's zero page, is saved and stays so.
    gone_zeros = sum(one.zero_kib for one in processes)
    unread = sum(one.saved_kib - one.zero_kib for one in processes if one.pinned)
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


def predict(
    processes: Sequence[Process], settings: Mapping[str, str], progress: Reporter | None = None
) -> SavingEstimate:
    started, tally = time.monotonic(), Tally()
    processes = [one for one in processes if one.pid != os.getpid()]
    with _lowest_priority(), (sysfs.PROC / "kpageflags").open("rb", 0) as flags:
        digester = Digester(frames.Census(flags.fileno()), _nodes(settings))
        left_out = _read(processes, digester, tally, progress or (lambda done_mib, total_mib: None))
        kept = [one for one in processes if one.pid not in left_out]
        cap = int(settings.get("max_page_sharing", _NO_CAP))
        outcome = tally.outcome([one.pid for one in kept], cap, settings.get("use_zero_pages") == "1")
    if DENIED in left_out.values() and not any(one.within_reach for one in kept):
        raise LabError(
            "the kernel refuses to show other processes' memory, even to root",
            "the estimate needs CAP_SYS_PTRACE, kernel.yama.ptrace_scope below 3, and SELinux's deny_ptrace off",
        )
    saving, zeros, resident = _figures(kept, outcome)
    beyond_reach = (mapping for one in kept for mapping in one.mappings if one.pinned or not mapping.mergeable)
    return {
        "saving_mib": _mib(saving),
        "zero_mib": _mib(zeros),
        "resident_mib": _mib(resident),
        "further_mib": _mib(saving - sum(one.saved_kib for one in kept)),
        "bookkeeping_mib": _mib(sum(share.pages for share in outcome.shares.values()) * _RMAP_ITEM_BYTES / 1024),
        "unmergeable_mib": _mib(sum(mapping.resident_kib for mapping in beyond_reach)),
        "error_mib": _mib(outcome.error * PAGE_KIB),
        "sampled_percent": round(100 * outcome.sampled, 2),
        "seconds": round(time.monotonic() - started, 2),
        "processes": [_part(one, outcome) for one in kept],
        "left_out": [
            {"pid": one.pid, "name": one.name, "reason": left_out[one.pid]} for one in processes if one.pid in left_out
        ],
    }
