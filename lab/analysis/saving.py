"""What KSM saved: the difference in RAM used between an unmerged state and a merged one, with its parts."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from lab.analysis.intervals import Confidence, Interval, Kind, Pair
from lab.analysis.table import Measure, Table, slope_pairs
from lab.plan.values import Swap
from lab.results.row import Row


@dataclass(frozen=True)
class Parts:
    """They add up to the saving. One that is None is not known: zeros then count as duplicates."""

    duplicates_mib: float
    zeros_mib: float | None
    # Guest RAM that is no longer resident at all. Splitting a huge page frees its unused part, which no count of
    # merged pages shows. Without huge pages this is the chance difference between the states' guests.
    released_mib: float
    qemu_mib: float
    # KSM's bookkeeping is a cost, so this is negative.
    bookkeeping_mib: float | None


@dataclass(frozen=True)
class Saving:
    label: str
    baseline: str
    vms: int
    used: Interval
    # False where imported rows give the guests' RAM alone.
    with_qemu: bool
    next_guest: Interval | None
    # What a further VM takes is the sum of these two.
    next_guest_ram: Interval | None
    next_guest_qemu: Interval | None
    parts: Parts | None

    @property
    def mib(self) -> float:
        return -self.used.estimate

    @property
    def share(self) -> float:
        return self.mib / self.used.before if self.used.before else 0


def used(table: Table, label: str, baseline: str, vms: int, confidence: Confidence) -> Interval | None:
    """The RAM in use, from the baseline to the state."""
    pairs = table.pairs(Measure.FLEET, label, baseline, vms)
    if not pairs:
        # Imported rows may give only the guests' RAM.
        for repeat, (base, row) in table.beside(label, baseline, vms).items():
            if base.guest_ram_mib is not None and row.guest_ram_mib is not None:
                pairs[repeat] = Pair(base.guest_ram_mib, row.guest_ram_mib)
    return confidence.change(Kind.DIFFERENCE, pairs)


def _mean(rows: Sequence[Row], field: str) -> float | None:
    values = [getattr(row, field) for row in rows]
    return None if None in values else statistics.fmean(values)


def _parts(row_pairs: list[tuple[Row, Row]]) -> Parts | None:
    """Splits the saving into its parts. Each pair is the unmerged row and the merged row of one repeat."""
    if not row_pairs:
        return None
    unmerged, merged = zip(*row_pairs, strict=True)

    def fall(field: str) -> float | None:
        before = _mean(unmerged, field)
        after = _mean(merged, field)
        return None if before is None or after is None else before - after

    shared = _mean(merged, "saved_mib")
    zeros = _mean(merged, "zero_mib")
    overhead = _mean(merged, "ksm_overhead_mib")
    ram = fall("guest_ram_mib")
    whole = fall("pss_mib")
    if shared is None or ram is None or whole is None:
        return None
    return Parts(shared - (zeros or 0), zeros, ram - shared, whole - ram, None if overhead is None else -overhead)


def saving_in(table: Table, label: str, baseline: str, confidence: Confidence) -> Saving | None:
    """Returns the saving at the largest count for which both states have memory figures.

    With swap there is none to give, since the VMs then hold more than the RAM that is measured.
    """
    if table.setting["swap"] not in (None, Swap.OFF):
        return None
    for vms in reversed(table.counts(label)):
        if change := used(table, label, baseline, vms, confidence):
            break
    else:
        return None
    whole = table.pairs(Measure.FLEET, label, baseline, vms)
    parts = _parts([rows for repeat, rows in table.beside(label, baseline, vms).items() if repeat in whole])

    def slope(measure: Measure) -> Interval | None:
        return confidence.change(Kind.DIFFERENCE, slope_pairs(table, table, (baseline, label), measure)[0])

    return Saving(
        label, baseline, vms, change, bool(whole), slope(Measure.FLEET), slope(Measure.RAM), slope(Measure.QEMU), parts
    )
