"""Made-up rows, for tests of the analysis and of what is built on it."""

import itertools
import math
import random

from lab.analysis.findings import analyse
from lab.plan.states import Contrast
from lab.results.row import Row
from lab.results.run import Run, RunInfo
from lab.results.settings import levels_from_rows, planned_grid
from lab.results.timelines import Ramp


def curve_rows(effect=lambda vms: 1.0, *, counts=(1, 2, 6, 8), repeats=5, noise=0.01, seed=0, **fields):
    rng = random.Random(seed)
    return [
        Row(
            repeat=repeat,
            vms=vms,
            ksm=state,
            label=state,
            rps=round(
                1000 / math.sqrt(vms) * (effect(vms) if state == "merged" else 1) * math.exp(rng.gauss(0, noise)), 2
            ),
            **fields,
        )
        for repeat in range(1, repeats + 1)
        for vms in counts
        for state in ("off", "merged")
    ]


def as_planned(rows, info):
    """`info`, as if its plan had set the levels that the rows state."""
    grid, fixed = levels_from_rows(rows, planned_grid(info.plan))
    fixed = info.with_levels(rows).fixed | fixed
    return info.model_copy(update={"grid": grid, "fixed": {key: fixed[key] for key in fixed if key not in grid}})


def analysed(rows, vary=None, **contrast):
    return analyse(rows, as_planned(rows, RunInfo(plan={"vary": vary or {}}, contrast=Contrast(**contrast))))


def run(folder, rows, **info):
    made = Run.create(folder, RunInfo(**info), rows)
    planned = as_planned(rows, made.info)
    made.amend(grid=planned.grid, fixed=planned.fixed)
    return made


GRID = {"memory": [256, 192], "kernel_args": ["", "nokaslr"]}


def grid_rows(*, counts=(1, 3), repeats=3, noise=0.01, seed=0):
    """Twins over GRID. nokaslr makes a merged VM 12 MiB cheaper and 5% faster; 192 MiB makes any 10% slower."""
    rng = random.Random(seed)
    rows = []

    def wobble():
        return math.exp(rng.gauss(0, noise))

    blocks = itertools.product(range(1, repeats + 1), GRID["memory"], GRID["kernel_args"], counts)
    for block, (repeat, memory, kernel_args, vms) in enumerate(blocks, 1):
        base = 1000 * 1.1**repeat * (0.9 if memory == 192 else 1) * wobble()
        for state in ("off", "merged"):
            merged = state == "merged"
            helped = merged and kernel_args == "nokaslr"
            rps = base * (1.05 if helped else 1) * wobble()
            guest_mib = 150 - 12 * helped if merged else 220
            merged_fields = {
                "baseline_rps": base,
                "baseline_p99_ms": 3e4 / base,
                "baseline_guest_cpu_ms_per_request": 900 / base,
            }
            merged_fields |= {"saved_mib": 70.0 * vms, "merge_curve": [(0, 0), (0.5, 20 * vms), (1, 70 * vms)]}
            rows.append(
                Row(
                    **{"repeat": repeat, "block": block, "attempt": 1, "vms": vms, "ksm": state, "label": state},
                    **{"memory": memory, "kernel_args": kernel_args, "pairing": "twins", "balancer_merged": False},
                    **{"rps": rps, "p99_ms": 3e4 / rps, "guest_cpu_ms_per_request": 900 / rps, "complete": 50_000},
                    **{"pss_mib": (230 + guest_mib * vms) * wobble() ** 0.2, "ksm_overhead_mib": 2.0 * vms * merged},
                    **(merged_fields if merged else {}),
                )
            )
    return rows


def grid_run(folder, rows=None, **info):
    return run(folder, grid_rows() if rows is None else rows, plan={"vary": GRID, "pairing": "twins"}, **info)


def changed(rows, where=lambda row: True, **fields):
    return [Row(**(row.model_dump() | fields)) if where(row) else row for row in rows]


OPERATOR = {
    "accel": "kvm",
    "plan": {"pages_to_scan": 1250, "sleep_millisecs": 10, "use_zero_pages": False, "memory": 400},
    "host": {"memory_mib": 32_768},
    "ksm_found": {"advisor_mode": "none", "advisor_max_cpu": "70", "smart_scan": "0", "max_page_sharing": "256"},
}


def operator_rows(*, counts=(4, 8), repeats=3, speed=0.98, noise=0.002, shared=100, zeros=20, released=30, **fields):
    """A VM has 300 MiB resident and a QEMU of 40, and the balancer 200 in all. The other sizes are a VM's too."""
    rng = random.Random(0)
    rows = []
    for repeat, vms, state in itertools.product(range(1, repeats + 1), counts, ("off", "scanning")):
        on = state == "scanning"
        ram = 300 - on * (shared + released)
        rps = 1000 * (speed if on else 1) * math.exp(rng.gauss(0, noise))
        row = {"repeat": repeat, "vms": vms, "ksm": state, "label": state, "rps": rps, "p99_ms": 2e4 / rps}
        row |= {"guest_ram_mib": 160 + ram * vms, "qemu_mib": 40 + 40 * vms, "pss_mib": 200 + (ram + 40) * vms}
        row |= {"saved_mib": on * shared * vms, "zero_mib": zeros * vms if on else None, "per_guest_mib": ram + 40}
        row |= {"ksm_overhead_mib": on * 2 * vms, "resident_mib": 300 - on * released, "huge_pages": True}
        row |= {"touched_mib": 300 - released - zeros}
        rows.append(Row(**row | {"ksmd_cpu_percent": on * fields.get("pages_to_scan", 1250) / 50} | fields))
    return rows


def ramp(seconds, *, reached=900, **levels):
    curve = [(0, 0), ((seconds or 600) / 2, reached / 10), (seconds or 600, reached)]
    timing = {"seconds_to_90_percent": seconds, "limit_seconds": 600, "ksmd_cpu_percent": 30}
    return Ramp(levels=levels, vms=8, settings={}, curve=curve, saving_mib=1000, **timing)


def operator_run(folder, rows=None, ramps=None, *, vary=None, **info):
    plan = OPERATOR["plan"] | {"vary": vary or {}} | info.pop("plan", {})
    made = run(folder, operator_rows() if rows is None else rows, **OPERATOR | info | {"plan": plan})
    for timeline in [ramp(20)] if ramps is None else ramps:
        timeline.add_to(folder)
    return made


def rates_run(folder, **info):
    """100 is too slow, 400 loses a third of the saving under load, and 1250 and 5000 both hold it."""
    rates = {5000: (5, 100), 1250: (20, 97), 400: (70, 60), 100: (None, 100)}
    rows = [row for rate, (_, shared) in rates.items() for row in operator_rows(shared=shared, pages_to_scan=rate)]
    ramps = [ramp(seconds, reached=900 if seconds else 500, pages_to_scan=rate) for rate, (seconds, _) in rates.items()]
    return operator_run(folder, rows, ramps, vary={"pages_to_scan": list(rates)}, **info)
