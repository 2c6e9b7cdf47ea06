"""The memory that merging saved, and what it might hold."""

import statistics
from dataclasses import dataclass

from lab.analysis.findings import Analysis
from lab.analysis.measures import Measure
from lab.analysis.table import Table


@dataclass(frozen=True)
class Saving:
    """Means over the repeats, at the largest count measured."""

    label: str
    vms: int
    saved_mib: float
    zero_mib: float | None
    # The share of the guests' RAM, and of everything that their QEMU processes hold.
    share_of_guest_ram: float | None
    share_of_total: float | None
    overhead_mib: float | None
    # An extrapolation: how many more merged guests the net saving would hold.
    more_guests: int | None


def _cost_per_guest_mib(table: Table, label: str) -> float | None:
    """What one more merged guest adds, with QEMU's own memory and KSM's bookkeeping."""
    costs = {vms: mib for vms in table.counts(label) if (mib := table.mean(Measure.FLEET, label, [vms])) is not None}
    return statistics.linear_regression(list(costs), list(costs.values())).slope if len(costs) > 1 else None


def saving(analysis: Analysis) -> Saving | None:
    merged = [label for label, arm in analysis.arms.items() if arm.treatment.shares]
    if analysis.headline is None or not merged:
        return None
    table, label = analysis.headline.table, analysis.label if analysis.label in merged else merged[0]
    largest = [vms for vms in table.counts(label) if table.values("saved_mib", label, [vms])][-1:]
    if not largest:
        return None
    saved, zero, ram, total, overhead = (
        table.mean(field, label, largest)
        for field in ("saved_mib", "zero_mib", "guest_ram_mib", "pss_mib", "ksm_overhead_mib")
    )
    assert saved is not None
    cost = _cost_per_guest_mib(table, label)
    return Saving(
        label,
        largest[0],
        saved,
        zero,
        share_of_guest_ram=saved / (saved + ram) if ram else None,
        share_of_total=saved / (saved + total) if total else None,
        overhead_mib=overhead,
        more_guests=max(0, int((saved - (overhead or 0)) / cost)) if cost and cost > 0 else None,
    )
