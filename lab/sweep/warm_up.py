"""The load before a measurement, which goes on until the speed no longer rises."""

import math

from lab.load.tools import TOOLS
from lab.plan.schedule import Block
from lab.rig.evidence import LoadRun
from lab.rig.protocol import Load, RunningFleet
from lab.sweep import measurement
from lab.sweep.measurement import Warmup

# The speed is level once a step is at most this many times as fast as the one before it.
LEVEL = 1.1
# A counted load ramps up to its concurrency and drains again. With fewer requests a client, it does little else.
REQUESTS_PER_CLIENT = 6
# Each VM gets at least these in a short warm-up, to split again the merged pages that serving writes to.
REQUESTS_PER_VM = 4
# A short first step suffices if it reaches this share of the fleet's last speed. So few requests scatter by more than
# LEVEL, and one more VM can lower the speed too.
BACK = 0.75


def is_level(loads: list[LoadRun]) -> bool:
    """Compare the last two steps; or, after the first, its two halves."""
    if not loads[-1].outcome.reading.rps:
        return False
    if len(loads) == 1:
        rates = measurement.partial_rates(loads[0], 2)
    else:
        rates = [load.outcome.reading.rps or 0 for load in loads[-2:]]
    return not rates or rates[1] <= LEVEL * rates[0]


def warm_up(fleet: RunningFleet, block: Block, pool: int, last_rps: float | None) -> Warmup:
    """Load tools time only whole seconds, so a shorter step is a number of requests, sized by `last_rps`."""
    plan = block.setting.plan
    step_s = plan.warmup_seconds
    warm_rps = None
    if last_rps and TOOLS[plan.tool].shortest_s < step_s < 1 and not plan.load_host:
        fewest = max(REQUESTS_PER_CLIENT * block.setting.concurrency, REQUESTS_PER_VM * block.vms)
        step = Load(requests=max(fewest, round(last_rps * step_s)))
        warm_rps = BACK * last_rps
    else:
        step_s = math.ceil(step_s)
        step = Load(seconds=step_s)

    loads: list[LoadRun] = []
    while True:
        loads.append(fleet.load(block.setting, pool, step))
        reading = loads[-1].outcome.reading
        is_warm = (reading.rps or 0) >= warm_rps if warm_rps and len(loads) == 1 else is_level(loads)
        is_out_of_time = (len(loads) + 1) * step_s > plan.warmup_limit_seconds
        if is_warm or reading.complaints or is_out_of_time:
            return Warmup(loads, is_warm)
