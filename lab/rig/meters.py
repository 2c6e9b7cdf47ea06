"""Read the counters of a running fleet, and wait by them for its VMs to be at rest."""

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

# This many pages of a pool are read to see how much of its RAM holds data, to about one percentage point.
DATA_SAMPLES = 4096


def usage(fleet: Fleet, pool: int, custody: Custody) -> Usage:
    """Read the pool's cumulative counters. This must be quick, since it runs before and after every slice."""
    balancer_pid = fleet.guests[BALANCER].qemu.pid
    ksm_counters = custody.ksm.counters()
    cpus = fleet.placement.guests
    cow_ksm, swapped_pages = counters.paging()
    return Usage(
        elapsed_s=time.monotonic(),
        guest_cpu_s=total(procfs.cpu_seconds(guest.qemu.pid) for guest in fleet.web(pool)),
        balancer_cpu_s=procfs.cpu_seconds(balancer_pid),
        balancer_network_cpu_s=procfs.main_thread_cpu_seconds(balancer_pid),
        ksmd_cpu_s=procfs.cpu_seconds(custody.ksmd),
        lab_cpu_s=time.process_time(),
        pages_scanned=ksm_counters.pages_scanned,
        full_scans=ksm_counters.full_scans,
        cow_ksm=cow_ksm,
        swapped_pages=swapped_pages,
        steal_s=counters.cpu_times_s(cpus)[1],
        throttle_events=counters.throttle_events(cpus),
        memory_stall_s=cgroup.stalled_s(fleet.spec.group) if fleet.spec.group else None,
    )


def _misplaced(fleet: Fleet) -> list[str]:
    """Name the VMs on the wrong side of the RAM limit: the web VMs belong inside it, and the balancer outside."""
    if fleet.spec.group is None:
        return []
    inside = cgroup.members(fleet.spec.group)
    return [slot.name for slot, guest in fleet.guests.items() if (guest.qemu.pid in inside) == (slot == BALANCER)]


def snapshot(fleet: Fleet, pool: int, custody: Custody, *, with_data: bool) -> Snapshot:
    """Read all that is known of a pool and the balancer at rest."""
    web = fleet.web(pool)
    balancer = fleet.guests[BALANCER]
    backends = fleet.balancer.backends()
    has_halt_polling = fleet.spec.accel is Accel.KVM
    ram_by_name = {guest.slot.name: guest.ram() for guest in (balancer, *web)}
    data_kib = None
    if with_data:
        samples = DATA_SAMPLES // len(web)
        pages = total(frames.data_pages(guest.qemu.pid, ram_by_name[guest.slot.name].areas, samples) for guest in web)
        if pages is not None:
            data_kib = pages * PAGE_KIB
    context_switches: dict[int, int] = {}
    for guest in web:
        context_switches.update(procfs.context_switches(guest.qemu.pid))
    pool_snapshot = Snapshot(
        counters=custody.ksm.counters(),
        memory=ram_by_name,
        backends={slot.name: backends[slot.name] for slot in fleet.layout.slots_of(pool)},
        context_switches=context_switches,
        guest_polling_s=total(guest.halt_polling_s() for guest in web) if has_halt_polling else None,
        balancer_polling_s=balancer.halt_polling_s() if has_halt_polling else None,
        all_served=sum(backend.served for backend in backends.values()),
        data_kib=data_kib,
        charge=cgroup.charge(fleet.spec.group) if fleet.spec.group else None,
        misplaced=_misplaced(fleet),
        reporting=[guest.slot.name for guest in web if fleet.spec.free_page_reporting and guest.reports_free_pages()],
    )
    fleet.require_alive()
    return pool_snapshot


# A guest reports a sixteenth of its free pages every 2 s (mm/page_reporting.c), those that it freed last first.
REPORTS_LEVEL_S = 7
REPORTS_LIMIT_S = 60


def await_free_page_reports(fleet: Fleet, guests: list[Guest]) -> None:
    """Wait until the VMs' RAM has stopped falling, which shows that the guests have reported their free pages."""
    started = time.monotonic()
    last_fell = started
    least_kib = float("inf")
    while time.monotonic() - last_fell < REPORTS_LEVEL_S and time.monotonic() - started < REPORTS_LIMIT_S:
        held_kib = sum(ram.rss_kib + ram.swap_kib for ram in map(Guest.ram, guests))
        if held_kib < least_kib - 1024:
            least_kib = held_kib
            last_fell = time.monotonic()
        time.sleep(1)
        fleet.require_alive()


# The VMs must stay quiet for this long after a boot, and between blocks.
AFTER_BOOT_S = 6
BETWEEN_BLOCKS_S = 2
BETWEEN_BLOCKS_LIMIT_S = 10


def _used(guest: Guest) -> tuple[float, float, int]:
    """Return the time now, and the CPU seconds and disk bytes that the VM has used so far."""
    cpu_s = (procfs.cpu_seconds(guest.qemu.pid) or 0) - (guest.halt_polling_s() or 0)
    return time.monotonic(), cpu_s, guest.disk_bytes()


def _busiest(before: list[tuple[float, float, int]], after: list[tuple[float, float, int]]) -> Idle:
    """Return the highest rates of any VM between two readings of `_used`."""
    cpu_percent = 0.0
    disk_kib_per_s = 0.0
    for (start_s, start_cpu_s, start_bytes), (end_s, end_cpu_s, end_bytes) in zip(before, after, strict=True):
        seconds = end_s - start_s
        cpu_percent = max(cpu_percent, 100 * (end_cpu_s - start_cpu_s) / seconds)
        disk_kib_per_s = max(disk_kib_per_s, (end_bytes - start_bytes) / 1024 / seconds)
    return Idle(round(cpu_percent, 1), round(disk_kib_per_s, 1))


def settle(fleet: Fleet, limit_s: float, *, has_booted: bool) -> Idle:
    """Wait until the web VMs are quiet or the limit is reached. Return what the busiest used in the last stretch."""
    if has_booted:
        stretch_s = min(limit_s, AFTER_BOOT_S)
    else:
        limit_s = min(limit_s, BETWEEN_BLOCKS_LIMIT_S)
        stretch_s = min(limit_s, BETWEEN_BLOCKS_S)
    deadline = time.monotonic() + limit_s
    guests = fleet.web()
    samples = [list(map(_used, guests))]
    while True:
        time.sleep(1)
        fleet.require_alive()
        samples.append(list(map(_used, guests)))
        if len(samples) > stretch_s:
            idle = _busiest(samples.pop(0), samples[-1])
            if idle.is_quiet or time.monotonic() >= deadline:
                return idle
