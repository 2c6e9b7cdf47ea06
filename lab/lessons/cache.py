"""Lesson: the 2015 hypothesis without VMs. Merged copies of a working set take one place in the cache, not many."""

import math
import mmap
import os
from collections import defaultdict
from collections.abc import Mapping

from lab.analysis.intervals import Estimate, estimate
from lab.errors import LabError
from lab.host import checks, topology
from lab.host.custody import Custody
from lab.host.facts import host_facts
from lab.host.merging import FLAT_OUT, merge_until_level
from lab.host.placement import place
from lab.lessons.exact import scan_until_exact
from lab.lessons.holder import Holder, start_holder
from lab.lessons.slides import Result, Show, Slide
from lab.plan.costs import RESERVE_MIB
from lab.plan.schedule import counterbalanced

COPIES = (1, 2, 4, 8, 16)
REPEATS = 8
READ_S = 0.12
BAR_WIDTH = 38
MIB = 1 << 20


def set_bytes(last_level_kib: int) -> int:
    """One set fits the last-level cache with room to spare; a few do not. Capped, so that the lesson stays short."""
    return min(max(last_level_kib * 1024 // 3, MIB // 4), 24 * MIB) // mmap.PAGESIZE * mmap.PAGESIZE


def _log_ratio(custody: Custody, holder: Holder, copies: int, size: int, identical: bool, turn: int) -> float:
    holder.call("hold_sets", copies=copies, size=size, identical=identical)
    speed = {}
    for state in counterbalanced(("unmerged", "merged"), turn):
        custody.unmerge()
        expected = (copies - 1) * size // mmap.PAGESIZE if identical and state == "merged" else 0
        if state == "merged":
            scan_until_exact(
                custody.ksm, lambda: merge_until_level(custody, FLAT_OUT | {"use_zero_pages": "0"}), expected
            )
        if (sharing := custody.ksm.counters().pages_sharing) != expected:
            raise LabError(
                f"{copies} copies should save {expected} pages, but the kernel counts {sharing}",
                f"run `ksmlab inspect`: max_page_sharing below {copies}, or merge_across_nodes=0, would explain it",
            )
        speed[state] = holder.call("read_sets", seconds=READ_S)
    return math.log(speed["merged"] / speed["unmerged"])


def chart(ratios: Mapping[int, Estimate], top: float) -> list[str]:
    lines = [f"copies  {'merged speed / unmerged speed':<{BAR_WIDTH}}  ratio  95% interval"]
    for copies, found in ratios.items():
        bar = list(("#" * round(found.ratio / top * BAR_WIDTH)).ljust(BAR_WIDTH))
        bar[max(0, round(BAR_WIDTH / top) - 1)] = "|"
        lines.append(f"{copies:>6}  {''.join(bar)}  {found.ratio:5.2f}  {found.low:.2f} to {found.high:.2f}")
    return [*lines, f"{'':8}| marks 1: no gain"]


def _rows(ratios: Mapping[int, Estimate]) -> list[Result]:
    return [{"copies": copies, "ratio": one.ratio, "low": one.low, "high": one.high} for copies, one in ratios.items()]


def teach(custody: Custody, show: Show) -> Result:
    cpu = min(place(topology.read_cores(frozenset(os.sched_getaffinity(0))), 1).guests)
    levels = topology.caches(cpu)
    if not levels:
        raise LabError("the kernel does not say how large this CPU's caches are", "use `lesson cache --replay`")
    cache_kib = levels[max(levels)][0]
    size = set_bytes(cache_kib)
    checks.enough_ram((max(COPIES) + 4) * size // MIB + RESERVE_MIB)

    def measure(holder: Holder, identical: bool) -> dict[int, Estimate]:
        logs = defaultdict(list)
        for turn in range(REPEATS):
            show(Slide(title="Measuring", text=f"Repeat {turn + 1} of {REPEATS}, each with fresh memory.", seconds=0.3))
            for place_in_turn, copies in enumerate(COPIES):
                logs[copies].append(_log_ratio(custody, holder, copies, size, identical, turn + place_in_turn))
        return {copies: found for copies in COPIES if (found := estimate(logs[copies]))}

    show(
        Slide(
            title="Why merging can be faster",
            text=f"A CPU keeps recently used memory in its cache, {cache_kib / 1024:g} MiB here, and files it by"
            f" physical address. N identical working sets of {size / MIB:.1f} MiB take turns on one core, as VMs do."
            " Unmerged, they need N places in the cache. Merged, they are the same physical pages.",
            predict="from which N on will merged be faster, and by how much? And what will happen with one copy?",
        )
    )
    with start_holder(custody) as holder:
        os.sched_setaffinity(holder.child.pid, {cpu})
        ratios = measure(holder, identical=True)
        best, peak = max(ratios.items(), key=lambda item: item[1].ratio)
        top = max(peak.ratio, 1.25)
        gained = any(one.direction > 0 for copies, one in ratios.items() if copies > 1)
        seen = (
            f"With {best} copies, merged was {peak.ratio:.1f} times as fast."
            if gained
            else "No clear gain showed here."
        )
        show(
            Slide(
                title="Identical working sets",
                text=f"{seen} Merging can help only once the unmerged copies no longer fit in the cache together."
                " One copy has nothing to merge with, which makes N = 1 a control.",
                picture=chart(ratios, top),
                predict="now the same, but every set has different contents. What will the chart look like?",
            )
        )
        controls = measure(holder, identical=False)
    # Among six intervals one may miss 1 by chance, so a control fails only if it is clearly off.
    controls_hold = all((one.low or 0) < 1.1 for one in (ratios[1], *controls.values()))
    outcome = (
        "so there is no gain"
        if controls_hold
        else "yet a control shows a gain: distrust this run, and try a quieter host"
    )
    show(
        Slide(
            title="The control: different contents",
            text=f"ksmd scanned just as before but could merge nothing, {outcome}. The first chart is the"
            " mechanism's best case, a loop that only reads shared memory. It is not a web server's gain: a server"
            " also computes, waits and writes. `ksmlab sweep` measures that.",
            picture=chart(controls, max(top, *(one.ratio for one in controls.values()))),
        )
    )
    return {
        "host": host_facts(frozenset({cpu})),
        "set_mib": size / MIB,
        "cache_mib": cache_kib / 1024,
        "repeats": REPEATS,
        "ratios": _rows(ratios),
        "control_ratios": _rows(controls),
        "controls_hold": controls_hold,
    }
