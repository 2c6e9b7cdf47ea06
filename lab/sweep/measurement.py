"""What is observed for one row, before it is judged."""

import itertools
from dataclasses import dataclass, field
from functools import cached_property

from lab.fleet.spec import BALANCER
from lab.host.perf import Counts
from lab.load.reading import Reading, pooled, total
from lab.plan.states import State
from lab.rig.evidence import LoadRun, Snapshot, StateEnd, StateStart, Traffic, Usage, growth


def _under_load(load: LoadRun) -> list[Traffic]:
    """The samples of traffic, without the time in which ssh connects or the tool sorts its figures."""
    seconds = load.outcome.reading.seconds
    begun = [sample for sample in load.traffic if sample.sent != load.traffic[0].sent]
    return [sample for sample in begun if seconds is None or sample.at_s <= begun[0].at_s + seconds]


def _longest_gap_s(load: LoadRun) -> float:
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
    return [(end.received - start.received) / (end.at_s - start.at_s) for start, end in itertools.pairwise(marks)]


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
        """The web VMs that should have served."""
        return [name for name in self.after.memory if name != BALANCER.name]

    @cached_property
    def served(self) -> dict[str, int]:
        return {name: after.served - self.before.backends[name].served for name, after in self.after.backends.items()}

    @cached_property
    def usage(self) -> Usage:
        return Usage.total(load.usage for load in self.loads)

    @property
    def context_switches(self) -> int:
        before = self.before.context_switches
        return sum(count - before.get(thread, 0) for thread, count in self.after.context_switches.items())

    @property
    def retained(self) -> float | None:
        """The share of the merged memory that outlasted the load. None if next to nothing was merged."""
        if self.start is None or self.start.saved_kib <= 1024:
            return None
        return self.after.saved_kib / self.start.saved_kib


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
    def longest_gap_s(self) -> float:
        return max(map(_longest_gap_s, self.loads))

    @cached_property
    def unmeasured(self) -> list[Reading]:
        """The readings of the warm-ups and the lead-ins."""
        return [load.outcome.reading for seen in self.observations for load in (*seen.warmup.loads, *seen.lead_ins)]

    @property
    def served(self) -> int:
        """The replies that HAProxy counted, the lead-ins' too. Counters that span those are divided by this."""
        return sum(sum(seen.served.values()) for seen in self.observations)

    def _polling_s(self, polled_s: float | None, served: int) -> float | None:
        """Polling is read around a whole observation, so the measured requests get their share of it."""
        if polled_s is None or not served:
            return None
        return polled_s * min(1, (self.reading.complete or 0) / served)

    @property
    def guest_polling_s(self) -> float | None:
        polled_s = total(growth(seen.before.guest_polling_s, seen.after.guest_polling_s) for seen in self.observations)
        return self._polling_s(polled_s, self.served)

    @property
    def balancer_polling_s(self) -> float | None:
        polled_s = total(
            growth(seen.before.balancer_polling_s, seen.after.balancer_polling_s) for seen in self.observations
        )
        both_pools = sum(seen.after.all_served - seen.before.all_served for seen in self.observations)
        return self._polling_s(polled_s, both_pools)


@dataclass(frozen=True)
class Measurement:
    label: str
    own: StateData
    # Under twins, the baseline's slices that alternated with this state's.
    twin: StateData | None = None
