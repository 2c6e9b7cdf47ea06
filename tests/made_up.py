"""Made-up points, for tests of the analysis and of what is built on it."""

import math
import random

from lab.results.point import Point
from lab.results.run import Run, RunInfo


def points(effect=lambda vms: 1.0, *, counts=(1, 2, 6, 8), repeats=5, noise=0.01, seed=0, **fields):
    rng = random.Random(seed)
    return [
        Point(
            repeat=repeat,
            vms=vms,
            ksm=arm,
            label=arm,
            rps=round(
                1000 / math.sqrt(vms) * (effect(vms) if arm == "merged" else 1) * math.exp(rng.gauss(0, noise)), 2
            ),
            **fields,
        )
        for repeat in range(1, repeats + 1)
        for vms in counts
        for arm in ("off", "merged")
    ]


def run(folder, rows, **info):
    made = Run.create(folder, RunInfo(**info))
    made.append(*rows)
    return made
