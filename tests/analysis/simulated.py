"""Made-up sweeps on the lab's real schedule, under drift, boot-to-boot offsets, noise and failures."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from lab.analysis.findings import analyse
from lab.plan.schedule import schedule
from lab.results.row import REPLACED, Row
from lab.results.run import RunInfo
from lab.sweep import runner
from tests.experiments import experiment
from tests.sweep.scripted import FOUND_SMT, Quiet, ScriptedRig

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
        self.slope = self.rng.gauss(0, 0.004)
        self.drift = 0.0
        self.boots = {}

    def log_rate(self, block, label):
        """The next measurement before its own noise. A boot shifts every rate, and also what merging gains."""
        if block.fleet not in self.boots:
            self.boots[block.fleet] = self.rng.gauss(0, 0.1), self.rng.gauss(0, 0.01)
        offset, gain = self.boots[block.fleet]
        self.drift += self.slope + self.rng.gauss(0, 0.005)
        return 8 + offset + self.drift + (math.log(self.effect(block.vms)) + gain) * (label == "merged")


def _row(block, label, log_rate, /, **fields):
    return Row(repeat=block.repeat, vms=block.vms, ksm=label, label=label, rps=math.exp(log_rate), **fields)


def toggled(
    seed, effect, *, noise=0.03, fails=lambda label, luck: False, attempts=1, repeats=5, vms="2,5,8", fresh_fleets=False
):
    """`fails` sees a measurement's noise, in standard deviations. A block is tried until all its states are valid."""
    host = Host(seed, effect if callable(effect) else lambda _: effect, noise)
    rows = []
    for block in blocks_of(seed % ORDERS, repeats=repeats, vms=vms, pairing="toggle", fresh_fleets=fresh_fleets):
        for attempt in range(1, attempts + 1):
            tried = []
            for label in block.labels:
                luck = host.rng.gauss(0, 1)
                log_rate = host.log_rate(block, label) + noise * luck
                valid = not fails(label, luck)
                tried.append(_row(block, label, log_rate, valid=valid, block=block.number, attempt=attempt))
                if not valid:
                    break
            rows += tried
            if tried[-1].valid:
                break
            for row in tried[:-1]:
                row.valid = False
                row.problems = [REPLACED]
    return analyse(rows, RunInfo()).headline


class RunInMemory(list):
    info = RunInfo(plan={"workload": "static", "repeats": 1000}, host={"smt": FOUND_SMT})

    def amend(self, **_):
        pass

    def keep_raw(self, *_, **__):
        pass


class FlawedHost:
    """The rate of a scripted rig. A fleet's pools differ by chance, and the host's speed drifts and wanders.

    Each flaw is a share of the speed. `cold`: a pool is slower in a load that follows two seconds of rest.
    `after_effect`: VMs that were once merged stay slower when they no longer are. `bias`: pool 0 is faster.
    """

    def __init__(self, seed, effect=1.0, *, cold=0.0, after_effect=0.0, bias=0.0):
        self.rng = random.Random(seed)
        self.effect = effect
        self.cold = cold
        self.after_effect = after_effect
        self.bias = bias
        self.drift_per_s = self.rng.gauss(0, 0.003)
        self.wander = 0.0
        self.offsets = {}
        self.last_loaded_s = {}

    def __call__(self, rig, pool):
        booted_pool = (rig.boots, pool)
        self.wander = 0.9 * self.wander + self.rng.gauss(0, 0.01)
        chance = self.offsets.setdefault(booted_pool, self.rng.gauss(0, 0.015)) + self.wander
        rate = 1000 * math.exp(chance + self.drift_per_s * rig.clock_s) * (1 if pool else 1 + self.bias)
        if rig.calls[-1][2].samples:
            rate *= 1 - self.cold * (rig.clock_s - self.last_loaded_s.get(booted_pool, -9) > 2)
        if not rig.calls[-1][2].lead_in:
            self.last_loaded_s[booted_pool] = rig.clock_s + (rig.calls[-1][2].seconds or 0)
        if rig.shares(pool):
            return rate * self.effect
        return rate * (1 - self.after_effect * (rig.was_merged and pool == rig.pool))


def twinned(seed, host, *, repeats=4, vms="5"):
    """Through the real runner, pairing and rows."""
    planned = experiment(ksm="off,merged", seed=seed, repeats=repeats, vms=vms, seconds=1)
    run = RunInMemory()
    runner.sweep(planned, ScriptedRig(host), run, Quiet())
    return analyse(run, RunInfo()).headline
