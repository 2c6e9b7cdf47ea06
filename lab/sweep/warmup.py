"""Load a pool until its rate has stopped rising."""

from lab.plan.experiment import Cell
from lab.rig.evidence import Burst
from lab.rig.protocol import Load, RunningFleet
from lab.sweep import traffic
from lab.sweep.measurement import Warmup

LEVEL = 1.1


def is_level(bursts: list[Burst]) -> bool:
    """Whether the last load was no more than 10% faster than the one before; for the first, its second half."""
    if not bursts[-1].outcome.reading.rps:
        return False
    rates = [burst.outcome.reading.rps or 0 for burst in bursts[-2:]] if bursts[1:] else traffic.rates(bursts[0], 2)
    return not rates or rates[1] <= LEVEL * rates[0]


def warm_up(fleet: RunningFleet, cell: Cell, pool: int) -> Warmup:
    step_s = cell.plan.warmup_seconds
    bursts = [fleet.load(cell, pool, Load(seconds=step_s))]
    while not is_level(bursts) and (len(bursts) + 1) * step_s <= cell.plan.warmup_limit_seconds:
        if bursts[-1].outcome.reading.complaints:
            break
        bursts.append(fleet.load(cell, pool, Load(seconds=step_s)))
    return Warmup(bursts, is_level(bursts))
