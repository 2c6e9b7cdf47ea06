"""What a merged arm's own rows say of its shared pages. It needs no other arm, and is not the whole saving."""

import statistics
from dataclasses import dataclass

from lab.analysis.findings import Analysis
from lab.analysis.measures import Measure
from lab.analysis.saving import saving_of
from lab.analysis.table import Table


@dataclass(frozen=True)
class Sharing:
    """Means over the repeats, at the largest count measured."""

    label: str
    vms: int
    # Rss - Pss, as the column of this name.
    saved_mib: float
    zero_mib: float | None
    # Its share of the guests' resident RAM, and of everything that their QEMU processes hold.
    share_of_guest_ram: float | None
    share_of_total: float | None
    overhead_mib: float | None
    # An extrapolation: how many more merged guests the net saving would hold.
    more_guests: int | None


def _cost_per_guest_mib(table: Table, label: str) -> float | None:
    """What one more merged guest adds, with QEMU's own memory and KSM's bookkeeping."""
    costs = {vms: mib for vms in table.counts(label) if (mib := table.mean(Measure.FLEET, label, [vms])) is not None}
    return statistics.linear_regression(list(costs), list(costs.values())).slope if len(costs) > 1 else None


def sharing(analysis: Analysis) -> Sharing | None:
    if analysis.headline is None or analysis.merged is None:
        return None
    table, label = analysis.headline.table, analysis.merged
    largest = [vms for vms in table.counts(label) if table.values("saved_mib", label, [vms])][-1:]
    if not largest:
        return None
    shared, zero, ram, total, overhead = (
        table.mean(field, label, largest)
        for field in ("saved_mib", "zero_mib", "guest_ram_mib", "pss_mib", "ksm_overhead_mib")
    )
    assert shared is not None
    cost, saving = _cost_per_guest_mib(table, label), saving_of(analysis, table)
    net = saving.mib if saving else shared - (overhead or 0)
    return Sharing(
        label,
        largest[0],
        shared,
        zero,
        share_of_guest_ram=shared / (shared + ram) if ram else None,
        share_of_total=shared / (shared + total) if total else None,
        overhead_mib=overhead,
        more_guests=max(0, int(net / cost)) if cost and cost > 0 else None,
    )
