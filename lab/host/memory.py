"""What processes hold in mergeable memory, read from their mappings.

KSM's own counters freeze when ksmd stops. Rss - Pss does not: it falls with every copy-on-write.
"""

from __future__ import annotations

import mmap
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lab.host import procfs, sysfs
from lab.host.sysfs import PROC

PAGE_KIB = mmap.PAGESIZE // 1024
# These are flags in smaps. QEMU keeps a guest's RAM, and nothing else, from being copied by fork ("dc").
MERGEABLE = "mg"
GUEST_RAM = "dc"
_SIZES = re.compile(r"\n(Rss|Pss|AnonHugePages|Swap): +(\d+)")
_MAPPING = re.compile(r"^([0-9a-f]+)-([0-9a-f]+) .*\n(?:.*\n)*?VmFlags:(.*)", re.MULTILINE)


@dataclass(frozen=True)
class Memory:
    """The memory of one process. All but `pss_kib` count its mergeable mappings alone, or a guest's RAM."""

    rss_kib: int
    ram_pss_kib: int
    huge_kib: int
    swap_kib: int
    zero_kib: int | None
    pss_kib: int
    areas: tuple[range, ...] = ()
    # This tells whether KSM may touch the largest of the areas.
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
    # This much lies in KSM's pages. Older kernels do not say.
    ksm_kib: int | None
    swap_kib: int

    @property
    def mergeable(self) -> bool:
        return MERGEABLE in self.flags

    @property
    def guest_ram(self) -> bool:
        """Whether a QEMU keeps guest RAM here. It flags a passed-through device's registers in the same way."""
        return GUEST_RAM in self.flags and not self.flags & {"io", "pf"}


def _span(match: re.Match[str]) -> range:
    return range(int(match[1], 16), int(match[2], 16))


def _mapping(match: re.Match[str]) -> Mapping:
    heading, _, body = match[0].partition("\n")
    kib = sysfs.table(body)
    # Rss and Pss leave hugetlbfs out.
    hugetlb_kib = kib.get("Private_Hugetlb", 0) + kib.get("Shared_Hugetlb", 0)
    return Mapping(
        span=_span(match),
        path="".join(heading.split(None, 5)[5:]),
        flags=frozenset(match[3].split()),
        resident_kib=kib.get("Rss", 0) + hugetlb_kib,
        pss_kib=kib.get("Pss", 0) + hugetlb_kib,
        anonymous_kib=kib.get("Anonymous", 0),
        ksm_kib=kib.get("KSM"),
        swap_kib=kib.get("Swap", 0),
    )


def mappings(smaps: str) -> list[Mapping]:
    return [_mapping(match) for match in _MAPPING.finditer(smaps)]


def mappings_of(pid: int, proc: Path = PROC) -> list[Mapping]:
    """A process that has ended has none."""
    return mappings(sysfs.text_of(proc / f"{pid}/smaps"))


def parse_smaps(text: str, zero_pages: int | None, flag: str = MERGEABLE) -> Memory:
    """Sum up the mappings that have the flag. It runs during a load, in a third of the time that `mappings` takes."""
    flagged = [match for match in _MAPPING.finditer(text) if flag in match[3].split()]
    kib: Counter[str] = Counter()
    for match in flagged:
        kib.update({key: int(size) for key, size in _SIZES.findall(match[0])})
    largest = max(flagged, key=lambda match: len(_span(match)), default=None)
    return Memory(
        rss_kib=kib["Rss"],
        ram_pss_kib=kib["Pss"],
        huge_kib=kib["AnonHugePages"],
        swap_kib=kib["Swap"],
        zero_kib=None if zero_pages is None else zero_pages * PAGE_KIB,
        pss_kib=sum(map(int, re.findall(r"\nPss: +(\d+)", text))),
        areas=tuple(map(_span, flagged)),
        mergeable=largest is not None and MERGEABLE in largest[3].split(),
    )


def read(pid: int, flag: str = MERGEABLE) -> Memory | None:
    """Return None if the process has ended."""
    text = sysfs.optional(PROC / f"{pid}/smaps")
    stat = sysfs.table_of(PROC / f"{pid}/ksm_stat")
    return parse_smaps(text, stat.get("ksm_zero_pages"), flag) if text else None


def is_mergeable(pid: int, proc: Path = PROC) -> bool:
    stat = sysfs.text_of(proc / f"{pid}/ksm_stat")
    if "ksm_mergeable" in stat:
        return "ksm_mergeable: yes" in stat or "ksm_merge_any: yes" in stat
    return bool(re.search(r"^VmFlags:.* mg\b", sysfs.text_of(proc / f"{pid}/smaps"), re.MULTILINE))


def is_mergeable_as_a_whole(pid: int) -> bool:
    """Whether systemd's MemoryKSM= or the like applies to the process. Nothing else makes a stack mergeable."""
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
    # Each counter is a line of three words: its name, its type and its value.
    cache = dict(re.findall(r"\n(\w+) +\d +(\d+)", sysfs.text_of(proc / "spl/kstat/zfs/arcstats")))
    spare_bytes = int(cache.get("size", 0)) - int(cache.get("c_min", 0))
    return max(0, spare_bytes) // 2**20


def available_mib(proc: Path = PROC) -> int:
    """The RAM that new work can have. ZFS's cache gives way to it, though MemAvailable leaves that cache out."""
    return meminfo_mib("MemAvailable", proc) + zfs_spare_mib(proc)


def huge_page_mode(sys: Path) -> str | None:
    """When the kernel gives transparent huge pages. The switch for their size, if any, overrides the common one."""
    for name in ("hugepages-2048kB/enabled", "enabled"):
        text = sysfs.optional(sys / "kernel/mm/transparent_hugepage" / name)
        if text and sysfs.selected(text) != "inherit":
            return sysfs.selected(text)
    return None
