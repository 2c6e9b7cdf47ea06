"""Bring the guests' memory into an arm."""

from collections.abc import Sequence
from dataclasses import dataclass

from lab.host import memory
from lab.host.custody import FLAT_OUT, Custody, Merge
from lab.host.ksm import Counters
from lab.plan.model import Plan


@dataclass(frozen=True)
class Entry:
    """The arm as it was reached, before any load: the one moment when KSM's counters and the mappings must agree."""

    arm: str
    merge: Merge | None
    counters: Counters
    saved_kib: int
    settings: dict[str, str]


def enter(arm: str, custody: Custody, plan: Plan, pids: Sequence[int]) -> Entry:
    custody.unmerge()
    merge = None if arm == "off" else custody.merge(FLAT_OUT | {"use_zero_pages": str(int(plan.use_zero_pages))})
    if arm == "unmerged":
        custody.unmerge()
    counters = custody.ksm.counters()
    saved_kib = sum(held.saved_kib for pid in pids if (held := memory.read(pid)))
    if arm == "scanning":
        # smart_scan goes back to the kernel's default, since this arm stands for a host in production.
        rate = {"pages_to_scan": str(plan.pages_to_scan), "sleep_millisecs": str(plan.sleep_millisecs)}
        custody.scan(rate | {"smart_scan": "1"})
    return Entry(arm, merge, counters, saved_kib, custody.ksm.settings())
