"""The processes that matter to KSM: every VM, mergeable or not, and whatever else has mergeable memory."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from lab.host import frames, memory, procfs, qemu, sysfs
from lab.host.memory import PAGE_KIB, Mapping
from lab.host.procfs import Identity
from lab.host.sysfs import PROC
from lab.inspect import obstacles

# A small monitor does not flag its guest's RAM, but nothing else that it can write to is this large.
_LEAST_RAM_BYTES = 32 << 20


@dataclass(frozen=True)
class Process:
    identity: Identity
    name: str
    guest: qemu.CommandLine | None
    # These are a guest's RAM, and all that is marked mergeable.
    mappings: Sequence[Mapping]
    pinned: bool
    # This much is merged into the kernel's zero page, and so is no longer resident.
    zero_kib: int
    saved_kib: float
    # A VM's QEMU takes this much beside the guest's RAM.
    qemu_kib: int = 0

    @property
    def pid(self) -> int:
        return self.identity.pid

    @property
    def within_reach(self) -> list[Mapping]:
        """The mappings in which KSM has pages to look at."""
        return [mapping for mapping in self.mappings if mapping.mergeable and mapping.anonymous_kib and not self.pinned]

    @property
    def resident_kib(self) -> int:
        return sum(mapping.resident_kib for mapping in self.mappings)

    @property
    def swapped_kib(self) -> int:
        return sum(mapping.swap_kib for mapping in self.mappings)

    @property
    def touched_kib(self) -> int:
        """What it has used so far, as if none of that were merged or swapped."""
        return self.resident_kib + self.zero_kib + self.swapped_kib

    @property
    def untouched_kib(self) -> int:
        """How far a VM may yet grow. Its mappings show every DIMM, even one that was added after it started."""
        if self.guest is None:
            return 0
        given_kib = sum(map(len, _guest_ram(self))) // 1024 - self.guest.unplugged_kib
        # A virtio-mem device may since have given more than the command line says.
        return max(0, given_kib - self.touched_kib)

    @property
    def readable_kib(self) -> int:
        return sum(mapping.anonymous_kib for mapping in self.within_reach)

    @property
    def unmergeable_kib(self) -> int:
        return sum(mapping.resident_kib for mapping in self.mappings if self.pinned or not mapping.mergeable)

    @property
    def forkable(self) -> bool:
        """Whether a child may share the pages within KSM's reach. Fork does not copy a guest's RAM."""
        return not all(mapping.guest_ram for mapping in self.within_reach)


def _merged_kib(pid: int, mappings: Sequence[Mapping], anything_merged: bool) -> float:
    """What KSM saves in the mappings now. Rss - Pss tells that, unless fork or a file shares their pages too."""
    merged_kib = 0.0
    for mapping in mappings:
        shared_kib = mapping.resident_kib - mapping.pss_kib
        if not mapping.mergeable or mapping.ksm_kib == 0 or shared_kib <= 0:
            continue
        if memory.GUEST_RAM in mapping.flags and mapping.anonymous_kib == mapping.resident_kib:
            merged_kib += shared_kib
        elif frames.numbers_visible():
            merged_kib += frames.pages_saved(pid, [mapping.span]) * PAGE_KIB
        elif mapping.ksm_kib or anything_merged:
            # Without the frames' numbers, there is only an upper bound.
            merged_kib += min(shared_kib, mapping.ksm_kib or mapping.anonymous_kib)
    return merged_kib


def _flag_if_ram(mapping: Mapping) -> Mapping:
    """Flag a small monitor's guest RAM as QEMU would have."""
    if "wr" in mapping.flags and len(mapping.span) >= _LEAST_RAM_BYTES:
        return replace(mapping, flags=mapping.flags | {memory.GUEST_RAM})
    return mapping


def _read(pid: int, anything_merged: bool, proc: Path) -> Process | None:
    identity = Identity.of(pid, proc)
    command = procfs.command_of(pid, proc)
    guest = qemu.parse_small_monitor(command)
    is_qemu = procfs.runs_qemu(pid, proc)
    if not (guest or is_qemu or memory.is_mergeable(pid, proc)):
        return None
    everything = memory.mappings_of(pid, proc)
    if guest:
        everything = list(map(_flag_if_ram, everything))
    # A name proves nothing: a wrapper, or a QEMU that libvirt only asks what it can do, has no guest RAM.
    if not any(mapping.guest_ram for mapping in everything):
        guest = None
    elif is_qemu:
        guest = qemu.parse(command)
    name = procfs.name_of(pid, proc)
    if guest:
        name = guest.name or name
        devices = set(map(os.path.realpath, guest.shmem_files))
        everything = [mapping for mapping in everything if mapping.path.removesuffix(" (deleted)") not in devices]
    mappings = []
    qemu_kib = 0
    for mapping in everything:
        if mapping.mergeable or (guest and mapping.guest_ram):
            mappings.append(mapping)
        elif guest:
            qemu_kib += mapping.pss_kib
    zero_kib = max(0, sysfs.table_of(proc / f"{pid}/ksm_stat").get("ksm_zero_pages", 0)) * PAGE_KIB
    saved_kib = _merged_kib(pid, mappings, anything_merged) + zero_kib
    is_encrypted = guest is not None and guest.encrypted
    pinned = is_encrypted or obstacles.is_pinned(everything, sysfs.table_of(proc / f"{pid}/status"))
    if not mappings or not identity.alive(proc):
        return None
    return Process(identity, name, guest, mappings, pinned, zero_kib, saved_kib, qemu_kib)


def _guest_ram(process: Process) -> list[range]:
    return [mapping.span for mapping in process.mappings if mapping.guest_ram]


def _is_helper(process: Process, parent: Process | None) -> bool:
    """A child that shows RAM which fork does not copy lives in its parent's memory, as QEMU's async teardown does."""
    return process.guest is not None and parent is not None and _guest_ram(process) == _guest_ram(parent)


def find(anything_merged: bool, proc: Path = PROC) -> list[Process]:
    """List the processes that matter to KSM. Without root, only the caller's own can be seen."""
    by_pid: dict[int | None, Process] = {}
    # This process is mergeable itself if it was started under MemoryKSM=.
    for pid in sorted(set(procfs.pids(proc)) - {os.getpid()}):
        with suppress(PermissionError, FileNotFoundError, ProcessLookupError):
            if not procfs.is_kernel_thread(pid, proc) and (process := _read(pid, anything_merged, proc)):
                by_pid[pid] = process
    return [
        process
        for process in by_pid.values()
        if not _is_helper(process, by_pid.get(procfs.parent_of(process.pid, proc)))
    ]
