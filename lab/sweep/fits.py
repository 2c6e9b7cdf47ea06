"""Under a RAM limit: how VMs are admitted and loaded, and the rule for whether they fit."""

import logging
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
from lab.rig.protocol import Load, RunningFleet
from lab.sweep.measurement import Observation

log = logging.getLogger(__name__)
# One request in 100 can be told from none only among this many.
FEWEST_REQUESTS = 300
# Pages come back from swap only as requests happen to touch them, so a cold start can fade very slowly. Each load is
# therefore longer than the last, and is compared with the one that ran when the VMs had served about half as many.
GROWTH = 1.25
LOADS_APART = 3
# The reads are still falling while a load has less than this share of that earlier load's, for each request.
FALLING = 0.9
MOST_LOADS = 16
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
    def load(self) -> Load:
        if self.plan.requests:
            return Load(requests=round(max(self.plan.requests, FEWEST_REQUESTS) * GROWTH ** len(self._percents)))
        return Load(seconds=self.seconds)

    @property
    def seconds(self) -> int:
        """The first load has the plan's length, or more if enough requests need that, with a fifth to spare."""
        needed_s = 1.2 * FEWEST_REQUESTS / self.rps if self.rps else 1
        first_s = max(self.plan.seconds or 1, needed_s)
        return math.ceil(min(first_s * GROWTH ** len(self._percents), max(LONGEST_S, self.plan.seconds or 0)))

    def is_over(self, reading: Reading, swap_reads: int) -> bool:
        """Whether this load is the one to judge: it meets the rule, or its reads have stopped falling."""
        self.rps = reading.rps
        self._percents.append(reads_percent(swap_reads, reading))
        if self._percents[-1] > self.plan.max_swap_reads_percent:
            log.info("  %s reads from the swap disk in %s requests", swap_reads, reading.complete)
        if reading.faults or len(self._percents) >= MOST_LOADS:
            return True
        if (reading.complete or 0) < FEWEST_REQUESTS:
            return False
        if self._percents[-1] <= self.plan.max_swap_reads_percent:
            return True
        return len(self._percents) > LOADS_APART and self._percents[-1] >= FALLING * self._percents[-1 - LOADS_APART]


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
