"""The rig with real guests on the real kernel."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial

from lab import interrupts
from lab.errors import LabError, Mishap
from lab.fleet.balancer import POOL_PORTS
from lab.fleet.guest import Guest
from lab.fleet.pools import Fleet, fleet
from lab.fleet.spec import BALANCER, Layout, Seat
from lab.host import counters, frames, perf
from lab.load.generator import Generator, Local
from lab.load.reading import is_tolerable
from lab.load.remote import Peer, opened_to
from lab.load.tools import TOOLS, Job
from lab.plan.arms import Arm
from lab.plan.experiment import Cell
from lab.results.ramp import Ramp
from lab.rig import arming, meters, ramping, settling
from lab.rig.evidence import Aftermath, Burst, FleetFacts, Reached, Snapshot, Traffic
from lab.rig.heartbeat import Heartbeat, beating
from lab.rig.preparation import Lab, guest_spec, usable_cores
from lab.rig.protocol import Load

CONSOLE_BYTES = 65536


class LiveRig:
    """See `Rig` for what each method does."""

    fleet: Fleet
    _generators: Sequence[Generator]
    _guard: arming.Guard

    def __init__(self, lab: Lab, peer: Peer | None, running: interrupts.Cleanup, heartbeat: Heartbeat) -> None:
        self.lab = lab
        self._peer, self._running, self._heartbeat = peer, running, heartbeat
        self._guests: dict[Seat, Guest] = {}
        self._consoles_given: set[int] = set()

    @cached_property
    def _events(self) -> list[str]:
        return perf.available() if self.lab.experiment.plan.perf else []

    def boot(self, cell: Cell, layout: Layout) -> None:
        custody = self.lab.custody
        self._guests = {}
        self._running.close()
        custody.unmerge()
        if cell.smt:
            custody.switch_smt(cell.smt)
        placement = self.lab.placements[cell].on(usable_cores())
        if not placement.guests:
            raise LabError("the guests' cores have no usable CPU left", "start the lab outside any cpuset")
        custody.confine_ksmd(placement.guests)
        spec = guest_spec(cell, self.lab.images[cell], self.lab.acceleration.accel, self.lab.disks.get(cell))
        self.fleet = self._running.enter_context(fleet(spec, layout, placement, custody.own))
        self._guests, box = self.fleet.guests, self.fleet.box
        self._generators = [
            self._running.enter_context(opened_to(self._peer, box, (BALANCER.address, port), placement.load))
            if self._peer
            else Local(box, placement.load)
            for port in POOL_PORTS[: layout.pools]
        ]

    def resize(self, vms: int, *, check_all: bool = True) -> FleetFacts:
        """Under a load that goes on, check only the new guests: a check takes a guest out of service."""
        newcomers = self.fleet.resize(vms)
        self._warm(newcomers)
        self.fleet.check_health(None if check_all else newcomers)
        placement, limit_s = self.fleet.placement, self.lab.experiment.plan.settle_limit_seconds
        waits = check_all and self.fleet.spec.disk
        return FleetFacts(
            smt=self.lab.custody.smt.state(),
            guest_cpus=placement.guests,
            balancer_cpus=len(placement.balancer),
            balancer_vcpus=placement.balancer_vcpus,
            swaps=self.fleet.swaps,
            idle=settling.settle(self.fleet, limit_s, has_booted=bool(newcomers)) if waits else None,
        )

    def _warm(self, newcomers: Sequence[Guest]) -> None:
        """A guest that has served nothing has not yet touched the memory that serving takes."""
        local, requests = (
            Local(self.fleet.box, self.fleet.placement.load),
            self.lab.experiment.plan.guest_warmup_requests,
        )
        jobs = [Job(self.fleet.direct_url(guest), concurrency=8, requests=requests) for guest in newcomers]
        pool = ThreadPoolExecutor(len(self.fleet.placement.guests))
        try:
            outcomes = list(pool.map(partial(local.run, TOOLS["ab"], tick=self.fleet.require_alive), jobs))
        finally:
            # After an interrupt, the end of the guests stops what is still running.
            pool.shutdown(wait=False, cancel_futures=True)
        for guest, reading in zip(newcomers, (outcome.reading for outcome in outcomes), strict=True):
            if reading.faults or not is_tolerable(reading.errors, requests):
                raise Mishap(
                    f"{guest.seat.name} failed its first requests: {reading.problems[0]}",
                    "check that the workload serves 8 requests at once, or give the guests more --memory",
                )

    def enter(self, arm: Arm, cell: Cell, pool: int = 0) -> Reached:
        self._heartbeat.longest_pause_s()
        reached = arming.reach(arm, cell.plan, self.lab.custody, self.fleet, pool)
        self._guard = arming.Guard(arm, pool, self.lab.custody)
        self._guard.let_scan(self.fleet.layout.pools == 1)
        return reached

    def load(self, cell: Cell, pool: int, load: Load) -> Burst:
        fleet, custody, guard = self.fleet, self.lab.custody, self._guard
        generator = Local(fleet.box, fleet.placement.load) if load.lead_in else self._generators[pool]
        job = Job(
            fleet.url(pool),
            cell.concurrency,
            load.seconds,
            load.requests,
            cell.plan.keep_alive,
            reply_bytes=None if cell.workload.spec.variable_length else fleet.reply_bytes,
            samples=load.samples,
        )
        traffic: list[Traffic] = []
        frequencies_mhz: list[float] = []

        def sample() -> None:
            fleet.require_alive()
            guard.check_if_due()
            traffic.append(Traffic(time.monotonic(), *fleet.box.tcp_segments()))
            frequencies_mhz.extend(filter(None, [counters.frequency_mhz(fleet.placement.guests)]))

        sample()
        guard.let_scan(pool == guard.pool)
        first = meters.spent(fleet, pool, custody)
        outcome = generator.run(TOOLS["ab" if load.lead_in else cell.plan.tool], job, sample)
        spent = meters.spent(fleet, pool, custody).since(first)
        guard.let_scan(fleet.layout.pools == 1)
        sample()
        left_some = load.seconds or outcome.reading.problems
        drain_gap_s = fleet.balancer.drain(fleet.require_alive) if left_some else 0
        return Burst(outcome, spent, traffic, drain_gap_s, frequencies_mhz)

    def observe(self, pool: int) -> Snapshot:
        # So that no request is counted on the wrong side of a measurement.
        self.fleet.balancer.drain(self.fleet.require_alive)
        return meters.snapshot(self.fleet, pool, self.lab.custody)

    def counting(self, pool: int) -> AbstractContextManager[perf.Counts]:
        return perf.counting(self._events, [guest.qemu.pid for guest in self.fleet.web(pool)])

    def leave(self) -> Aftermath:
        guard = self._guard
        guard.check()
        # Or ksmd would reach the next block's new guests before they are warm.
        guard.let_scan(False)
        pause_s, zero_pages = self._heartbeat.longest_pause_s(), None
        if guard.arm.treatment.shares:
            merged = (guest for guest in self._guests.values() if guest.mergeable)
            zero_pages = frames.zero_pages_saved({one.qemu.pid: ram.areas for one in merged if (ram := one.ram())})
        return Aftermath(frozenset(guard.changed), pause_s, zero_pages)

    def ramp(self, cell: Cell, *, patient: bool) -> Ramp:
        self._heartbeat.longest_pause_s()
        return ramping.measure(cell, self.lab.custody, self.fleet, self._heartbeat, patient=patient)

    def troubles(self, pool: int | None = None) -> list[str]:
        guests = (guest for seat, guest in self._guests.items() if seat == BALANCER or pool in (None, seat.pool))
        return [trouble for guest in guests if (trouble := guest.trouble())]

    def consoles(self, *, only_new: bool) -> dict[str, str]:
        guests = [
            one for _, one in sorted(self._guests.items()) if not (only_new and one.qemu.pid in self._consoles_given)
        ]
        self._consoles_given = {guest.qemu.pid for guest in self._guests.values()}
        return {guest.seat.name: guest.console()[-CONSOLE_BYTES:] + guest.last_words() for guest in guests}


@contextmanager
def live_rig(lab: Lab, peer: Peer | None = None) -> Iterator[LiveRig]:
    with interrupts.Cleanup() as running, beating() as heartbeat:
        yield LiveRig(lab, peer, running, heartbeat)


@contextmanager
def one_pool(lab: Lab, slots: int) -> Iterator[LiveRig]:
    """An empty fleet to show or to try things in: the experiment's first cell, with every guest mergeable."""
    with live_rig(lab) as rig:
        rig.boot(lab.cell, Layout(slots, merges_balancer=True))
        yield rig
