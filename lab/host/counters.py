"""Host-wide counters that explain a measurement. One that the machine lacks is None, never 0."""

import os
import re
import statistics
from functools import cache
from pathlib import Path

from lab.host import sysfs


@cache
def _files(cpus: frozenset[int], name: str, sys: Path) -> list[Path]:
    return [sys / f"devices/system/cpu/cpu{cpu}" / name for cpu in cpus]


def _per_cpu(cpus: frozenset[int], name: str, sys: Path) -> list[int]:
    values = map(sysfs.optional, _files(cpus, name, sys))
    return [int(value) for value in values if value and value.isdigit()]


def paging() -> tuple[int | None, int]:
    """Merged pages that a write has split, and pages that were swapped in or out."""
    found = dict(re.findall(r"\n(cow_ksm|pswpin|pswpout) (\d+)", sysfs.optional(f"{sysfs.PROC}/vmstat") or ""))
    split = found.pop("cow_ksm", None)
    return None if split is None else int(split), sum(map(int, found.values()))


def cpu_times_s(cpus: frozenset[int]) -> tuple[float, float]:
    """For how long the CPUs were busy, and for how long an outer hypervisor ran something else."""
    rows = re.findall(r"\ncpu(\d+) (.*)", sysfs.optional(f"{sysfs.PROC}/stat") or "")
    ticks = [list(map(int, times.split())) for cpu, times in rows if int(cpu) in cpus]
    # The columns: user, nice, system, idle, iowait, irq, softirq, steal.
    busy, stolen = sum(sum(one[:3]) + sum(one[5:7]) for one in ticks), sum(one[7] for one in ticks)
    return busy / os.sysconf("SC_CLK_TCK"), stolen / os.sysconf("SC_CLK_TCK")


def throttle_events(cpus: frozenset[int], sys: Path = sysfs.SYS) -> int | None:
    files = (f"thermal_throttle/{kind}_throttle_count" for kind in ("core", "package"))
    counts = [count for file in files for count in _per_cpu(cpus, file, sys)]
    return sum(counts) if counts else None


def frequency_mhz(cpus: frozenset[int], sys: Path = sysfs.SYS) -> float | None:
    khz = _per_cpu(cpus, "cpufreq/scaling_cur_freq", sys)
    return statistics.fmean(khz) / 1000 if khz else None
