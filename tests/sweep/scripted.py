"""A rig without guests, whose speed and misfortunes a test scripts. All its numbers are made up."""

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
from lab.sweep import record, runner

RAM_KIB, SAVED_KIB = 100_000, 40_000
FOUND_SMT = "on"


class ScriptedRig:
    """It is its own fleet. `rate(rig, pool)` gives requests a second; `before(rig, call, ...)` runs ahead of a call."""

    def __init__(self, rate=lambda rig, pool: 1000, before=lambda rig, *call: None):
        self.rate, self.before = rate, before
        # The share of the saving that ksmd has reached after so many seconds at its own speed.
        self.scanned = lambda seconds: min(1, seconds / 5)
        self.smt = FOUND_SMT
        self.calls, self.clock_s, self.boots = [], 0.0, 0
        self.dead, self.errors, self.changed, self.complaints = None, 0, set(), []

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
        self.setting, self.layout, self.dead, self.served = setting, layout, None, Counter()
        self.state, self.pool, self.was_merged, self.scan_began_s = State.OFF, layout.merging_pool, False, None
        self.vms = 0
        self.smt = setting.smt or self.smt
        self._call("boot", setting, layout)
        try:
            yield self
        except FleetError as error:
            raise BrokenFleet(error, self) from None

    def resize(self, vms):
        self._call("resize", vms)
        self.vms = vms
        return FleetFacts(frozenset({0, 1}), 2, 1)

    def shares(self, pool):
        return pool == self.pool and self.state.treatment.shares

    def _counters(self):
        return Counters(1, self.shares(self.pool) * self.vms * SAVED_KIB // PAGE_KIB, 3, 0, 0, 0)

    def enter(self, state, setting):
        assert setting.fleet_levels == self.setting.fleet_levels
        self.state, self.was_merged, self.scan_began_s = state, self.was_merged or state.treatment.merges, None
        self._call("enter", state, setting)
        merge = Merge([(0, 0), (1, 9)], 3) if state.treatment.merges else None
        return StateStart(merge, self._counters(), self.shares(self.pool) * self.vms * SAVED_KIB)

    def load(self, setting, pool, load):
        self._call("load", pool, load)
        rps = self.rate(self, pool)
        requests = load.requests or round(rps * load.seconds)
        seconds, errors, self.errors = requests / rps, self.errors, 0
        self.clock_s += seconds
        self.served[pool] += requests - errors
        reading = Reading("ab", rps, requests, failed=0, non_2xx=errors, seconds=seconds, complaints=self.complaints)
        # A tenth of the requests take twice as long.
        latency_ms = 1000 * setting.concurrency / rps
        reading.samples.update({latency_ms: requests - requests // 10, 2 * latency_ms: requests // 10})
        scanned = 100 * (pool == self.pool and self.state.treatment.scans)
        usage = Usage(elapsed_s=seconds, guest_cpu_s=2 * seconds, pages_scanned=scanned)
        return LoadRun(ToolRun(reading, f"{requests} requests\n", 0, 1), usage)

    def observe(self, pool, with_data=False):
        self._call("observe", pool)
        names, saved = [Slot(n + 1, pool).name for n in range(self.vms)], self.shares(pool) * SAVED_KIB
        ram = Memory(RAM_KIB, RAM_KIB - saved, 0, 0, 0, RAM_KIB - saved, mergeable=pool == self.pool)
        served = {name: (self.served[pool] + place) // self.vms for place, name in enumerate(names)}
        backends = {name: Backend(True, 0, count, 0) for name, count in served.items()}
        return Snapshot(self._counters(), dict.fromkeys(names, ram), backends)

    def counting(self, pool):
        return nullcontext(Counts())

    def leave(self):
        self._call("leave")
        changed, self.changed = frozenset(self.changed), set()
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
        measurements=experiment.plan.measurements,
        accel="tcg",
        host={"memory_mib": 1000, "smt": FOUND_SMT},
        finished=False,
    )
    run = Run.create(folder, info)
    record.keep_workloads(experiment, folder)
    return run


def sweep(folder, experiment, rig):
    """Begin a run or go on with it. Returns its rows, and the blocks that stayed unfinished."""
    run = Run.open(folder) if (folder / "run.json").exists() else begin(folder, experiment)
    unfinished = runner.sweep(experiment, rig, run, Quiet())
    return list(run), unfinished


def once(action, call, nth=1):
    """A `before` that acts on the rig at the nth such call."""
    return lambda rig, name, *_: action(rig) if name == call and len(rig.called(call)) == nth else None
