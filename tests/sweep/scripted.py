"""A rig without VMs, whose speed and misfortunes a test scripts. All its numbers are made up."""

import random
from collections import Counter
from contextlib import contextmanager, nullcontext

from lab.control.merging import Merge
from lab.errors import FleetError
from lab.fleet.balancer import Backend
from lab.fleet.spec import BALANCER, Slot
from lab.host.ksm import Counters
from lab.host.memory import PAGE_KIB, Memory
from lab.host.perf import Counts
from lab.load.generator import ToolRun
from lab.load.reading import Reading
from lab.plan import forms
from lab.plan.states import State
from lab.results.run import Run, RunInfo
from lab.rig.evidence import FleetFacts, LoadRun, Sample, Snapshot, StateEnd, StateStart, Usage
from lab.rig.protocol import BrokenFleet
from lab.rig.requirements import placement_for
from lab.sweep import record, runner
from tests.sweep.machine import NETWORK_SHARE, Machine, Pace, fastest

RAM_KIB = 100_000
SAVED_KIB = 40_000
BALANCER_KIB = 60_000
QEMU_KIB = 20_000
USUAL_HOST = "vagrant"
FOUND_SMT = "on"


def at_kvm_rates(rig, pool):
    """A `rate` that the host's CPUs decide. A pool's speed differs by about one in a thousand from boot to boot."""
    pace = fastest(rig.machine.name, rig.placement, rig.setting.plan.tool, rig.vms, merged=rig.shares(pool))
    return pace._replace(rps=pace.rps * random.Random(f"{rig.boots} {pool}").gauss(1, 0.001))


class ScriptedRig:
    """It is its own fleet, on one of the gallery's hosts.

    `rate(rig, pool)` gives requests a second, or a `Pace`. `before(rig, call, ...)` runs ahead of each call.
    """

    def __init__(self, rate=lambda rig, pool: 1000, before=lambda rig, *call: None, host=USUAL_HOST):
        self.rate = rate
        self.before = before
        self.machine = Machine(host)
        # The share of the saving that ksmd has reached after so many seconds at its own speed.
        self.scanned = lambda seconds: min(1, seconds / 5)
        self.calls = []
        self.clock_s = 0.0
        self.boots = 0
        # A test sets these to script a misfortune. What a web VM has in swap stays there as long as its fleet runs.
        self.dead = None
        self.errors = 0
        self.changed = set()
        self.complaints = []
        self.swap_kib = 0
        self.others_swapped_pages = 0

    @property
    def smt(self):
        return self.machine.state()

    @smt.setter
    def smt(self, state):
        self.machine.switch(state)

    def _call(self, *call):
        self.calls.append(call)
        self.before(self, *call)
        if self.dead:
            raise FleetError(f"{self.dead.name} died")

    def called(self, name):
        return [call[1:] for call in self.calls if call[0] == name]

    @contextmanager
    def boot(self, setting, layout):
        self.boots += 1
        self.setting = setting
        self.layout = layout
        self.dead = None
        self.served = Counter()
        self.state = State.OFF
        self.pool = layout.merging_pool
        self.was_merged = False
        self.scan_began_s = None
        self.vms = 0
        self.swap_kib = 0
        machine = self.machine
        if setting.smt:
            machine.switch_from(machine.found.facts["smt_control"], machine.found_online, setting.smt)
        self.placement = placement_for(setting, machine.found).on(machine.host.cores)
        self._call("boot", setting, layout)
        try:
            yield self
        except FleetError as error:
            raise BrokenFleet(error, self) from None

    def resize(self, vms):
        self._call("resize", vms)
        self.vms = vms
        return FleetFacts.of(self.placement)

    def shares(self, pool):
        return pool == self.pool and self.state.treatment.shares

    def _counters(self):
        """The kernel's profit is the saving less 64 bytes for each page that it has scanned."""
        merged_vms = self.shares(self.pool) * self.vms
        profit_bytes = merged_vms * (SAVED_KIB * 1024 - 64 * RAM_KIB // PAGE_KIB)
        return Counters(1, merged_vms * SAVED_KIB // PAGE_KIB, 3, 0, 0, profit_bytes)

    def enter(self, state, setting):
        assert setting.fleet_levels == self.setting.fleet_levels
        self.state = state
        self.was_merged = self.was_merged or state.treatment.merges
        self.scan_began_s = None
        self._call("enter", state, setting)
        merge = Merge([(0, 0), (1, 9)], 3) if state.treatment.merges else None
        return StateStart(merge, self._counters(), self.shares(self.pool) * self.vms * SAVED_KIB)

    def load(self, setting, pool, load):
        self._call("load", pool, load)
        pace = self.rate(self, pool)
        if not isinstance(pace, Pace):
            pace = Pace(pace, web=2)
        rps = pace.rps
        requests = load.requests or round(rps * load.seconds)
        seconds = requests / rps
        errors = self.errors
        self.errors = 0
        self.clock_s += seconds
        self.served[pool] += requests - errors
        reading = Reading("ab", rps, requests, failed=0, non_2xx=errors, seconds=seconds, complaints=self.complaints)
        # A tenth of the requests take twice as long.
        latency_ms = 1000 * setting.concurrency / rps
        reading.p50_ms = latency_ms
        reading.p99_ms = 2 * latency_ms
        reading.samples.update({latency_ms: requests - requests // 10, 2 * latency_ms: requests // 10})
        scanned = 100 * (pool == self.pool and self.state.treatment.scans)
        usage = Usage(
            elapsed_s=seconds,
            guest_cpu_s=pace.web * seconds,
            balancer_cpu_s=pace.balancer * seconds,
            balancer_network_cpu_s=NETWORK_SHARE * pace.balancer * seconds,
            pages_scanned=scanned,
            swapped_pages=self.others_swapped_pages,
        )
        return LoadRun(ToolRun(reading, f"{requests} requests\n", pace.load_tool * seconds, 1), usage)

    def observe(self, pool, with_data=False):
        self._call("observe", pool)
        names = [Slot(number + 1, pool).name for number in range(self.vms)]
        own_kib = RAM_KIB - self.shares(pool) * SAVED_KIB
        web = Memory(RAM_KIB, own_kib, 0, self.swap_kib, 0, own_kib + QEMU_KIB, mergeable=pool == self.pool)
        balancer = Memory(BALANCER_KIB, BALANCER_KIB, 0, 0, 0, BALANCER_KIB, mergeable=self.layout.merges_balancer)
        backends = {slot.name: Backend(False, 0, 0, 0) for slot in self.layout.slots_of(pool)}
        for place, name in enumerate(names):
            backends[name] = Backend(False, 0, (self.served[pool] + place) // self.vms, 0)
        return Snapshot(self._counters(), {BALANCER.name: balancer} | dict.fromkeys(names, web), backends)

    def counting(self, pool):
        return nullcontext(Counts())

    def leave(self):
        self._call("leave")
        changed = frozenset(self.changed)
        self.changed = set()
        return StateEnd(changed, smt_seen=frozenset({self.smt}))

    def start_scanning(self, setting):
        self._call("start_scanning")
        self.scan_began_s = self.clock_s
        return {}

    def sample(self, after_s=0):
        """A pass of ksmd takes four seconds."""
        self.clock_s += after_s
        scan_s = 0 if self.scan_began_s is None else self.clock_s - self.scan_began_s
        merged = 1 if self.shares(self.pool) else self.scanned(scan_s)
        return Sample(self.clock_s, 1000 - 400 * merged, 0, int(scan_s / 4), scan_s / 10)

    def shortage(self):
        return None

    def troubles(self, pool=None):
        is_seen = self.dead and (self.dead == BALANCER or pool in (None, self.dead.pool))
        return [f"{self.dead.name} died"] if is_seen else []

    def consoles(self, *, only_new=False):
        return {"web1": "its last words" if self.dead else "booted"}


class Quiet:
    def __getattr__(self, name):
        return lambda *_: None


def begin(folder, experiment):
    info = RunInfo(
        plan=forms.stored(experiment),
        contrast=experiment.contrast,
        seed=experiment.seed,
        measurements=None if experiment.finds_the_wall else experiment.plan.measurements,
        accel="tcg",
        host={"memory_mib": 1000, "smt": FOUND_SMT},
        finished=False,
    )
    run = Run.create(folder, info)
    record.keep_workloads(experiment, run)
    return run


def sweep(folder, experiment, rig):
    """Begin a run or go on with it. Returns its rows, and the blocks that stayed unfinished."""
    run = Run.open(folder) if (folder / "run.json").exists() else begin(folder, experiment)
    unfinished = runner.sweep(experiment, rig, run, Quiet())
    return list(run), unfinished


def once(action, call, nth=1):
    """A `before` that acts on the rig at the nth such call."""
    return lambda rig, name, *_: action(rig) if name == call and len(rig.called(call)) == nth else None
