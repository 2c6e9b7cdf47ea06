"""Made-up points, for tests of the analysis and of what is built on it."""

import itertools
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


GRID = {"memory": [256, 192], "kernel_args": ["", "nokaslr"]}


def grid_points(*, counts=(1, 3), repeats=3, noise=0.01, seed=0):
    """Twins over GRID. nokaslr makes a merged guest 12 MiB cheaper and 5% faster; 192 MiB makes any 10% slower."""
    rng, rows = random.Random(seed), []

    def wobble():
        return math.exp(rng.gauss(0, noise))

    cells = itertools.product(range(1, repeats + 1), GRID["memory"], GRID["kernel_args"], counts)
    for block, (repeat, memory, kernel_args, vms) in enumerate(cells, 1):
        base = 1000 * 1.1**repeat * (0.9 if memory == 192 else 1) * wobble()
        for arm in ("off", "merged"):
            merged, helped = arm == "merged", arm == "merged" and kernel_args == "nokaslr"
            rps = base * (1.05 if helped else 1) * wobble()
            guest_mib = 150 - 12 * helped if merged else 220
            own = {"baseline_rps": base, "baseline_p99_ms": 3e4 / base, "baseline_guest_cpu_ms_per_request": 900 / base}
            own |= {"saved_mib": 70.0 * vms, "merge_curve": [(0, 0), (0.5, 20 * vms), (1, 70 * vms)]}
            rows.append(
                Point(
                    **{"repeat": repeat, "block": block, "attempt": 1, "vms": vms, "ksm": arm, "label": arm},
                    **{"memory": memory, "kernel_args": kernel_args, "pairing": "twins", "balancer_merged": False},
                    **{"rps": rps, "p99_ms": 3e4 / rps, "guest_cpu_ms_per_request": 900 / rps, "complete": 50_000},
                    **{"pss_mib": (230 + guest_mib * vms) * wobble() ** 0.2, "ksm_overhead_mib": 2.0 * vms * merged},
                    **(own if merged else {}),
                )
            )
    return rows


def grid_run(folder, rows=None, **info):
    return run(folder, grid_points() if rows is None else rows, plan={"vary": GRID, "pairing": "twins"}, **info)


def changed(rows, where=lambda row: True, **fields):
    return [Point(**(row.model_dump() | fields)) if where(row) else row for row in rows]
