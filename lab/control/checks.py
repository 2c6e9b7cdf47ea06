"""The reasons to refuse that the lessons and remote hosts share with a sweep. Each raises its cause and fix."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from lab import paths
from lab.errors import LabError
from lab.host import memory, procfs
from lab.host.ksm import require_ksm
from lab.host.record import Host
from lab.words import some_of


def linux() -> None:
    if sys.platform != "linux":
        raise LabError(
            "this needs Linux", "report, export, import, `footprint show` and `lesson NAME --replay` work anywhere"
        )


def root() -> None:
    linux()
    if os.geteuid() != 0:
        raise LabError("this needs root", "run the same command as root, as with sudo")


def is_x86_64(host: Host) -> None:
    if host.architecture != "x86_64":
        raise LabError(f"the VMs are x86-64 and this host is {host.architecture}", "use an x86-64 host")


def has_ksm(host: Host) -> None:
    require_ksm(host.ksm_files)
    if not host.ksm_writable:
        raise LabError(
            "KSM's settings cannot be written", "run as root on the host itself; a container's /sys is read-only"
        )


def ksmd_of(host: Host) -> int:
    if host.ksmd is None:
        raise LabError(
            "ksmd cannot be seen from here, so neither can the other processes whose memory KSM would touch",
            "run on the host itself, not in a container",
        )
    return host.ksmd


def is_untuned(host: Host) -> None:
    if host.ksmtuned_runs:
        raise LabError(
            "ksmtuned is running and rewrites KSM's settings every minute",
            f"{host.sudo}systemctl stop ksmtuned, and start it again afterwards",
        )


def no_foreign_memory(foreign: Sequence[int]) -> None:
    if not foreign:
        return
    names = some_of(map(procfs.describe, foreign), 8)
    problem = f"KSM is host-wide, and would merge and unmerge memory that is not the lab's: {names}"
    wholly_mergeable = [pid for pid in foreign if memory.is_mergeable_as_a_whole(pid)]
    if not wholly_mergeable:
        raise LabError(problem, "stop them or use another host; `ksmlab inspect` reads a live host without changing it")
    units = ", ".join(sorted({unit for pid in wholly_mergeable if (unit := procfs.unit_of(pid))})[:8])
    where = f" (they are in {units})" if units else ""
    raise LabError(
        f"{problem}. All the memory of {procfs.describe(wholly_mergeable[0])} is mergeable, as under systemd's"
        " MemoryKSM=yes",
        f"set MemoryKSM=no for the service that started them{where}, and"
        " restart it or log in again; `grep -r MemoryKSM /etc/systemd /usr/lib/systemd` finds the setting",
    )


def for_custody(host: Host) -> int:
    """Refuse unless the lab can have KSM to itself. Return ksmd's PID."""
    has_ksm(host)
    is_untuned(host)
    no_foreign_memory(memory.mergeable(procfs.pids()))
    return ksmd_of(host)


def enough_ram(needed_mib: int, host: Host | None = None, fix: str = "free some memory") -> None:
    """Refuse if too little RAM is available: by the host's record, or without one, at this moment."""
    available_mib = host.available_mib if host else memory.available_mib()
    if available_mib < needed_mib:
        raise LabError(
            f"too little RAM: unmerged, this needs {needed_mib} MiB, and {available_mib} MiB are available",
            fix,
        )


def enough_disk(folder: Path, needed_mib: int, fix: str = "free some space, or choose another --out") -> None:
    free_mib = shutil.disk_usage(paths.nearest_existing(folder)).free >> 20
    if free_mib < needed_mib:
        raise LabError(f"too little disk: {folder} needs {needed_mib} MiB, and {free_mib} MiB are free", fix)
