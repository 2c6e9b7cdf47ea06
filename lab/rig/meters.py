"""Read the counters of a running fleet, and wait by them for its guests to be at rest."""

import time

from lab.control.custody import Custody
from lab.fleet.guest import Guest
from lab.fleet.pools import Fleet
from lab.fleet.spec import BALANCER
from lab.host import cgroup, counters, frames, procfs
from lab.host.memory import PAGE_KIB
from lab.load.reading import total
from lab.plan.values import Accel
from lab.rig.evidence import Idle, Snapshot, Usage

# Pages read in a pool to see how much of its RAM holds data. That gives the share to about one point in a hundred.
DATA_SAMPLES = 4096


def usage(fleet: Fleet, pool: int, custody: Custody) -> Usage:
    """Quick, since it is read around every slice."""
    balancer, ksm, cpus = fleet.guests[BALANCER].qemu.pid, custody.ksm.counters(), fleet.placement.guests
    cow_ksm, swapped_pages = counters.paging()
    return Usage(
        elapsed_s=time.monotonic(),
        guest_cpu_s=total(procfs.cpu_seconds(guest.qemu.pid) for guest in fleet.web(pool)),
        balancer_cpu_s=procfs.cpu_seconds(balancer),
        balancer_network_cpu_s=procfs.main_thread_cpu_seconds(balancer),
        ksmd_cpu_s=procfs.cpu_seconds(custody.ksmd),
        lab_cpu_s=time.process_time(),
        pages_scanned=ksm.pages_scanned,
        full_scans=ksm.full_scans,
        cow_ksm=cow_ksm,
        swapped_pages=swapped_pages,
        steal_s=counters.cpu_times_s(cpus)[1],
        throttle_events=counters.throttle_events(cpus),
        memory_stall_s=cgroup.stalled_s(fleet.spec.group) if fleet.spec.group else None,
    )


def _misplaced(fleet: Fleet) -> list[str]:
    if fleet.spec.group is None:
        return []
    inside = cgroup.members(fleet.spec.group)
    return [slot.name for slot, guest in fleet.guests.items() if (guest.qemu.pid in inside) == (slot == BALANCER)]


def snapshot(fleet: Fleet, pool: int, custody: Custody, *, with_data: bool) -> Snapshot:
    web, balancer, backends = fleet.web(pool), fleet.guests[BALANCER], fleet.balancer.backends()
    polls = fleet.spec.accel is Accel.KVM
    held = {guest.slot.name: guest.ram() for guest in (balancer, *web)}
    data_pages, samples = None, DATA_SAMPLES // len(web)
    if with_data:
        data_pages = total(frames.data_pages(one.qemu.pid, held[one.slot.name].areas, samples) for one in web)
    found = Snapshot(
        counters=custody.ksm.counters(),
        memory=held,
        backends={slot.name: backends[slot.name] for slot in fleet.layout.slots_of(pool)},
        context_switches={tid: n for guest in web for tid, n in procfs.context_switches(guest.qemu.pid).items()},
        guest_polling_s=total(guest.halt_polling_s() for guest in web) if polls else None,
        balancer_polling_s=balancer.halt_polling_s() if polls else None,
        all_served=sum(backend.served for backend in backends.values()),
        data_kib=data_pages and data_pages * PAGE_KIB,
        charge=cgroup.charge(fleet.spec.group) if fleet.spec.group else None,
        misplaced=_misplaced(fleet),
        reporting=[one.slot.name for one in web if fleet.spec.free_page_reporting and one.reports_free_pages()],
    )
    fleet.require_alive()
    return found


# A guest reports a sixteenth of its free pages every 2 s (mm/page_reporting.c), those that it freed last first.
REPORTS_LEVEL_S, REPORTS_LIMIT_S = 7, 60


def await_free_page_reports(fleet: Fleet, guests: list[Guest]) -> None:
    """Until the guests' RAM has stopped falling."""
    started = fell = time.monotonic()
    least_kib = float("inf")
    while time.monotonic() - fell < REPORTS_LEVEL_S and time.monotonic() - started < REPORTS_LIMIT_S:
        held_kib = sum(ram.rss_kib + ram.swap_kib for ram in map(Guest.ram, guests))
        if held_kib < least_kib - 1024:
            least_kib, fell = held_kib, time.monotonic()
        time.sleep(1)
        fleet.require_alive()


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
