"""What the rig observes, as plain data. What a machine cannot tell is None."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from lab.control.merging import Merge
from lab.fleet.balancer import Backend
from lab.host.cgroup import Charge
from lab.host.ksm import Counters
from lab.host.memory import Memory
from lab.host.topology import Placement
from lab.load.generator import ToolRun
from lab.load.reading import Reading, total

QUIET_CPU_PERCENT = 5
QUIET_DISK_KIB_PER_S = 100


@dataclass(frozen=True)
class Idle:
    """The most that any web VM used while no load ran."""

    cpu_percent: float
    disk_kib_per_s: float

    @property
    def uses_cpu(self) -> bool:
        return self.cpu_percent > QUIET_CPU_PERCENT

    @property
    def uses_disk(self) -> bool:
        return self.disk_kib_per_s > QUIET_DISK_KIB_PER_S

    @property
    def is_quiet(self) -> bool:
        return not (self.uses_cpu or self.uses_disk)


@dataclass(frozen=True)
class FleetFacts:
    guest_cpus: frozenset[int]
    balancer_cpus: int
    balancer_vcpus: int
    # The lab's own image runs nothing but its server, so only a user's disk is watched.
    idle: Idle | None = None
    load_runs_beside_balancer: bool = False

    @classmethod
    def of(cls, placement: Placement, idle: Idle | None = None) -> Self:
        is_shared = placement.load <= placement.balancer
        return cls(placement.guests, len(placement.balancer), placement.balancer_vcpus, idle, is_shared)


@dataclass(frozen=True)
class StateStart:
    """A state before any load: the one moment when KSM's counters and the mappings must agree."""

    merge: Merge | None
    counters: Counters
    saved_kib: int


@dataclass(frozen=True)
class Snapshot:
    """One pool and the balancer at rest, just before or just after the load."""

    counters: Counters
    # The keys are the VMs' names.
    memory: Mapping[str, Memory]
    # Every slot of the pool, taken or not.
    backends: Mapping[str, Backend]
    # These are the web VMs' context switches, by thread id.
    context_switches: Mapping[int, int] = field(default_factory=dict)
    guest_polling_s: float | None = None
    balancer_polling_s: float | None = None
    # This counts the requests of all pools, since the balancer polls on behalf of them all.
    all_served: int = 0
    # The web VMs' RAM that holds anything but zeros.
    data_kib: float | None = None
    # Under a RAM limit, these are its group and the VMs that are on the wrong side of it.
    charge: Charge | None = None
    misplaced: Sequence[str] = ()
    # These are the VMs whose guest kernels report their free pages.
    reporting: Sequence[str] = ()
    swaps_to_disk: bool = True

    def swap_reads_since(self, earlier: "Snapshot") -> int:
        """How often the VMs under a RAM limit have waited for the swap disk."""
        assert self.charge
        assert earlier.charge
        return self.charge.device_reads(earlier.charge) if self.swaps_to_disk else 0

    @property
    def saved_kib(self) -> int:
        return sum(guest.saved_kib for guest in self.memory.values())


@dataclass(frozen=True)
class Usage:
    """Cumulative counters, or how much they grew."""

    elapsed_s: float | None = None
    guest_cpu_s: float | None = None
    balancer_cpu_s: float | None = None
    # Of that, QEMU's main thread, which carries the network.
    balancer_network_cpu_s: float | None = None
    ksmd_cpu_s: float | None = None
    lab_cpu_s: float | None = None
    pages_scanned: float | None = None
    full_scans: float | None = None
    cow_ksm: float | None = None
    swapped_pages: float | None = None
    steal_s: float | None = None
    throttle_events: float | None = None
    memory_stall_s: float | None = None

    def since(self, earlier: Self) -> Self:
        return type(self)(*map(growth, vars(earlier).values(), vars(self).values()))

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(total, zip(*(vars(part).values() for part in parts), strict=True)))


def growth(first: float | None, last: float | None) -> float | None:
    """A counter that ran backwards has lost its process or been reset, so its growth is unknown."""
    if first is None or last is None or last < first:
        return None
    return last - first


class Traffic(NamedTuple):
    """TCP segments to and from the load generator so far."""

    at_s: float
    sent: int
    received: int


def silence_s(traffic: list[Traffic]) -> float:
    """Return for how long no segment has come back. The time before the first request does not count."""
    last = traffic[-1]
    since = last
    for earlier in reversed(traffic):
        if earlier.received != last.received or earlier.sent == traffic[0].sent:
            break
        since = earlier
    return last.at_s - since.at_s


class Sample(NamedTuple):
    """The web VMs and ksmd at one moment of a timeline."""

    at_s: float
    ram_mib: float
    huge_mib: float
    full_scans: int
    ksmd_cpu_s: float


class Shortage(NamedTuple):
    """How the VMs under a RAM limit have fared."""

    kills: int
    stall_percent: float
    charged_mib: float
    # For each 100 requests of a load that was judged.
    swap_reads_percent: float = 0


class Strain(NamedTuple):
    """A short load on VMs under a RAM limit, some of which may have been killed."""

    reading: Reading
    before: Charge
    after: Charge
    # These count the surviving VMs, those still overwriting their data, and what merging saves them.
    vms: int
    writing: int
    saved_mib: float
    swap_reads: int = 0


@dataclass(frozen=True)
class LoadRun:
    """One run of the load tool against one pool."""

    outcome: ToolRun
    usage: Usage
    traffic: list[Traffic] = field(default_factory=list)
    # The longest wait for one of the requests that the tool left under way.
    drain_gap_s: float = 0
    frequencies_mhz: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class StateEnd:
    """What happened between entering a state and leaving it."""

    changed_settings: frozenset[str] = frozenset()
    # The longest time for which the lab itself did not run.
    pause_s: float = 0
    # Of the pages saved after the load, those that were merged with each other and hold only zeros.
    zero_pages: int | None = None
    # Each state of hyperthreading that was seen. Empty where the kernel does not say.
    smt_seen: frozenset[str] = frozenset()
