"""Take one measurement: enter the arm, warm up, and watch the lab while the load runs."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from lab.fleet.domain import BALANCER
from lab.fleet.guests import Fleet, Guest
from lab.host import counters, frames, memory, perf, processes
from lab.host.ksm import STOP
from lab.load.generator import Generator, Local
from lab.load.tools import TOOLS, Job
from lab.plan.arms import Arm
from lab.sweep import arms
from lab.sweep.evidence import Evidence, Snapshot
from lab.sweep.setup import Lab


def warm(fleet: Fleet, newcomers: Sequence[Guest], requests: int) -> None:
    """A guest that has served nothing has not yet touched the memory that serving takes."""
    local = Local(fleet.box, fleet.placement.load)
    jobs = [Job(fleet.direct_url(guest), concurrency=8, requests=requests) for guest in newcomers]
    pool = ThreadPoolExecutor(len(fleet.placement.guests))
    try:
        list(pool.map(partial(local.run, TOOLS["ab"]), jobs))
    finally:
        # After an interrupt, the sandbox's end stops what is still running.
        pool.shutdown(wait=False, cancel_futures=True)


def _total(values: list[float | None]) -> float | None:
    return None if None in values else sum(value or 0 for value in values)


@dataclass
class Instrument:
    lab: Lab
    fleet: Fleet
    generator: Generator
    events: Sequence[str]

    def _snapshot(self) -> Snapshot:
        backends = self.fleet.balancer.settled()
        held = {guest.seat.name: memory.read(guest.qemu.pid) for guest in self.fleet.guests.values()}
        return Snapshot(self.lab.custody.ksm.counters(), {name: one for name, one in held.items() if one}, backends)

    def _cumulative(self) -> dict[str, float | None]:
        web = [guest.qemu.pid for guest in self.fleet.web]
        return counters.cumulative(self.fleet.placement.guests) | {
            "context_switches": sum(map(processes.context_switches, web)),
            "guest_cpu_s": _total([processes.cpu_seconds(pid) for pid in web]),
            "balancer_cpu_s": processes.cpu_seconds(self.fleet.guests[BALANCER.number].qemu.pid),
            "ksmd_cpu_s": processes.cpu_seconds(self.lab.custody.ksmd),
        }

    def measure(self, arm: str, concurrency: int) -> Evidence:
        plan, custody, fleet, tool = self.lab.plan, self.lab.custody, self.fleet, TOOLS[self.lab.plan.tool]
        reply_bytes = None if self.lab.workload.spec.variable_length else fleet.reply_bytes
        job = Job(fleet.url, concurrency, plan.seconds, plan.requests, plan.keep_alive, reply_bytes)
        changed: set[str] = set()
        traffic: list[tuple[float, int]] = []
        frequencies_mhz: list[float] = []

        entry = arms.enter(arm, custody, plan, fleet.pids)
        watch_newcomers = custody.newcomer_watch()

        def guard() -> None:
            changed.update(name for name, value in custody.ksm.settings().items() if value != entry.settings[name])
            if arm == "scanning":
                watch_newcomers()

        def sample() -> None:
            guard()
            traffic.append((time.monotonic(), fleet.box.received_bytes()))
            frequencies_mhz.extend(filter(None, [counters.frequency_mhz(fleet.placement.guests)]))

        self.generator.run(tool, replace(job, seconds=plan.warmup_seconds, requests=None), guard)
        before = self._snapshot()
        with perf.counting(self.events, [guest.qemu.pid for guest in fleet.web]) as events:
            first = self._cumulative()
            started, own_cpu_s = time.monotonic(), time.process_time()
            outcome = self.generator.run(tool, job, sample)
            elapsed_s, own_cpu_s = time.monotonic() - started, time.process_time() - own_cpu_s
            last = self._cumulative()
        after = self._snapshot()
        guard()
        # Or ksmd would reach the next block's new guests before they are warm.
        custody.ksm.run(STOP)
        areas = {g.qemu.pid: held.areas for g in fleet.guests.values() if (held := after.memory.get(g.seat.name))}
        spent = {name: None if (a := first[name]) is None or b is None else b - a for name, b in last.items()}
        return Evidence(
            entry=entry,
            before=before,
            after=after,
            outcome=outcome,
            names=[guest.seat.name for guest in fleet.web],
            concurrency=concurrency,
            elapsed_s=elapsed_s,
            spent=spent | {"lab_cpu_s": own_cpu_s},
            traffic=traffic,
            frequencies_mhz=frequencies_mhz,
            events=events,
            changed_settings=changed,
            guest_troubles=fleet.troubles(),
            zero_pages=frames.zero_pages_saved(areas) if arm in (Arm.MERGED, Arm.SCANNING) else None,
        )
