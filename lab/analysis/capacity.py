"""How much of their RAM the guests use, how many of them a host would hold, and what it should keep free."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lab.analysis.density import Climb, survivors
from lab.analysis.saving import Saving
from lab.analysis.table import Table
from lab.policy import LEAST_RESERVE, holds_little, host_reserve_mib
from lab.results.run import RunInfo


@dataclass(frozen=True)
class Touched:
    """Of one unmerged web guest."""

    # What holds data, and what the host has given it: with huge pages, that includes zeros which it never touched.
    mib: float
    resident_mib: float
    of_mib: int

    @property
    def is_little(self) -> bool:
        return holds_little(self.mib, self.of_mib)


def touched_in(table: Table, label: str, info: RunInfo) -> Touched | None:
    counts = table.counts(label)[-1:]
    guest_mib = info.guest_mib(table.setting)
    if not counts or not guest_mib:
        return None
    data, resident = (table.mean(field, label, counts) for field in ("touched_mib", "resident_mib"))
    if resident is not None:
        return None if data is None else Touched(data, resident, guest_mib)
    # Before format 3, touched_mib was all that is resident. Before format 2 there was only the sum with the balancer.
    resident, ram = data, table.mean("guest_ram_mib", label, counts)
    if resident is None and ram is not None:
        resident = ram / (counts[0] + 1)
    if resident is None:
        return None
    return Touched(min([resident, *_without_zeros(table, counts[0])]), resident, guest_mib)


def _without_zeros(table: Table, vms: int) -> Iterator[float]:
    """Merging frees the zeros in huge pages, or counts them."""
    for row in (row for label in table.cells for row in table.rows(label, [vms])):
        if row.huge_pages and row.touched_mib is not None and row.zero_mib is not None:
            yield row.touched_mib - row.zero_mib / vms


class RamLine(NamedTuple):
    """The RAM that a fleet uses. The fixed part is the balancer, and the one copy of each merged page."""

    fixed_mib: float
    guest_mib: float

    def fit(self, host_mib: int, extra_mib: float = 0) -> int:
        return max(0, int((host_mib - self.fixed_mib) / (self.guest_mib + extra_mib)))


@dataclass(frozen=True)
class Fits:
    off: int
    ksm: int
    # Guests that fill their RAM with data of their own, which leaves KSM nothing.
    full: int | None
    host_mib: int
    host_reserve_mib: int
    # In a RAM limit of `host_mib`, and true of that alone.
    measured: bool = False


@dataclass(frozen=True)
class Reserve:
    mib: float
    # For this many guests: as many as fit, or else as many as were measured.
    vms: int
    # None if it is what a burst of writes took.
    share_of_saving: float | None


class Room(NamedTuple):
    """How many VMs a host holds, as a run measured or extrapolated it."""

    # The count at which a loss of speed would matter most.
    largest: int
    fits: Fits | None = None
    reserve: Reserve | None = None
    # Which of the counts in `fits`, "off" and "ksm", are only lower bounds.
    at_least: Sequence[str] = ()
    # Whether something that was planned, and might have lowered the counts, has no result.
    has_gaps: bool = False


def _lines(table: Table, saving: Saving) -> tuple[RamLine, RamLine] | None:
    """Unmerged and merged. One count gives no slope: a guest's mean share then stands in, which understates KSM."""
    if saving.next_guest:
        off, merged = saving.next_guest.before, saving.next_guest.after
    else:
        off, merged = (
            table.mean("per_guest_mib", state, [saving.vms]) or 0 for state in (saving.baseline, saving.label)
        )
        if merged:
            merged += (table.mean("ksm_overhead_mib", saving.label, [saving.vms]) or 0) / saving.vms
    if min(off, merged) <= 0 or not saving.with_qemu:
        return None
    return (
        RamLine(max(0, saving.used.before - off * saving.vms), off),
        RamLine(max(0, saving.used.after - merged * saving.vms), merged),
    )


def _reserve(saving: Saving) -> Reserve:
    """Zeros and the unused parts of huge pages are RAM that the guests have yet to use, so it will be wanted back."""
    if saving.mib <= 0:
        return Reserve(0, saving.vms, 1)
    parts = saving.parts
    unused = (parts.zeros_mib or 0) + max(0, parts.released_mib) if parts else 0
    share = min(1, max(LEAST_RESERVE, unused / saving.mib))
    return Reserve(share * saving.mib, saving.vms, share)


def extrapolated(table: Table, saving: Saving | None, info: RunInfo) -> Room:
    largest = max([*table.all_counts, *info.plan.get("vms", ())])
    host_mib = info.host.get("memory_mib")
    if saving is None:
        return Room(largest)
    lines = _lines(table, saving)
    reserve = _reserve(saving)
    if lines is None or not host_mib:
        return Room(largest, None, reserve)
    off, merged = lines
    each_mib = (reserve.share_of_saving or 0) * max(0, off.guest_mib - merged.guest_mib)
    own_mib = host_reserve_mib(host_mib)
    room_mib = host_mib - own_mib
    touched = touched_in(table, saving.baseline, info)
    full = off.fit(room_mib, max(0, touched.of_mib - touched.resident_mib)) if touched else None
    fits = Fits(off.fit(room_mib), merged.fit(room_mib, each_mib), full, host_mib, own_mib)
    return Room(largest, fits, Reserve(fits.ksm * each_mib, fits.ksm, reserve.share_of_saving))


def measured(off: Climb, ksm: Climb, saving: Saving | None) -> Room:
    count = survivors(ksm, [off])
    reserve = _reserve(saving) if saving else None
    if ksm.burst_mib:
        reserve = Reserve(ksm.burst_mib * count, count, None)
    # A burst that stopped some of the VMs has found the bound itself.
    was_cut = ksm.burst and count < ksm.fits
    open_ended = {"off": off.at_least, "ksm": ksm.lacks_burst or (ksm.at_least and not was_cut)}
    fits = Fits(off.fits, count, None, ksm.limit_mib, 0, measured=True)
    return Room(min(off.fits, ksm.fits), fits, reserve, [name for name in open_ended if open_ended[name]])
