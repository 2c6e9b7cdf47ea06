"""The host's swap devices, and zswap's switch."""

from pathlib import Path
from typing import NamedTuple

from lab.host import sysfs

ZSWAP = "module/zswap/parameters/enabled"
ON = "Y"
OFF = "N"


class Device(NamedTuple):
    name: str
    free_mib: int
    priority: int

    @property
    def is_zram(self) -> bool:
        return self.name.startswith("/dev/zram")


def devices(proc: Path = sysfs.PROC) -> list[Device]:
    rows = [line.split() for line in (sysfs.text_of(proc / "swaps")).splitlines()[1:]]
    return [Device(row[0], (int(row[-3]) - int(row[-2])) // 1024, int(row[-1])) for row in rows]


def free_on_disk_mib(swaps: list[Device]) -> int:
    """Return the free swap that fills before any zram, which no group is charged for and would stretch a limit."""
    zram = [device.priority for device in swaps if device.is_zram]
    return sum(device.free_mib for device in swaps if all(device.priority > priority for priority in zram))


def zswap_switch() -> str | None:
    return sysfs.optional(sysfs.SYS / ZSWAP)
