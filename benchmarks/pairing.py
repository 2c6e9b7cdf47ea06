"""The row that sets the two pairings against each other."""

import math
import statistics
import sys
from typing import Any

from scipy import special

from benchmarks.drift import Drift
from benchmarks.measuring import announce_accelerator, judge
from benchmarks.sweeps import run_sweep
from lab.analysis.table import tabulate
from lab.plan.model import Plan
from lab.plan.schedule import counterbalanced
from lab.plan.values import Pairing
from lab.results.info import RunInfo
from lab.results.row import Row

# An A/A plan at the defaults, but for its size.
PLAN: dict[str, Any] = {"vms": [2, 4], "ksm": "off,again=off", "repeats": 3, "huge_pages": "auto", "fresh_fleets": True}
PLAN |= Plan().model_dump(include={"seconds", "warmup_seconds", "warmup_limit_seconds"})


def _log_ratios(rows: list[Row]) -> list[float]:
    """One for each repeat, as a verdict has them: the blocks of one boot share its guests' chance difference."""
    (table,) = tabulate(rows, RunInfo())
    return list(table.contrast("again", "off", PLAN["vms"]).values())


def twins(rounds: int) -> None:
    """the variance of an A/A repeat times its time, with twins against toggle, under a planted drift"""
    announce_accelerator()
    logs: dict[Pairing, list[float]] = {pairing: [] for pairing in Pairing}
    seconds: dict[Pairing, list[float]] = {pairing: [] for pairing in Pairing}
    for turn in range(rounds):
        for pairing in counterbalanced(list(Pairing), turn):
            print(f"   round {turn + 1} of {rounds}: {pairing}", file=sys.stderr, flush=True)
            figures, rows = run_sweep(Drift(seed=turn).slow_down, every_s=0, **PLAN, pairing=pairing.value)
            logs[pairing] += _log_ratios(rows)
            seconds[pairing].append(figures["seconds"] / PLAN["repeats"])
    cost = {}
    for pairing, own in logs.items():
        # The true log ratio is 0, so the mean square counts bias as well as scatter.
        mean_square, repeat_s = statistics.fmean(value**2 for value in own), statistics.fmean(seconds[pairing])
        cost[pairing] = mean_square * repeat_s
        print(
            f"   {pairing:<8}{len(own)} repeats: log ratio mean {statistics.fmean(own):+.4f}, rms"
            f" {math.sqrt(mean_square):.4f}; {repeat_s:.0f} s a repeat; variance x time {cost[pairing]:.4f} s"
        )
    ratio, freedom = cost[Pairing.TOGGLE] / cost[Pairing.TWINS], (len(logs[Pairing.TOGGLE]), len(logs[Pairing.TWINS]))
    low, high = (ratio / float(special.fdtri(*freedom, share)) for share in (0.975, 0.025))
    judge(f"times better (95% interval {low:.2g} to {high:.3g})", ratio, at_least=5)
