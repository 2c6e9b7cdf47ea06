"""What processes hold in mergeable memory, read from their mappings.

KSM's own counters freeze when ksmd stops. Rss - Pss does not: it falls with every copy-on-write.
"""

from __future__ import annotations

import mmap
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lab.host import procfs, sysfs
from lab.host.sysfs import PROC

PAGE_KIB = mmap.PAGESIZE // 1024
# Flags in smaps. QEMU keeps a guest's RAM, and nothing else, from being copied by fork, whether it is mergeable or not.
MERGEABLE, GUEST_RAM = "mg", "dc"
_SIZES = re.compile(r"\n(Rss|Pss|AnonHugePages|Swap): +(\d+)")
_MAPPING = re.compile(r"^([0-9a-f]+)-([0-9a-f]+) .*\n(?:.*\n)*?VmFlags:(.*)", re.MULTILINE)


@dataclass(frozen=True)
class Memory:
    """One process. All but `pss_kib` count its mergeable mappings alone, or a guest's RAM."""

    rss_kib: int
    ram_pss_kib: int
    huge_kib: int
    swap_kib: int
    zero_kib: int | None
    pss_kib: int
    areas: tuple[range, ...] = ()
    # Whether KSM may touch the largest of them.
    mergeable: bool = True

    @property
    def saved_kib(self) -> int:
        # Pages merged into the kernel's zero page leave Rss as well, so they are added back.
        return self.rss_kib - self.ram_pss_kib + (self.zero_kib or 0)


@dataclass(frozen=True)
class Mapping:
    """One entry of smaps."""

    span: range
    path: str
    flags: frozenset[str]
    resident_kib: int
    pss_kib: int
    anonymous_kib: int
    # What of it lies in KSM's pages. Older kernels do not say.
    ksm_kib: int | None

    @property
    def mergeable(self) -> bool:
        return MERGEABLE in self.flags

    @property
    def guest_ram(self) -> bool:
        """In a QEMU. It marks the registers of a device that is passed through in the same way."""
        return GUEST_RAM in self.flags and not self.flags & {"io", "pf"}


def _span(match: re.Match[str]) -> range:
    return range(int(match[1], 16), int(match[2], 16))


def mappings(smaps: str) -> list[Mapping]:
    found = []
    for match in _MAPPING.finditer(smaps):
        heading, _, body = match[0].partition("\n")
        kib = sysfs.table(body)
        # Rss and Pss leave hugetlbfs out.
        hugetlb = kib.get("Private_Hugetlb", 0) + kib.get("Shared_Hugetlb", 0)
        path, flags = "".join(heading.split(None, 5)[5:]), frozenset(match[3].split())
        resident, pss = kib.get("Rss", 0) + hugetlb, kib.get("Pss", 0) + hugetlb
        found.append(Mapping(_span(match), path, flags, resident, pss, kib.get("Anonymous", 0), kib.get("KSM")))
    return found


def mappings_of(pid: int) -> list[Mapping]:
    """A process that has ended has none."""
    return mappings(sysfs.text_of(PROC / f"{pid}/smaps"))


def parse_smaps(text: str, zero_pages: int | None, flag: str = MERGEABLE) -> Memory:
    """It runs during a load, and takes a third of the time that `mappings` would."""
    found = [match for match in _MAPPING.finditer(text) if flag in match[3].split()]
    tables = [{key: int(kib) for key, kib in _SIZES.findall(match[0])} for match in found]
    areas = tuple(map(_span, found))
    rss, pss, huge, swap = (sum(m.get(key, 0) for m in tables) for key in ("Rss", "Pss", "AnonHugePages", "Swap"))
    whole = sum(int(kib) for kib in re.findall(r"\nPss: +(\d+)", text))
    largest = max(found, key=lambda match: len(_span(match)), default=None)
    zero_kib = None if zero_pages is None else zero_pages * PAGE_KIB
    return Memory(rss, pss, huge, swap, zero_kib, whole, areas, bool(largest and MERGEABLE in largest[3].split()))


def read(pid: int, flag: str = MERGEABLE) -> Memory | None:
    """None if the process has ended."""
    text = sysfs.optional(PROC / f"{pid}/smaps")
    stat = sysfs.table_of(PROC / f"{pid}/ksm_stat")
    return parse_smaps(text, stat.get("ksm_zero_pages"), flag) if text else None


def is_mergeable(pid: int) -> bool:
    stat = sysfs.text_of(PROC / f"{pid}/ksm_stat")
    if "ksm_mergeable" in stat:
        return "ksm_mergeable: yes" in stat or "ksm_merge_any: yes" in stat
    return bool(re.search(r"^VmFlags:.* mg\b", sysfs.text_of(PROC / f"{pid}/smaps"), re.MULTILINE))


def is_mergeable_as_a_whole(pid: int) -> bool:
    """As systemd's MemoryKSM= makes a process. Nothing else marks a stack mergeable, so that tells on any kernel."""
    return any(mapping.path == "[stack]" and mapping.mergeable for mapping in mappings_of(pid))


def mergeable(pids: Iterable[int]) -> list[int]:
    """Those of the processes that KSM may touch. Without root, only the caller's own can be seen."""
    candidates = []
    for pid in pids:
        with suppress(PermissionError):
            if not procfs.is_kernel_thread(pid) and is_mergeable(pid):
                candidates.append(pid)
    return candidates


def meminfo_mib(field: str, proc: Path = PROC) -> int:
    return sysfs.table_of(proc / "meminfo")[field] // 1024


def zfs_spare_mib(proc: Path = PROC) -> int:
    """What ZFS's cache can give back: all that it holds above its minimum."""
    rows = [line.split() for line in sysfs.text_of(proc / "spl/kstat/zfs/arcstats").splitlines()]
    # Each counter is a line of three words: its name, its type and its value.
    cache = {row[0]: row[2] for row in rows if len(row) == 3}
    spare_bytes = int(cache.get("size", 0)) - int(cache.get("c_min", 0))
    return max(0, spare_bytes) // 2**20


def available_mib(proc: Path = PROC) -> int:
    """The RAM that new work can have. ZFS's cache gives way to it, though MemAvailable leaves that cache out."""
    return meminfo_mib("MemAvailable", proc) + zfs_spare_mib(proc)


def huge_page_mode(sys: Path) -> str | None:
    """A kernel that has several sizes of them has a switch for each, which overrides the common one."""
    for name in ("hugepages-2048kB/enabled", "enabled"):
        text = sysfs.optional(sys / "kernel/mm/transparent_hugepage" / name)
        if text and sysfs.selected(text) != "inherit":
            return sysfs.selected(text)
    return None
