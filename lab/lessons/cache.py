"""Lesson: the 2015 hypothesis without VMs. Merged copies of a working set take one place in the cache, not many."""

import math
import mmap
import os
from collections import defaultdict

from lab.analysis.intervals import DESCRIPTIVE
from lab.control import checks
from lab.control.custody import Custody
from lab.control.merging import FLAT_OUT, merge_until_level
from lab.errors import LabError
from lab.host.topology import place
from lab.lessons import real_vms
from lab.lessons.cache_slides import CacheFigures, Ratio, controls_hold, different_sets, identical_sets
from lab.lessons.slides import Result, Show, Slide
from lab.lessons.worker import Worker, scan_until_exact, start_worker
from lab.plan.costs import RESERVE_MIB
from lab.plan.schedule import counterbalanced

COPIES = (1, 2, 4, 8, 16)
REPEATS = 8
READ_S = 0.12
MIB = 1 << 20


def set_bytes(last_level_kib: int) -> int:
    """The size of a working set: a third of the cache, so that one fits with room to spare and a few do not.

    It is capped, so that the lesson stays short.
    """
    size = min(max(last_level_kib * 1024 // 3, MIB // 4), 24 * MIB)
    return size - size % mmap.PAGESIZE


def _log_ratio(custody: Custody, worker: Worker, copies: int, size: int, identical: bool, turn: int) -> float:
    """Read fresh sets merged and unmerged, in the order that `turn` gives. Returns the log of the speeds' ratio."""
    worker.call("hold_sets", copies=copies, size=size, identical=identical)
    speed = {}
    for state in counterbalanced(("unmerged", "merged"), turn):
        custody.unmerge()
        expected = 0
        if state == "merged":
            if identical:
                expected = (copies - 1) * size // mmap.PAGESIZE
            scan_until_exact(
                custody.ksm, lambda: merge_until_level(custody, FLAT_OUT | {"use_zero_pages": "0"}), expected
            )
        if (sharing := custody.ksm.counters().pages_sharing) != expected:
            raise LabError(
                f"{copies} copies should save {expected} pages, but the kernel counts {sharing}",
                f"run `ksmlab inspect`: max_page_sharing below {copies}, or merge_across_nodes=0, would explain it",
            )
        speed[state] = worker.call("read_sets", seconds=READ_S)
    return math.log(speed["merged"] / speed["unmerged"])


def teach(custody: Custody, show: Show) -> Result:
    cpu = min(place(custody.host.cores, 1).guests)
    facts = custody.host.facts_for(frozenset({cpu}))
    if not facts["caches_kib"]:
        raise LabError("the kernel does not say how large this CPU's caches are", "use `lesson cache --replay`")
    cache_kib = facts["caches_kib"][max(facts["caches_kib"])]
    size = set_bytes(cache_kib)
    # The worker needs room for a few more sets while it makes them.
    checks.enough_ram((max(COPIES) + 4) * size // MIB + RESERVE_MIB)

    def measure(worker: Worker, identical: bool) -> list[Ratio]:
        log_ratios = defaultdict(list)
        for turn in range(REPEATS):
            show(Slide(title="Measuring", text=f"Repeat {turn + 1} of {REPEATS}, each with fresh memory.", seconds=0.3))
            for place_in_turn, copies in enumerate(COPIES):
                log_ratios[copies].append(_log_ratio(custody, worker, copies, size, identical, turn + place_in_turn))
        return [
            Ratio.model_validate({"copies": copies, "ratio": gain.estimate, "low": gain.low, "high": gain.high})
            for copies in COPIES
            if (gain := DESCRIPTIVE.mean(log_ratios[copies]))
        ]

    show(
        Slide(
            title="Why merging can be faster",
            text=f"A CPU keeps recently used memory in its cache, {cache_kib / 1024:g} MiB here, and files it by"
            f" physical address. N identical working sets of {size / MIB:.1f} MiB take turns on one core, as VMs do."
            " Unmerged, they need N places in the cache. Merged, they are the same physical pages.",
            predict="from which N on will merged be faster, and by how much? And what will happen with one copy?",
        )
    )
    with start_worker(custody) as worker:
        os.sched_setaffinity(worker.child.pid, {cpu})
        ratios = measure(worker, identical=True)
        show(identical_sets(ratios, size / MIB, cache_kib / 1024))
        controls = measure(worker, identical=False)
    figures = CacheFigures(
        set_mib=size / MIB, cache_mib=cache_kib / 1024, repeats=REPEATS, ratios=ratios, control_ratios=controls
    )
    show(different_sets(figures))
    show(real_vms.slide())
    return {"host": facts, **figures.model_dump(), "controls_hold": controls_hold(figures)}
