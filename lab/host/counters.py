"""Host-wide counters that explain a measurement. One that the machine lacks is None, never 0."""

import mmap
import statistics
from collections.abc import Iterable
from pathlib import Path

import psutil

from lab.host import sysfs
from lab.host.smt import Smt


def _per_cpu(cpus: Iterable[int], name: str, sys: Path) -> list[int]:
    values = (sysfs.optional(sys / f"devices/system/cpu/cpu{cpu}" / name) for cpu in cpus)
    return [int(value) for value in values if value and value.isdigit()]


def cow_ksm() -> int | None:
    return sysfs.table((sysfs.PROC / "vmstat").read_text()).get("cow_ksm")


def swapped_pages() -> int:
    swap = psutil.swap_memory()
    return (swap.sin + swap.sout) // mmap.PAGESIZE


def steal_s(cpus: frozenset[int]) -> float:
    # psutil lists the online CPUs without their numbers.
    times = zip(sorted(Smt().online()), psutil.cpu_times(percpu=True), strict=False)
    return sum(one.steal for cpu, one in times if cpu in cpus)


def throttle_events(cpus: frozenset[int], sys: Path = sysfs.SYS) -> int | None:
    files = (f"thermal_throttle/{kind}_throttle_count" for kind in ("core", "package"))
    counts = [count for file in files for count in _per_cpu(cpus, file, sys)]
    return sum(counts) if counts else None


def frequency_mhz(cpus: frozenset[int], sys: Path = sysfs.SYS) -> float | None:
    khz = _per_cpu(cpus, "cpufreq/scaling_cur_freq", sys)
    return statistics.fmean(khz) / 1000 if khz else None
