"""Host-wide counters that explain a measurement. One that the machine lacks is None, never 0."""

import os
import statistics
from collections.abc import Iterable
from pathlib import Path

from lab.host import sysfs
from lab.host.sysfs import PROC

_VMSTAT = ("cow_ksm", "pswpin", "pswpout")


def _per_cpu(cpus: Iterable[int], name: str, sys: Path) -> list[int]:
    values = (sysfs.optional(sys / f"devices/system/cpu/cpu{cpu}" / name) for cpu in cpus)
    return [int(value) for value in values if value and value.isdigit()]


def cumulative(cpus: frozenset[int], sys: Path = sysfs.SYS) -> dict[str, float | None]:
    vmstat = sysfs.table((PROC / "vmstat").read_text())
    rows = [line.split() for line in (PROC / "stat").read_text().splitlines()]
    steal_ticks = sum(int(row[8]) for row in rows if row[0] in {f"cpu{cpu}" for cpu in cpus})
    throttles = [
        count
        for kind in ("core", "package")
        for count in _per_cpu(cpus, f"thermal_throttle/{kind}_throttle_count", sys)
    ]
    return {
        **{name: vmstat.get(name) for name in _VMSTAT},
        "steal_s": steal_ticks / os.sysconf("SC_CLK_TCK"),
        "throttle_events": sum(throttles) if throttles else None,
    }


def frequency_mhz(cpus: frozenset[int], sys: Path = sysfs.SYS) -> float | None:
    khz = _per_cpu(cpus, "cpufreq/scaling_cur_freq", sys)
    return statistics.fmean(khz) / 1000 if khz else None
