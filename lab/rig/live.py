"""The rig with real VMs on the real kernel."""

import operator
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from lab import interrupts, process
from lab.control.limit import Limit, limited
from lab.errors import FleetError, LabError
from lab.fleet.balancer import POOL_PORTS
from lab.fleet.guest import Guest
from lab.fleet.pools import Fleet, fleet
from lab.fleet.spec import BALANCER, Layout
from lab.host import cgroup, counters, frames, memory, perf, procfs
from lab.load.generator import Generator, Local
from lab.load.reading import is_tolerable
from lab.load.remote import Peer, opened_to
from lab.load.tools import TOOLS, LoadSpec
from lab.plan.experiment import PlannedSetting
from lab.plan.states import State
from lab.plan.values import Swap
from lab.rig import entering, meters, shortage
from lab.rig.evidence import (
    FleetFacts,
    LoadRun,
    Sample,
    Shortage,
    Snapshot,
    StateEnd,
    StateStart,
    Strain,
    Traffic,
    Usage,
    silence_s,
)
from lab.rig.preparation import Lab, guest_spec, usable_cores
from lab.rig.protocol import BrokenFleet, Load
from lab.rig.writing import Writers

CONSOLE_BYTES = 65536
# While ksmd is stopped, nobody else's memory is at risk, and a look at the VMs and settings can wait this long.
WATCH_EVERY_S = 1.0


class LiveFleet:
    """See `RunningFleet` for what each method does."""

    def __init__(
        self,
        lab: Lab,
        guests: Fleet,
        peer: Peer | None,
        events: list[str],
        limit: Limit | None,
        running: ExitStack,
    ) -> None:
        self.guests = guests
        self._plan = lab.experiment.plan
        self._custody = lab.custody
        self._events = events
        self._limit = limit
        self._heartbeat = entering.Heartbeat()
        running.enter_context(process.repeating(self._heartbeat.beat, entering.BEAT_S))
        self._writers = Writers(running)
        self._shortage = shortage.Watch(limit) if limit else None
        if self._shortage:
            running.enter_context(process.repeating(self._shortage.look, shortage.EVERY_S))
        self._local = Local(guests.box, guests.placement.load)
        self._generators: list[Generator] = [
            running.enter_context(opened_to(peer, (BALANCER.address, port), self._local)) if peer else self._local
            for port in POOL_PORTS[: guests.layout.pools]
        ]
        self._guard = entering.Guard(State.OFF, lab.custody)
        self._consoles_given: set[int] = set()
        self._watched = time.monotonic()

    @property
    def vms(self) -> int:
        return len(self.guests.web(0))

    def resize(self, vms: int, *, under_load: bool = False) -> FleetFacts:
        """With `under_load`, neither wait for rest, which would never come, nor take older VMs out for a check."""
        if self._limit and not self.guests.guests:
            self.guests.resize(0)
            shortage.read_ahead(self.guests.spec.image, self.guests.guests[BALANCER].qemu.pid)
        newcomers = self.guests.resize(vms)
        idle = None
        # Older VMs have just served a load, so only new ones are checked. A retry adds none, and checks them all.
        check = partial(self.guests.check_health, newcomers if newcomers or under_load else None)
        # HAProxy checks only at its next tick, so the first requests are sent meanwhile.
        process.for_each(operator.call, [partial(self._warm, newcomers), check], at_once=2)
        if not under_load and self.guests.spec.disk:
            idle = meters.settle(self.guests, self._plan.settle_limit_seconds, has_booted=bool(newcomers))
        if newcomers and self.guests.spec.free_page_reporting:
            meters.await_free_page_reports(self.guests, newcomers)
        return FleetFacts.of(self.guests.placement, idle)

    def _warm(self, newcomers: Sequence[Guest]) -> None:
        """Send each new VM its first requests, so that it touches the memory that serving takes."""
        requests = self._plan.guest_warmup_requests
        jobs = [LoadSpec(self.guests.direct_url(guest), concurrency=8, requests=requests) for guest in newcomers]
        run = partial(self._local.run, TOOLS["ab"], tick=self.guests.require_alive)
        outcomes = process.for_each(run, jobs, at_once=len(self.guests.placement.guests))
        for guest, reading in zip(newcomers, (outcome.reading for outcome in outcomes), strict=True):
            if reading.faults or not is_tolerable(reading.errors, requests):
                raise FleetError(
                    f"{guest.slot.name} failed its first requests: {reading.problems[0]}",
                    "check that the workload serves 8 requests at once, or give the VMs more --memory",
                )

    def enter(self, state: State, setting: PlannedSetting) -> StateStart:
        # Asking resets the heartbeat, so that an earlier pause does not count against this state.
        self._heartbeat.longest_pause_s()
        reached = entering.reach(state, setting.plan, self._custody, self.guests)
        if self._limit:
            self._limit.ksm_records_bytes = self._custody.ksm.records_bytes()
            self._limit.enforce()
        self._guard = entering.Guard(state, self._custody)
        self._guard.let_scan(self.guests.layout.pools == 1)
        return reached

    def start_scanning(self, setting: PlannedSetting) -> dict[str, str]:
        self._heartbeat.longest_pause_s()
        entering.start_scanning(setting.plan, self._custody)
        self._guard = entering.Guard(State.SCANNING, self._custody)
        return self._custody.ksm.settings()

    def leave(self) -> StateEnd:
        guard = self._guard
        guard.check()
        # ksmd is stopped so that it does not reach the next block's new VMs before they are warm.
        guard.let_scan(False)
        pause_s = self._heartbeat.longest_pause_s()
        zero_pages = None
        if guard.state.treatment.shares:
            zero_pages = frames.zero_pages_saved({guest.qemu.pid: guest.ram().areas for guest in self.guests.mergeable})
        return StateEnd(frozenset(guard.changed), pause_s, zero_pages, frozenset(guard.smt_seen))

    def _watch(self) -> None:
        """Check the VMs and KSM's settings if that is due. Checking more often would take CPU from the VMs."""
        every_s = entering.CHECK_EVERY_S if self._guard.state.treatment.scans else WATCH_EVERY_S
        if time.monotonic() - self._watched > every_s:
            self.guests.require_alive()
            self._guard.check()
            self._watched = time.monotonic()

    def load(self, setting: PlannedSetting, pool: int, load: Load) -> LoadRun:
        guests = self.guests
        guard = self._guard
        generator = self._generators[pool]
        tool = setting.plan.tool
        if load.lead_in:
            generator = self._local
            tool = "ab"
        reply_bytes = None if setting.workload.spec.variable_length else guests.reply_bytes
        job = LoadSpec(
            guests.url(pool),
            setting.concurrency,
            load.seconds,
            load.requests,
            setting.plan.keep_alive,
            reply_bytes=reply_bytes,
            samples=load.samples,
        )
        traffic: list[Traffic] = []
        frequencies_mhz: list[float] = []

        def tick() -> None:
            self._watch()
            traffic.append(Traffic(time.monotonic(), *guests.box.tcp_segments()))
            if frequency_mhz := counters.frequency_mhz(guests.placement.guests):
                frequencies_mhz.append(frequency_mhz)
            if silence_s(traffic) > guests.spec.hang_limit_s:
                guests.give_up_on_the_busy()

        tick()
        guard.let_scan(pool == guests.layout.merging_pool)
        usage_before = None if load.lead_in else meters.usage(guests, pool, self._custody)
        outcome = generator.run(TOOLS[tool], job, tick)
        usage = meters.usage(guests, pool, self._custody).since(usage_before) if usage_before else Usage()
        guard.let_scan(guests.layout.pools == 1)
        tick()
        may_have_left_requests = load.seconds or outcome.reading.problems
        return LoadRun(outcome, usage, traffic, guests.drain() if may_have_left_requests else 0, frequencies_mhz)

    def observe(self, pool: int, *, with_data: bool = False) -> Snapshot:
        # Draining keeps a request from being counted on the wrong side of a measurement.
        self.guests.drain()
        if with_data:
            self._await_swap_counters()
        snapshot = meters.snapshot(self.guests, pool, self._custody, with_data=with_data)
        return replace(snapshot, swaps_to_disk=self._swaps_to_disk)

    @property
    def _swaps_to_disk(self) -> bool:
        """Reads from zram are no wait for a disk, and the group may not fill zram, so it never spills to one."""
        return self._limit is not None and self._limit.zram_before_bytes is None

    def _await_swap_counters(self) -> None:
        if self._limit and self._swaps_to_disk and cgroup.charge(self._limit.group).swap_mib:
            time.sleep(cgroup.STAT_LAG_S)

    def sample(self, after_s: float = 0) -> Sample:
        due = time.monotonic() + after_s
        while (left_s := due - time.monotonic()) > 0:
            time.sleep(min(left_s, entering.CHECK_EVERY_S))
            self._watch()
        full_scans = self._custody.ksm.counters().full_scans
        rams = [guest.ram() for guest in self.guests.web()]
        return Sample(
            at_s=time.monotonic(),
            ram_mib=sum(ram.ram_pss_kib for ram in rams) / 1024,
            huge_mib=sum(ram.huge_kib for ram in rams) / 1024,
            full_scans=full_scans,
            ksmd_cpu_s=procfs.cpu_seconds(self._custody.ksmd) or 0,
        )

    def counting(self, pool: int) -> AbstractContextManager[perf.Counts]:
        return perf.counting(self._events, [guest.qemu.pid for guest in self.guests.web(pool)])

    def shortage(self) -> Shortage | None:
        return self._shortage.shortage() if self._shortage else None

    def overwrite(self, mib: int) -> None:
        self._guard.let_scan(False)
        self._writers.start(self.guests.web(), mib)

    def writing(self) -> int:
        """Count the VMs that are still overwriting their data. Once none is, a scanning state's ksmd goes on."""
        busy = self._writers.busy()
        self._guard.let_scan(not busy)
        return busy

    def strain(self, setting: PlannedSetting, seconds: int, *, judged: bool = False) -> Strain:
        assert self._shortage
        guests = self.guests
        group = self._shortage.group
        self._shortage.ends_thrashing = False

        def drop_the_dead() -> None:
            self._guard.check()
            if dead := [guest for guest in guests.web() if not guest.qemu.alive()]:
                guests.remove(dead)

        before = cgroup.charge(group)
        job = LoadSpec(guests.url(), setting.concurrency, seconds, keep_alive=setting.plan.keep_alive)
        reading = self._generators[0].run(TOOLS[setting.plan.tool], job, drop_the_dead).reading
        after = cgroup.charge(group)
        swap_reads = 0
        if judged and self._swaps_to_disk:
            self._await_swap_counters()
            swap_reads = cgroup.charge(group).device_reads(before)
        drop_the_dead()
        rams = filter(None, (memory.read(guest.qemu.pid, memory.GUEST_RAM) for guest in guests.web()))
        saved_mib = sum(ram.saved_kib for ram in rams) / 1024
        return Strain(reading, before, after, self.vms, self.writing(), saved_mib, swap_reads)

    def drop_one(self) -> None:
        self.guests.remove(self.guests.web()[-1:])

    def troubles(self, pool: int | None = None) -> list[str]:
        return self.guests.troubles(pool)

    def consoles(self, *, only_new: bool = False) -> dict[str, str]:
        running = [guest for _, guest in sorted(self.guests.guests.items())]
        wanted = [guest for guest in running if not (only_new and guest.qemu.pid in self._consoles_given)]
        self._consoles_given = {guest.qemu.pid for guest in running}
        return {guest.slot.name: guest.console()[-CONSOLE_BYTES:] + guest.last_words() for guest in wanted}


class LiveRig:
    def __init__(self, lab: Lab, peer: Peer | None = None, events: Sequence[str] = ()) -> None:
        """`peer` runs the load tool, and `events` are those that perf counts."""
        self._lab = lab
        self._peer = peer
        self._events = list(events)

    @contextmanager
    def boot(self, setting: PlannedSetting, layout: Layout) -> Iterator[LiveFleet]:
        lab = self._lab
        custody = self._lab.custody
        custody.unmerge()
        if setting.smt:
            custody.switch_smt(setting.smt)
        placement = lab.placements[setting].on(usable_cores())
        if not placement.guests:
            raise LabError("the VMs' cores have no usable CPU left", "start the lab outside any cpuset")
        custody.confine_ksmd(placement.guests)
        spec = guest_spec(setting, lab.images[setting], lab.acceleration.accel, lab.disks.get(setting))
        with interrupts.Cleanup() as running:
            limit = None
            if setting.plan.ram_limit:
                most_swap_mib = layout.slots * 2 * setting.memory_mib
                limit = running.enter_context(
                    limited(custody, setting.plan.ram_limit, Swap(setting.plan.swap), most_swap_mib)
                )
                spec = replace(spec, group=limit.group)
            guests = running.enter_context(fleet(spec, layout, placement, custody.own))
            live = LiveFleet(lab, guests, self._peer, self._events, limit, running)
            try:
                yield live
            except FleetError as error:
                raise BrokenFleet(error, live) from None


def one_pool(lab: Lab, slots: int) -> AbstractContextManager[LiveFleet]:
    """An empty fleet to show or to try things in: the experiment's first setting, with every VM mergeable."""
    return LiveRig(lab).boot(lab.setting, Layout(slots, merges_balancer=True))
