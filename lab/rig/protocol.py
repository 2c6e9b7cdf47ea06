"""All that an experiment can do to the lab. Any call may raise FleetError, after which only a fresh fleet will do."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from lab.errors import FleetError
from lab.fleet.spec import Layout
from lab.host.perf import Counts
from lab.plan.experiment import PlannedSetting
from lab.plan.states import State
from lab.results.row import FailedIn
from lab.rig.evidence import FleetFacts, LoadRun, Sample, Shortage, Snapshot, StateEnd, StateStart, Strain


@dataclass(frozen=True)
class Load:
    """How much of a setting's load to send. One of `seconds` and `requests` is set."""

    seconds: int | None = None
    requests: int | None = None
    # Keep every request's latency, so that several loads can be pooled.
    samples: bool = False
    # With ab from this host, whatever the setting's tool: it starts at once, and its figures are not used.
    lead_in: bool = False


class RunningFleet(Protocol):
    @property
    def vms(self) -> int:
        """The web VMs in each pool."""

    def resize(self, vms: int) -> FleetFacts:
        """Have exactly `vms` warm and healthy web VMs in each pool."""

    def enter(self, state: State, setting: PlannedSetting) -> StateStart:
        """Bring the mergeable pool into the state. What is merged already stays so, if the state allows it."""

    def start_scanning(self, setting: PlannedSetting) -> dict[str, str]:
        """Start ksmd at the setting's own rate, with no merge before it. Returns KSM's settings."""

    def leave(self) -> StateEnd:
        """Stop ksmd. What is merged stays so."""

    def load(self, setting: PlannedSetting, pool: int, load: Load) -> LoadRun:
        """With two pools, ksmd runs only while the pool in a scanning state is loaded."""

    def observe(self, pool: int, *, with_data: bool = False) -> Snapshot:
        """Everything about a pool at rest; if asked, also how much of its RAM holds data."""

    def sample(self, after_s: float = 0) -> Sample:
        """Wait, and then read the few figures that a timeline follows."""

    def counting(self, pool: int) -> AbstractContextManager[Counts]:
        """Count CPU events in the pool's VMs."""

    def shortage(self) -> Shortage | None:
        """Tell how the VMs have fared in the last few seconds. None without a RAM limit."""

    def overwrite(self, mib: int) -> None:
        """Have every web VM begin to write that much of its common data anew, which splits its merged pages.

        ksmd waits until all have. Under KVM they outrun it anyway, and a slow emulator must not soften the burst.
        """

    def strain(self, setting: PlannedSetting, seconds: int, *, judged: bool = False) -> Strain:
        """Load the VMs under a RAM limit, and go on without any that are killed.

        Only a load that is to be `judged` has its reads from swap counted, since that takes a pause.
        """

    def drop_one(self) -> None:
        """Stop the youngest web VM."""

    def troubles(self, pool: int | None = None) -> list[str]:
        """List what has gone wrong in the balancer and in one pool, or in all."""

    def consoles(self, *, only_new: bool = False) -> dict[str, str]:
        """Return each VM's console by its name; with `only_new`, only those that were not returned before."""


class Rig(Protocol):
    def boot(self, setting: PlannedSetting, layout: Layout) -> AbstractContextManager[RunningFleet]:
        """An empty fleet with the setting's image, SMT state and cores. A FleetError leaves it as a BrokenFleet."""


class BrokenFleet(FleetError):
    """A FleetError, with what the fleet could tell of it before it ended."""

    def __init__(self, cause: FleetError, fleet: RunningFleet | None = None) -> None:
        super().__init__(cause.message, cause.fix)
        self.problems = [cause.message]
        self.shortage: Shortage | None = None
        self.consoles: Mapping[str, str] = {}
        self._in_trouble: Sequence[int] = []
        if fleet:
            self.problems = fleet.troubles() or self.problems
            self.shortage = fleet.shortage()
            self.consoles = fleet.consoles()
            self._in_trouble = [pool for pool in (0, 1) if fleet.troubles(pool)]

    @classmethod
    def of(cls, error: FleetError) -> "BrokenFleet":
        """Wrap the error of a fleet that did not even start, and so has nothing to tell."""
        return error if isinstance(error, BrokenFleet) else cls(error)

    def seen_from(self, pool: int) -> FailedIn:
        """Tell a pool whose failure this was. It is shared if both pools show it (the balancer) or none (libvirtd)."""
        if len(self._in_trouble) != 1:
            return FailedIn.SHARED
        return FailedIn.STATE if pool in self._in_trouble else FailedIn.TWIN
