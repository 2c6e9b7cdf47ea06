"""The processes that matter to KSM: every VM, mergeable or not, and whatever else has mergeable memory."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from lab.host import frames, memory, procfs, qemu, sysfs
from lab.host.memory import PAGE_KIB, Mapping
from lab.host.procfs import Identity
from lab.host.sysfs import PROC
from lab.inspect import obstacles


@dataclass(frozen=True)
class Process:
    identity: Identity
    name: str
    guest: qemu.CommandLine | None
    # A guest's RAM, and all that is marked mergeable.
    mappings: Sequence[Mapping]
    pinned: bool
    # Merged into the kernel's zero page, and so no longer resident.
    zero_kib: int
    saved_kib: float
    # What a VM's QEMU takes beside the guest's RAM.
    own_kib: int = 0

    @property
    def pid(self) -> int:
        return self.identity.pid

    @property
    def within_reach(self) -> list[Mapping]:
        """The mappings in which KSM has pages to look at."""
        return [one for one in self.mappings if one.mergeable and one.anonymous_kib and not self.pinned]

    @property
    def forkable(self) -> bool:
        return not all(one.guest_ram for one in self.within_reach)


def _only_ksm_shares(mapping: Mapping) -> bool:
    return memory.GUEST_RAM in mapping.flags and mapping.anonymous_kib == mapping.resident_kib


def _merged_kib(pid: int, mappings: Sequence[Mapping], anything_merged: bool) -> float:
    """Rss - Pss counts every kind of sharing. Where fork or a file may add to it, the frames tell, or else a bound."""
    shared = [one for one in mappings if one.mergeable and one.ksm_kib != 0 and one.resident_kib > one.pss_kib]
    mixed = [one for one in shared if not _only_ksm_shares(one)]
    plain_kib = sum(one.resident_kib - one.pss_kib for one in shared if _only_ksm_shares(one))
    if mixed and frames.numbers_visible():
        return plain_kib + frames.pages_saved(pid, [one.span for one in mixed]) * PAGE_KIB
    return plain_kib + sum(
        min(one.resident_kib - one.pss_kib, one.ksm_kib or one.anonymous_kib * anything_merged) for one in mixed
    )


def _read(pid: int, anything_merged: bool) -> Process | None:
    identity, is_qemu = Identity.of(pid), procfs.runs_qemu(pid)
    if not is_qemu and not memory.is_mergeable(pid):
        return None
    everything = memory.mappings_of(pid)
    # A name proves nothing: a wrapper, or a QEMU that libvirt only asks what it can do, has no guest RAM.
    guest = qemu.parse(procfs.command_of(pid)) if is_qemu and any(one.guest_ram for one in everything) else None
    devices = {os.path.realpath(file) for file in guest.shmem_files} if guest else set()
    everything = [one for one in everything if one.path.removesuffix(" (deleted)") not in devices]
    mappings = [one for one in everything if one.mergeable or (guest and one.guest_ram)]
    stat = sysfs.table_of(PROC / f"{pid}/ksm_stat")
    zero_kib = max(0, stat.get("ksm_zero_pages", 0)) * PAGE_KIB
    saved_kib = _merged_kib(pid, mappings, anything_merged) + zero_kib
    name = (guest and guest.name) or procfs.name_of(pid)
    pinned = bool(guest and guest.encrypted) or obstacles.is_pinned(everything, sysfs.table_of(PROC / f"{pid}/status"))
    own_kib = sum(one.pss_kib for one in everything) - sum(one.pss_kib for one in mappings) if guest else 0
    process = Process(identity, name, guest, mappings, pinned, zero_kib, saved_kib, own_kib)
    return process if mappings and identity.alive() else None


def _unforkable(process: Process | None) -> list[range]:
    return [one.span for one in process.mappings if one.guest_ram] if process else []


def find(anything_merged: bool) -> list[Process]:
    """Without root, only the caller's own can be seen."""
    found: dict[int | None, Process] = {}
    for pid in procfs.pids():
        with suppress(PermissionError, FileNotFoundError, ProcessLookupError):
            if not procfs.is_kernel_thread(pid) and (process := _read(pid, anything_merged)):
                found[pid] = process
    # A child that shows RAM which fork does not copy lives in its parent's memory, as QEMU's async teardown does.
    return [
        one
        for one in found.values()
        if not (one.guest and _unforkable(one) == _unforkable(found.get(procfs.parent_of(one.pid))))
    ]
