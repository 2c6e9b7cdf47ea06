"""How much of their RAM the guests use, how many VMs a host would hold, and what it should keep free."""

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
    """How much of its RAM one unmerged web VM uses."""

    # This much holds data.
    mib: float
    # The host has given it this much. With huge pages, that includes zeros which the guest never touched.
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
    data = table.mean("touched_mib", label, counts)
    resident = table.mean("resident_mib", label, counts)
    if resident is not None:
        return None if data is None else Touched(data, resident, guest_mib)
    # Before format 3, touched_mib was all that is resident. Before format 2 there was only the sum with the balancer.
    resident = data
    ram = table.mean("guest_ram_mib", label, counts)
    if resident is None and ram is not None:
        resident = ram / (counts[0] + 1)
    if resident is None:
        return None
    return Touched(min([resident, *_without_zeros(table, counts[0])]), resident, guest_mib)


def _without_zeros(table: Table, vms: int) -> Iterator[float]:
    """Estimates a VM's data in an old run from its merged rows, in which the zeros are either freed or counted."""
    for label in table.by_label:
        for row in table.rows(label, [vms]):
            if row.huge_pages and row.touched_mib is not None and row.zero_mib is not None:
                yield row.touched_mib - row.zero_mib / vms


class RamLine(NamedTuple):
    """The RAM that a fleet uses. The fixed part is the balancer, and the one copy of each merged page."""

    fixed_mib: float
    guest_mib: float

    def fit(self, host_mib: int, extra_mib: float = 0) -> int:
        """How many VMs fit in `host_mib`, if each needs `extra_mib` more than was measured."""
        return max(0, int((host_mib - self.fixed_mib) / (self.guest_mib + extra_mib)))


@dataclass(frozen=True)
class Fits:
    off: int
    ksm: int
    # This many fit if the guests fill their RAM with data of their own, which leaves KSM nothing.
    full: int | None
    host_mib: int
    host_reserve_mib: int
    # Whether the counts were measured in a RAM limit of `host_mib`. They then hold for that limit alone.
    measured: bool = False


@dataclass(frozen=True)
class Reserve:
    mib: float
    # The reserve is for this many VMs: as many as fit, or else as many as were measured.
    vms: int
    # This is None if the reserve is what a burst of writes took.
    share_of_saving: float | None


class Room(NamedTuple):
    """How many VMs a host holds, as a run measured or extrapolated it."""

    # This is the count at which a loss of speed would matter most.
    largest: int
    fits: Fits | None = None
    reserve: Reserve | None = None
    # Which of the counts in `fits`, "off" and "ksm", are only lower bounds.
    at_least: Sequence[str] = ()
    # Whether something that was planned, and might have lowered the counts, has no result.
    has_gaps: bool = False


def _lines(table: Table, saving: Saving) -> tuple[RamLine, RamLine] | None:
    """Returns the fleet's RAM as a line over the VM count, unmerged and merged.

    One count gives no slope. A VM's mean share then stands in for it, which understates KSM's saving.
    """
    if saving.next_guest:
        off = saving.next_guest.before
        merged = saving.next_guest.after
    else:
        off = table.mean("per_guest_mib", saving.baseline, [saving.vms]) or 0
        merged = table.mean("per_guest_mib", saving.label, [saving.vms]) or 0
        if merged:
            merged += (table.mean("ksm_overhead_mib", saving.label, [saving.vms]) or 0) / saving.vms
    if min(off, merged) <= 0 or not saving.with_qemu:
        return None
    return (
        RamLine(max(0, saving.used.before - off * saving.vms), off),
        RamLine(max(0, saving.used.after - merged * saving.vms), merged),
    )


def _reserve(saving: Saving) -> Reserve:
    """How much of the saving to keep free. The guests will want back their zeros and unused parts of huge pages."""
    if saving.mib <= 0:
        return Reserve(0, saving.vms, 1)
    parts = saving.parts
    unused = 0.0
    if parts:
        unused = (parts.zeros_mib or 0) + max(0, parts.released_mib)
    share = min(1, max(LEAST_RESERVE, unused / saving.mib))
    return Reserve(share * saving.mib, saving.vms, share)


def extrapolated(table: Table, saving: Saving | None, info: RunInfo) -> Room:
    """Estimates how many VMs the run's host would hold, from what each further VM took in a sweep."""
    largest = max([*table.all_counts, *info.plan.get("vms", ())])
    host_mib = info.host.get("memory_mib")
    if saving is None:
        return Room(largest)
    lines = _lines(table, saving)
    reserve = _reserve(saving)
    if lines is None or not host_mib:
        return Room(largest, None, reserve)
    off, merged = lines
    vm_reserve_mib = (reserve.share_of_saving or 0) * max(0, off.guest_mib - merged.guest_mib)
    kept_for_host_mib = host_reserve_mib(host_mib)
    room_mib = host_mib - kept_for_host_mib
    touched = touched_in(table, saving.baseline, info)
    full = None
    if touched:
        full = off.fit(room_mib, max(0, touched.of_mib - touched.resident_mib))
    fits = Fits(off.fit(room_mib), merged.fit(room_mib, vm_reserve_mib), full, host_mib, kept_for_host_mib)
    return Room(largest, fits, Reserve(fits.ksm * vm_reserve_mib, fits.ksm, reserve.share_of_saving))


def measured(off: Climb, ksm: Climb, saving: Saving | None) -> Room:
    """How many VMs fitted in a density run's RAM limit, without KSM and with it."""
    count, more_might_fit = survivors(ksm, [off])
    reserve = _reserve(saving) if saving else None
    if ksm.burst_mib:
        reserve = Reserve(ksm.burst_mib * count, count, None)
    open_ended = {"off": off.at_least, "ksm": more_might_fit}
    fits = Fits(off.fits, count, None, ksm.limit_mib, 0, measured=True)
    return Room(min(off.fits, ksm.fits), fits, reserve, [name for name in open_ended if open_ended[name]])
