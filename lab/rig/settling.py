"""Wait for guests to be at rest. A real system goes on starting up long after its server answers."""

import time

from lab.fleet.guest import Guest
from lab.fleet.pools import Fleet
from lab.host import procfs
from lab.rig.evidence import Idle

# Rest must last this long: after a boot, and between blocks.
AFTER_BOOT_S, BETWEEN_BLOCKS_S = 6, 2
BETWEEN_BLOCKS_LIMIT_S = 10


def _used(guest: Guest) -> tuple[float, float, int]:
    cpu_s = (procfs.cpu_seconds(guest.qemu.pid) or 0) - (guest.halt_polling_s() or 0)
    return time.monotonic(), cpu_s, guest.disk_bytes()


def _busiest(before: list[tuple[float, float, int]], after: list[tuple[float, float, int]]) -> Idle:
    growth = [[last - first for first, last in zip(*pair, strict=True)] for pair in zip(before, after, strict=True)]
    return Idle(
        cpu_percent=round(max(0, *(100 * cpu_s / seconds for seconds, cpu_s, _ in growth)), 1),
        disk_kib_per_s=round(max(size / 1024 / seconds for seconds, _, size in growth), 1),
    )


def settle(fleet: Fleet, limit_s: float, *, has_booted: bool) -> Idle:
    """What the busiest web guest did in the first quiet stretch, or in the last one before the limit."""
    limit_s = limit_s if has_booted else min(limit_s, BETWEEN_BLOCKS_LIMIT_S)
    stretch_s = min(limit_s, AFTER_BOOT_S if has_booted else BETWEEN_BLOCKS_S)
    deadline, guests = time.monotonic() + limit_s, fleet.web()
    samples = [list(map(_used, guests))]
    while True:
        time.sleep(1)
        fleet.require_alive()
        samples.append(list(map(_used, guests)))
        if len(samples) > stretch_s:
            idle = _busiest(samples.pop(0), samples[-1])
            if idle.is_quiet or time.monotonic() >= deadline:
                return idle
