"""What was observed for one row, before it is judged."""

from dataclasses import dataclass, field
from functools import cached_property

from lab.fleet.spec import BALANCER
from lab.host.perf import Counts
from lab.load.pooling import pooled, total
from lab.load.reading import Reading
from lab.plan.arms import Arm
from lab.rig.evidence import Aftermath, Burst, Reached, Snapshot, Spent, growth


@dataclass(frozen=True)
class Warmup:
    bursts: list[Burst]
    is_level: bool

    @property
    def rps(self) -> float | None:
        return self.bursts[-1].outcome.reading.rps


@dataclass(frozen=True)
class Stay:
    """One pool, from entering an arm to leaving it."""

    arm: Arm
    # None for a pool that was left unmerged while its twin entered an arm.
    reached: Reached | None
    warmup: Warmup
    before: Snapshot
    bursts: list[Burst]
    after: Snapshot
    aftermath: Aftermath
    events: Counts = field(default_factory=Counts)
    # Sent between the two snapshots, but not measured.
    lead_ins: list[Burst] = field(default_factory=list)
    troubles: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        """The web guests that should have served."""
        return [name for name in self.after.memory if name != BALANCER.name]

    @cached_property
    def served(self) -> dict[str, int]:
        return {name: after.served - self.before.backends[name].served for name, after in self.after.backends.items()}

    @cached_property
    def spent(self) -> Spent:
        return Spent.total(burst.spent for burst in self.bursts)

    @property
    def retained(self) -> float | None:
        return self.after.saved_kib / self.reached.saved_kib if self.reached and self.reached.saved_kib > 1024 else None


@dataclass(frozen=True)
class Side:
    """All the stays that count for one arm: one, or for the baseline of twins one for each arm that it met."""

    stays: list[Stay]

    @cached_property
    def bursts(self) -> list[Burst]:
        return [burst for stay in self.stays for burst in stay.bursts]

    @cached_property
    def reading(self) -> Reading:
        return pooled([burst.outcome.reading for burst in self.bursts])

    @cached_property
    def spent(self) -> Spent:
        return Spent.total(stay.spent for stay in self.stays)

    @cached_property
    def unmeasured(self) -> list[Reading]:
        return [burst.outcome.reading for stay in self.stays for burst in (*stay.warmup.bursts, *stay.lead_ins)]

    @property
    def served(self) -> int:
        """By HAProxy's count, so with the lead-ins: what the counters between the snapshots are divided by."""
        return sum(sum(stay.served.values()) for stay in self.stays)

    def _polling_s(self, polled_s: float | None, served: int) -> float | None:
        """Polling is read around a whole stay, so the measured requests get their share of it."""
        return polled_s * min(1, (self.reading.complete or 0) / served) if polled_s is not None and served else None

    @property
    def guest_polling_s(self) -> float | None:
        polled_s = total(growth(stay.before.guest_polling_s, stay.after.guest_polling_s) for stay in self.stays)
        return self._polling_s(polled_s, self.served)

    @property
    def balancer_polling_s(self) -> float | None:
        polled_s = total(growth(stay.before.balancer_polling_s, stay.after.balancer_polling_s) for stay in self.stays)
        return self._polling_s(polled_s, sum(stay.after.all_served - stay.before.all_served for stay in self.stays))


@dataclass(frozen=True)
class Measurement:
    label: str
    own: Side
    # Under twins, the baseline's slices that alternated with this arm's.
    twin: Side | None = None
