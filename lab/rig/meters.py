"""Read the counters of a running fleet."""

import time

from lab.fleet.pools import Fleet
from lab.fleet.spec import BALANCER, Seat
from lab.host import counters, frames, procfs, threads
from lab.host.custody import Custody
from lab.host.memory import PAGE_KIB
from lab.load.pooling import total
from lab.plan.choices import Accel
from lab.rig.evidence import Snapshot, Spent

# Pages read in a pool to see how much of its RAM holds data. That gives the share to about one point in a hundred.
DATA_SAMPLES = 4096


def spent(fleet: Fleet, pool: int, custody: Custody) -> Spent:
    """Quick, since it is read around every slice."""
    balancer, ksm, cpus = fleet.guests[BALANCER].qemu.pid, custody.ksm.counters(), fleet.placement.guests
    return Spent(
        elapsed_s=time.monotonic(),
        guest_cpu_s=total(procfs.cpu_seconds(guest.qemu.pid) for guest in fleet.web(pool)),
        balancer_cpu_s=procfs.cpu_seconds(balancer),
        balancer_network_cpu_s=threads.cpu_seconds(balancer).get(balancer),
        ksmd_cpu_s=procfs.cpu_seconds(custody.ksmd),
        lab_cpu_s=time.process_time(),
        pages_scanned=ksm.pages_scanned,
        full_scans=ksm.full_scans,
        cow_ksm=counters.cow_ksm(),
        swapped_pages=counters.swapped_pages(),
        steal_s=counters.steal_s(cpus),
        throttle_events=counters.throttle_events(cpus),
    )


def snapshot(fleet: Fleet, pool: int, custody: Custody) -> Snapshot:
    web, balancer, backends = fleet.web(pool), fleet.guests[BALANCER], fleet.balancer.backends()
    seats = (Seat(number, pool) for number in range(1, fleet.layout.slots + 1))
    polls = fleet.spec.accel is Accel.KVM
    held = {guest.seat.name: guest.ram() for guest in (balancer, *web)}
    data_pages = total(
        frames.data_pages(guest.qemu.pid, held[guest.seat.name].areas, DATA_SAMPLES // len(web)) for guest in web
    )
    found = Snapshot(
        counters=custody.ksm.counters(),
        memory=held,
        backends={seat.name: backends[seat.name] for seat in seats},
        context_switches={tid: n for guest in web for tid, n in threads.context_switches(guest.qemu.pid).items()},
        guest_polling_s=total(guest.halt_polling_s() for guest in web) if polls else None,
        balancer_polling_s=balancer.halt_polling_s() if polls else None,
        all_served=sum(backend.served for backend in backends.values()),
        data_kib=data_pages and data_pages * PAGE_KIB,
    )
    fleet.require_alive()
    return found
