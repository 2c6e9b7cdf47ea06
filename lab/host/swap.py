"""The host's swap devices, zram's pool, and zswap's settings."""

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


def free_first_mib(swaps: list[Device], *, in_zram: bool = False) -> int:
    """The free swap on disk that fills before any zram does, or that in zram which fills before any disk."""
    others = [device.priority for device in swaps if device.is_zram != in_zram]
    return sum(device.free_mib for device in swaps if all(device.priority > priority for priority in others))


def zram_bytes() -> int:
    """The RAM that all zram devices take. The kernel charges it to no group."""
    return sum(int(stat.read_text().split()[2]) for stat in sysfs.SYS.glob("block/zram*/mm_stat"))


def zswap_pool_percent() -> int:
    """The share of the RAM that zswap may fill."""
    return int((sysfs.SYS / ZSWAP).with_name("max_pool_percent").read_text())


def zswap_switch() -> str | None:
    return sysfs.optional(sysfs.SYS / ZSWAP)
