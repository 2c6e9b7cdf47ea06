"""What is observed for one row before it is judged, and the warm-up that precedes it."""

import itertools
import math
from dataclasses import dataclass, field
from functools import cached_property

from lab.fleet.spec import BALANCER
from lab.host.perf import Counts
from lab.load.reading import Reading, pooled, total
from lab.load.tools import TOOLS
from lab.plan.schedule import Block
from lab.plan.states import State
from lab.rig.evidence import LoadRun, Snapshot, StateEnd, StateStart, Traffic, Usage, growth
from lab.rig.protocol import Load, RunningFleet


def _under_load(load: LoadRun) -> list[Traffic]:
    """Without the time in which ssh connects, or the tool sorts its figures."""
    traffic, seconds = load.traffic, load.outcome.reading.seconds
    begun = [sample for sample in traffic if sample.sent != traffic[0].sent]
    return [sample for sample in begun if seconds is None or sample.at_s <= begun[0].at_s + seconds]


def longest_gap_s(load: LoadRun) -> float:
    """The longest time for which nothing came back. Sampling makes it at most half a second too short."""
    silences = (list(group) for _, group in itertools.groupby(_under_load(load), lambda sample: sample.received))
    return max(load.drain_gap_s, *(silence[-1].at_s - silence[0].at_s for silence in silences), 0)


def partial_rates(load: LoadRun, parts: int) -> list[float]:
    """Segments received per second in equal parts of the load; empty if it was too short to tell."""
    # The last sample may have been taken after the end.
    traffic = _under_load(load)[:-1]
    if len(traffic) <= parts:
        return []
    marks = [traffic[round(part * (len(traffic) - 1) / parts)] for part in range(parts + 1)]
    return [(b.received - a.received) / (b.at_s - a.at_s) for a, b in itertools.pairwise(marks)]


@dataclass(frozen=True)
class Warmup:
    loads: list[LoadRun]
    is_level: bool

    @property
    def rps(self) -> float | None:
        return self.loads[-1].outcome.reading.rps


@dataclass(frozen=True)
class Observation:
    """One pool, from entering a state to leaving it."""

    state: State
    # None for a pool that was left unmerged while its twin entered a state.
    start: StateStart | None
    warmup: Warmup
    before: Snapshot
    loads: list[LoadRun]
    after: Snapshot
    end: StateEnd
    events: Counts = field(default_factory=Counts)
    # Sent between the two snapshots, but not measured.
    lead_ins: list[LoadRun] = field(default_factory=list)
    troubles: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        """The web guests that should have served."""
        return [name for name in self.after.memory if name != BALANCER.name]

    @cached_property
    def served(self) -> dict[str, int]:
        return {name: after.served - self.before.backends[name].served for name, after in self.after.backends.items()}

    @cached_property
    def usage(self) -> Usage:
        return Usage.total(load.usage for load in self.loads)

    @property
    def retained(self) -> float | None:
        return self.after.saved_kib / self.start.saved_kib if self.start and self.start.saved_kib > 1024 else None


@dataclass(frozen=True)
class StateData:
    """The observations that count for a state: one, or for the baseline of twins one for each state that it met."""

    observations: list[Observation]

    @cached_property
    def loads(self) -> list[LoadRun]:
        return [load for seen in self.observations for load in seen.loads]

    @cached_property
    def reading(self) -> Reading:
        return pooled([load.outcome.reading for load in self.loads])

    @cached_property
    def usage(self) -> Usage:
        return Usage.total(seen.usage for seen in self.observations)

    @cached_property
    def unmeasured(self) -> list[Reading]:
        return [load.outcome.reading for seen in self.observations for load in (*seen.warmup.loads, *seen.lead_ins)]

    @property
    def served(self) -> int:
        """By HAProxy's count, so with the lead-ins: what the counters between the snapshots are divided by."""
        return sum(sum(seen.served.values()) for seen in self.observations)

    def _polling_s(self, polled_s: float | None, served: int) -> float | None:
        """Polling is read around a whole observation, so the measured requests get their share of it."""
        return polled_s * min(1, (self.reading.complete or 0) / served) if polled_s is not None and served else None

    @property
    def guest_polling_s(self) -> float | None:
        polled_s = total(growth(seen.before.guest_polling_s, seen.after.guest_polling_s) for seen in self.observations)
        return self._polling_s(polled_s, self.served)

    @property
    def balancer_polling_s(self) -> float | None:
        polled_s = total(
            growth(seen.before.balancer_polling_s, seen.after.balancer_polling_s) for seen in self.observations
        )
        return self._polling_s(
            polled_s, sum(seen.after.all_served - seen.before.all_served for seen in self.observations)
        )


@dataclass(frozen=True)
class Measurement:
    label: str
    own: StateData
    # Under twins, the baseline's slices that alternated with this state's.
    twin: StateData | None = None


LEVEL = 1.1


def is_level(loads: list[LoadRun]) -> bool:
    """Whether the last load was no more than 10% faster than the one before; for the first, its second half."""
    if not loads[-1].outcome.reading.rps:
        return False
    rates = [load.outcome.reading.rps or 0 for load in loads[-2:]] if loads[1:] else partial_rates(loads[0], 2)
    return not rates or rates[1] <= LEVEL * rates[0]


# A counted load ramps up to its concurrency and drains again. With fewer requests a client, it does little else.
REQUESTS_PER_CLIENT = 6
# Each guest gets at least these in a short warm-up, to split again the merged pages that serving writes to.
REQUESTS_PER_GUEST = 4
# Of the last rate. So few requests scatter by more than LEVEL, and one more guest can lower the rate too.
BACK = 0.75


def warm_up(fleet: RunningFleet, block: Block, pool: int, last_rps: float | None) -> Warmup:
    """Steps under a second are counted in requests, by the fleet's last rate. Back at that rate, a pool is warm."""
    setting, plan = block.setting, block.setting.plan
    step_s = plan.warmup_seconds
    if last_rps and TOOLS[plan.tool].shortest_s < step_s < 1 and not plan.load_host:
        fewest = max(REQUESTS_PER_CLIENT * setting.concurrency, REQUESTS_PER_GUEST * block.vms)
        step, warm_rps = Load(requests=max(fewest, round(last_rps * step_s))), BACK * last_rps
    else:
        step_s = math.ceil(step_s)
        step, warm_rps = Load(seconds=step_s), None
    loads: list[LoadRun] = []
    while True:
        loads.append(fleet.load(setting, pool, step))
        reading = loads[-1].outcome.reading
        level = (reading.rps or 0) >= warm_rps if warm_rps and len(loads) == 1 else is_level(loads)
        if level or reading.complaints or (len(loads) + 1) * step_s > plan.warmup_limit_seconds:
            return Warmup(loads, level)
