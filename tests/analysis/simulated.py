"""Made-up sweeps on the lab's real schedule, under drift, boot-to-boot offsets, noise and failures."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from lab.analysis.findings import analyse
from lab.plan.contrast import Contrast
from lab.plan.schedule import schedule
from lab.plan.slices import slice_order
from lab.results.point import REPLACED, Point
from lab.sweep.twins import merging_pool
from tests.experiments import experiment

ORDERS = 8


@cache
def blocks_of(seed, **keys):
    return schedule(experiment(ksm="off,merged", seed=seed, **keys))


@dataclass
class Host:
    """All sizes are of the logarithm of the rate."""

    seed: int
    effect: Callable[[int], float]
    noise: float = 0.03

    def __post_init__(self):
        self.rng = random.Random(self.seed)
        self.slope, self.drift, self.boots = self.rng.gauss(0, 0.004), 0.0, {}

    def log_rate(self, block, label):
        """The next measurement before its own noise. A boot shifts every rate, and also what merging gains."""
        if block.fleet not in self.boots:
            self.boots[block.fleet] = self.rng.gauss(0, 0.1), self.rng.gauss(0, 0.01)
        offset, gain = self.boots[block.fleet]
        self.drift += self.slope + self.rng.gauss(0, 0.005)
        return 8 + offset + self.drift + (math.log(self.effect(block.vms)) + gain) * (label == "merged")


def _row(block, label, log_rate, /, **fields):
    return Point(repeat=block.repeat, vms=block.vms, ksm=label, label=label, rps=math.exp(log_rate), **fields)


def toggled(seed, effect, *, noise=0.03, fails=lambda label, luck: False, attempts=1, repeats=5, vms="2,5,8", **keys):
    """`fails` sees a measurement's noise, in standard deviations. A block is tried until all its arms are valid."""
    host, rows = Host(seed, effect if callable(effect) else lambda _: effect, noise), []
    for block in blocks_of(seed % ORDERS, repeats=repeats, vms=vms, pairing="toggle", **keys):
        for attempt in range(1, attempts + 1):
            tried = []
            for label in block.labels:
                luck = host.rng.gauss(0, 1)
                log_rate, valid = host.log_rate(block, label) + noise * luck, not fails(label, luck)
                tried.append(_row(block, label, log_rate, valid=valid, block=block.number, attempt=attempt))
                if not valid:
                    break
            rows += tried
            if tried[-1].valid:
                break
            for row in tried[:-1]:
                row.valid, row.problems = False, [REPLACED]
    return analyse(rows, Contrast()).headline


def twinned(seed, effect, *, swap, bias=0.0, repeats=4, groups=2):
    """The pools differ by chance at every boot, and by `bias` always. The host's speed wanders from slice to slice."""
    host, rows, pools, wander = Host(seed, lambda _: effect), [], {}, 0.0
    for block in blocks_of(seed % ORDERS, repeats=repeats, vms="5,8", pairing="twins"):
        offsets = pools.setdefault(block.fleet, (host.rng.gauss(bias, 0.025), host.rng.gauss(0, 0.025)))
        order, first, rates = slice_order(host.rng, groups), merging_pool(block.repeat), {"off": [], "merged": []}
        for merging, mirrored in ((first, False), (first ^ swap, not swap)):
            for pool in (planned ^ mirrored for planned in order):
                label = "merged" if pool == merging else "off"
                wander = 0.9 * wander + host.rng.gauss(0, 0.02)
                rates[label].append(math.exp(host.log_rate(block, label) + offsets[pool] + wander))
        off, merged = (sum(rates[label]) / len(rates[label]) for label in ("off", "merged"))
        # The baseline's row also covers the slices in which it met other arms, at other times.
        rows.append(_row(block, "off", math.log(off) + host.rng.gauss(0, 0.1), pairing="twins"))
        rows.append(_row(block, "merged", math.log(merged), pairing="twins", baseline_rps=off))
    return analyse(rows, Contrast()).headline
