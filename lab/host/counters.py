"""Host-wide counters that explain a measurement. One that the machine lacks is None, never 0."""

import os
import re
import statistics
from pathlib import Path

from lab.host import sysfs


def _per_cpu(cpus: frozenset[int], name: str, sys: Path) -> list[int]:
    values = (sysfs.text_of(f"{sys}/devices/system/cpu/cpu{cpu}/{name}") for cpu in cpus)
    return [int(value) for value in values if value.isdigit()]


def paging() -> tuple[int | None, int]:
    """Merged pages that a write has split, and pages that were swapped in or out."""
    events = sysfs.table_of(sysfs.PROC / "vmstat")
    return events.get("cow_ksm"), events.get("pswpin", 0) + events.get("pswpout", 0)


def cpu_times_s(cpus: frozenset[int]) -> tuple[float, float]:
    """For how long the CPUs were busy, and for how long an outer hypervisor ran something else."""
    rows = re.findall(r"\ncpu(\d+) (.*)", sysfs.text_of(f"{sysfs.PROC}/stat"))
    ticks = [list(map(int, times.split())) for cpu, times in rows if int(cpu) in cpus]
    # The columns: user, nice, system, idle, iowait, irq, softirq, steal.
    busy = sum(sum(row[:3] + row[5:7]) for row in ticks)
    stolen = sum(row[7] for row in ticks)
    return busy / os.sysconf("SC_CLK_TCK"), stolen / os.sysconf("SC_CLK_TCK")


def throttle_events(cpus: frozenset[int], sys: Path = sysfs.SYS) -> int | None:
    counts = _per_cpu(cpus, "thermal_throttle/core_throttle_count", sys)
    counts += _per_cpu(cpus, "thermal_throttle/package_throttle_count", sys)
    return sum(counts) if counts else None


def frequency_mhz(cpus: frozenset[int], sys: Path = sysfs.SYS) -> float | None:
    khz = _per_cpu(cpus, "cpufreq/scaling_cur_freq", sys)
    return statistics.fmean(khz) / 1000 if khz else None
