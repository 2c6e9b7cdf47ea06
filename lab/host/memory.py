"""What processes hold in mergeable memory, read from their mappings.

KSM's own counters freeze when ksmd stops. Rss - Pss does not: it falls with every copy-on-write.
"""

import mmap
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from lab.host import processes, sysfs
from lab.host.sysfs import PROC

PAGE_KIB = mmap.PAGESIZE // 1024
_MAPPING = re.compile(r"^([0-9a-f]+)-([0-9a-f]+) .*?^VmFlags:([^\n]*)", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Memory:
    """One process. All but `pss_kib` count its mergeable mappings alone: for QEMU, the guest's RAM."""

    rss_kib: int
    ram_pss_kib: int
    huge_kib: int
    swap_kib: int
    zero_kib: int | None
    pss_kib: int
    areas: tuple[range, ...] = ()

    @property
    def saved_kib(self) -> int:
        # Pages merged into the kernel's zero page leave Rss as well, so they are added back.
        return self.rss_kib - self.ram_pss_kib + (self.zero_kib or 0)


def parse_smaps(text: str, zero_pages: int | None) -> Memory:
    found = [match for match in _MAPPING.finditer(text) if "mg" in match[3].split()]
    mergeable = [sysfs.table(match[0]) for match in found]
    areas = tuple(range(int(match[1], 16), int(match[2], 16)) for match in found)
    rss, pss, huge, swap = (sum(m.get(key, 0) for m in mergeable) for key in ("Rss", "Pss", "AnonHugePages", "Swap"))
    whole = sum(int(kib) for kib in re.findall(r"^Pss: +(\d+)", text, re.MULTILINE))
    return Memory(rss, pss, huge, swap, None if zero_pages is None else zero_pages * PAGE_KIB, whole, areas)


def read(pid: int) -> Memory | None:
    """None if the process has ended."""
    text = sysfs.optional(PROC / f"{pid}/smaps")
    stat = sysfs.table(sysfs.optional(PROC / f"{pid}/ksm_stat") or "")
    return parse_smaps(text, stat.get("ksm_zero_pages")) if text else None


def is_mergeable(pid: int) -> bool:
    stat = sysfs.optional(PROC / f"{pid}/ksm_stat") or ""
    if "ksm_mergeable" in stat:
        return "ksm_mergeable: yes" in stat or "ksm_merge_any: yes" in stat
    return bool(re.search(r"^VmFlags:.* mg\b", sysfs.optional(PROC / f"{pid}/smaps") or "", re.MULTILINE))


def is_mergeable_as_a_whole(pid: int) -> bool:
    """As systemd's MemoryKSM= makes a process. Nothing else marks a stack mergeable, so that tells on any kernel."""
    smaps = sysfs.optional(PROC / f"{pid}/smaps") or ""
    return any("[stack]" in match[0] and "mg" in match[3].split() for match in _MAPPING.finditer(smaps))


def mergeable(pids: Iterable[int], skip: Callable[[int], bool] = lambda _: False) -> list[int]:
    """Those of the processes that KSM may touch. Without root, only the caller's own can be seen."""
    found = []
    for pid in pids:
        try:
            if not skip(pid) and not processes.is_kernel_thread(pid) and is_mergeable(pid):
                found.append(pid)
        except PermissionError:
            continue
    return found


def meminfo_mib(field: str) -> int:
    return sysfs.table((PROC / "meminfo").read_text())[field] // 1024
