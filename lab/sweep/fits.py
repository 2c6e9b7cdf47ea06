"""Under a RAM limit: how VMs are admitted and loaded, and the rule for whether they fit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from lab.fleet.spec import BALANCER
from lab.load.reading import Reading
from lab.plan.experiment import PlannedSetting
from lab.plan.model import Plan
from lab.plan.states import State
from lab.plan.values import Swap
from lab.results.row import FailedBy
from lab.rig.evidence import FleetFacts, Shortage
from lab.rig.protocol import RunningFleet
from lab.sweep.measurement import Observation

# One request in 100 can be told from none only among this many.
FEWEST_REQUESTS = 300
# Reads from swap are still falling while a load has less than this share of those in the load before it.
FALLING = 0.8
MOST_LOADS = 10
LONGEST_S = 600
# Swapped out, a few pages that do not compress would all pass zswap by. So many would not.
COMPRESSION_SHOWS_FROM_MIB = 32


def admit(fleet: RunningFleet, setting: PlannedSetting, state: State, vms: int) -> FleetFacts:
    """Add VMs one at a time, each after the one before it has been warmed and, with KSM, merged."""
    for count in range(fleet.vms + 1, vms):
        fleet.resize(count)
        if state.treatment.merges:
            fleet.enter(state, setting)
            fleet.leave()
    return fleet.resize(vms)


def reads_percent(swap_reads: int, reading: Reading) -> float:
    """At most this share of the requests waited for the swap disk. One request may have made several of the reads."""
    return 100 * swap_reads / (reading.complete or 1)


@dataclass
class Settling:
    """Says how long to load VMs, and when a load may be judged. A cold start reads from swap, and is no shortage."""

    plan: Plan
    # That of the last load.
    rps: float | None
    _percents: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> int:
        """The plan's, or more if that is needed for enough requests, with a fifth to spare."""
        needed_s = math.ceil(1.2 * FEWEST_REQUESTS / self.rps) if self.rps else 1
        return max(self.plan.seconds or 1, min(needed_s, LONGEST_S))

    def is_over(self, reading: Reading, swap_reads: int) -> bool:
        """Whether this load is the one to judge: it meets the rule, or its reads have stopped falling."""
        self.rps = reading.rps
        self._percents.append(reads_percent(swap_reads, reading))
        if reading.faults or len(self._percents) >= MOST_LOADS:
            return True
        if (reading.complete or 0) < FEWEST_REQUESTS:
            return False
        *earlier, last = self._percents
        return last <= self.plan.max_swap_reads_percent or (bool(earlier) and last >= FALLING * earlier[-1])


def failed_by(shortage: Shortage, plan: Plan, *, booted: bool, answered: bool) -> FailedBy | None:
    """None if RAM was not short. Any trouble then has another cause, such as a lack of CPU, and is no result."""
    if shortage.kills:
        return FailedBy.KILLED
    if shortage.swap_reads_percent > plan.max_swap_reads_percent:
        return FailedBy.SWAPPING
    if shortage.stall_percent <= plan.max_stall_percent:
        return None
    if not booted:
        return FailedBy.NO_BOOT
    return FailedBy.STALLED if answered else FailedBy.NO_ANSWER


def limit_is_as_planned(seen: Observation, setting: PlannedSetting) -> Iterator[str]:
    """A rule of validity: the kernel must confirm the limit, and the kind of swap."""
    level = Swap(setting.plan.swap)
    for moment in (seen.before, seen.after):
        charge = moment.charge
        assert charge
        yield from (f"{name} was on the wrong side of the RAM limit" for name in moment.misplaced)
        if charge.limit_mib > (setting.plan.ram_limit or 0):
            yield f"the RAM limit was {charge.limit_mib:.0f} MiB"
        if (level is Swap.OFF) != (charge.swap_limit_mib == 0):
            yield f"the VMs were allowed {charge.swap_limit_mib:.0f} MiB of swap"
        if level is not Swap.OFF and charge.zswap_is_on != (level is Swap.ZSWAP):
            yield f"zswap was {'on' if charge.zswap_is_on else 'off'}"
        if level is not Swap.ZSWAP and charge.zswap_mib:
            yield "zswap held pages although the plan has none"
        pool_mib = {Swap.ZSWAP: charge.zswap_mib, Swap.ZRAM: charge.zram_mib}.get(level)
        if charge.swap_mib > COMPRESSION_SHOWS_FROM_MIB and pool_mib == 0:
            yield f"the VMs were swapped, but not to {level}"
    if (balancer := seen.after.memory.get(BALANCER.name)) and balancer.swap_kib:
        yield "the host swapped outside the RAM limit"
    if (requests := seen.loads[0].outcome.reading.complete or 0) < FEWEST_REQUESTS:
        yield f"{requests} requests are too few to judge whether the VMs fit"
