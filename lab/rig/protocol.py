"""All that an experiment can do to the lab. Any call may raise Mishap, after which only a fresh fleet will do."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from lab.fleet.spec import Layout
from lab.host.perf import Counts
from lab.plan.arms import Arm
from lab.plan.experiment import Cell
from lab.results.ramp import Ramp
from lab.rig.evidence import Aftermath, Burst, FleetFacts, Reached, Snapshot


@dataclass(frozen=True)
class Load:
    """How much of a cell's load to send. One of `seconds` and `requests` is set."""

    seconds: int | None = None
    requests: int | None = None
    # Keep every request's latency, so that several loads can be pooled.
    samples: bool = False
    # With ab from this host, whatever the cell's tool: it starts at once, and its figures are not used.
    lead_in: bool = False


class Rig(Protocol):
    def boot(self, cell: Cell, layout: Layout) -> None:
        """End the fleet that runs, if any, and make an empty one with the cell's image, SMT state and cores."""

    def resize(self, vms: int) -> FleetFacts:
        """Have exactly `vms` warm and healthy web guests in each pool."""

    def enter(self, arm: Arm, cell: Cell, pool: int = 0) -> Reached:
        """Unmerge everything, then bring one pool into the arm. Any other stays unmerged."""

    def load(self, cell: Cell, pool: int, load: Load) -> Burst:
        """With two pools, ksmd runs only while the pool in a scanning arm is loaded."""

    def observe(self, pool: int) -> Snapshot: ...

    def counting(self, pool: int) -> AbstractContextManager[Counts]:
        """Count CPU events in the pool's guests."""

    def leave(self) -> Aftermath:
        """Stop ksmd. What is merged stays so."""

    def ramp(self, cell: Cell, *, patient: bool) -> Ramp:
        """Merge a fresh, idle pool at the cell's own rate. A `patient` scan waits out smart_scan's false plateaus."""

    def troubles(self, pool: int | None = None) -> list[str]:
        """What has gone wrong in the balancer and in one pool, or in all."""

    def consoles(self, *, only_new: bool) -> dict[str, str]:
        """By guest. A new one is a guest whose console has not been given before."""
