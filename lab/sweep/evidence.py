"""Everything observed around one measurement, as plain data."""

from dataclasses import dataclass, field

from lab.fleet.balancer import Backend
from lab.host.ksm import Counters
from lab.host.memory import Memory
from lab.load.generator import Outcome
from lab.sweep.arms import Entry


@dataclass(frozen=True)
class Snapshot:
    """The lab at rest, just before or just after the load."""

    counters: Counters
    # By guest name. A guest that has died is missing.
    memory: dict[str, Memory]
    backends: dict[str, Backend]

    @property
    def saved_kib(self) -> int:
        return sum(guest.saved_kib for guest in self.memory.values())


@dataclass(frozen=True)
class Evidence:
    entry: Entry
    before: Snapshot
    after: Snapshot
    outcome: Outcome
    # The web guests that should have served.
    names: list[str]
    concurrency: int
    elapsed_s: float
    # How much each cumulative counter grew during the load; None where the machine lacks it.
    spent: dict[str, float | None]
    # (seconds, bytes received by the load generator)
    traffic: list[tuple[float, int]] = field(default_factory=list)
    frequencies_mhz: list[float] = field(default_factory=list)
    events: dict[str, float] = field(default_factory=dict)
    changed_settings: set[str] = field(default_factory=set)
    guest_troubles: list[str] = field(default_factory=list)
    # Of the pages saved after the load, those that were merged with each other and hold only zeros.
    zero_pages: int | None = None

    @property
    def served(self) -> dict[str, int]:
        return {name: after.served - self.before.backends[name].served for name, after in self.after.backends.items()}

    @property
    def retained(self) -> float | None:
        return self.after.saved_kib / self.entry.saved_kib if self.entry.saved_kib > 1024 else None

    @property
    def swapped_pages(self) -> int | None:
        into, out = self.spent.get("pswpin"), self.spent.get("pswpout")
        return None if into is None or out is None else int(into + out)
