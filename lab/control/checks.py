"""The reasons to refuse before changing anything. Each check raises an error with its cause and fix."""

import os
import platform
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from lab import paths
from lab.errors import LabError
from lab.host import cgroup, ksmtuned, memory, procfs, swap, sysfs
from lab.host.ksm import Ksm
from lab.words import some_of


def linux() -> None:
    if sys.platform != "linux":
        raise LabError("this needs Linux", "report, export, import and `lesson NAME --replay` work anywhere")


def x86_64() -> None:
    if platform.machine() != "x86_64":
        raise LabError(f"the guests are x86-64 and this host is {platform.machine()}", "use an x86-64 host")


def root() -> None:
    linux()
    if os.geteuid() != 0:
        raise LabError("this needs root", "run the same command with sudo")


def ksm_writable(ksm: Ksm) -> None:
    ksm.require()
    if not os.access(ksm.folder / "run", os.W_OK):
        raise LabError(
            "KSM's settings cannot be written", "run as root on the host itself; a container's /sys is read-only"
        )


def ksmd_visible() -> int:
    ksmd = procfs.find_ksmd()
    if ksmd is None:
        raise LabError(
            "ksmd cannot be seen from here, so neither can the other processes whose memory KSM would touch",
            "run on the host itself, not in a container",
        )
    return ksmd


def no_ksmtuned() -> None:
    if ksmtuned.pids():
        raise LabError("ksmtuned is running and rewrites KSM's settings every minute", "sudo systemctl stop ksmtuned")


def no_foreign_memory(foreign: Sequence[int]) -> None:
    if not foreign:
        return
    names = some_of(map(procfs.describe, foreign), 8)
    problem = f"KSM is host-wide, and would merge and unmerge memory that is not the lab's: {names}"
    whole = [pid for pid in foreign if memory.is_mergeable_as_a_whole(pid)]
    if not whole:
        raise LabError(problem, "stop them or use another host; `ksmlab inspect` reads a live host without changing it")
    units = ", ".join(sorted({unit for pid in whole if (unit := procfs.unit_of(pid))})[:8])
    raise LabError(
        f"{problem}. All the memory of {procfs.describe(whole[0])} is mergeable, as under systemd's MemoryKSM=yes",
        f"set MemoryKSM=no for the service that started {f'them (they are in {units})' if units else 'them'}, and"
        " restart it or log in again; `grep -r MemoryKSM /etc/systemd /usr/lib/systemd` finds the setting",
    )


def enough_ram(needed_mib: int, *, under_a_limit: bool = False) -> None:
    available_mib = memory.meminfo_mib("MemAvailable")
    if available_mib < needed_mib and under_a_limit:
        raise LabError(
            f"too little RAM: the limit, the balancer and the host need {needed_mib} MiB, and {available_mib} MiB are"
            " available",
            "lower --ram-limit, or free some memory",
        )
    if available_mib < needed_mib:
        raise LabError(
            f"too little RAM: unmerged, this needs {needed_mib} MiB, and {available_mib} MiB are available",
            "use fewer or smaller guests (--vms, --memory) or one set of them (--pairing toggle), or free some memory",
        )


def enough_disk(folder: Path, needed_mib: int, fix: str = "free some space, or choose another --out") -> None:
    free_mib = shutil.disk_usage(paths.nearest_existing(folder)).free >> 20
    if free_mib < needed_mib:
        raise LabError(f"too little disk: {folder} needs {needed_mib} MiB, and {free_mib} MiB are free", fix)


def room_for_results(folder: Path, measurements: int) -> None:
    # A point with the raw output of its slices takes about 100 KiB; the rest is for the report and the consoles.
    enough_disk(folder, 16 + measurements * 256 // 1024)


def huge_pages_possible() -> None:
    if not memory.has_huge_pages():
        raise LabError(
            "--huge-pages: this host has transparent huge pages turned off",
            "echo madvise | sudo tee /sys/kernel/mm/transparent_hugepage/enabled",
        )


def zero_pages_counted(ksm: Ksm) -> None:
    if not ksm.has("ksm_zero_pages"):
        raise LabError(
            "use_zero_pages: this kernel neither counts nor unmerges pages that are merged into the zero page",
            "take use_zero_pages out of the plan",
        )


def setting_exists(ksm: Ksm, name: str) -> None:
    if not ksm.has(name):
        raise LabError(f"{name}: this kernel's KSM has no such setting", f"take {name} out of the plan")


def limit_possible() -> None:
    if cause := cgroup.why_no_limit():
        raise LabError(
            f"this host cannot give a RAM limit: {cause}",
            "run the same command in a kernel of its own, from a checkout: sudo scripts/private-kernel.sh ./bench.py"
            " sweep ... That kernel has no network, so run `ksmlab image build --workload NAME` here first",
        )


def swap_possible(limit_mib: int) -> None:
    """The lab never makes or enables a swap device."""
    devices = swap.devices()
    free_mib, zram = swap.free_on_disk_mib(devices), [device for device in devices if device.is_zram]
    if free_mib < limit_mib:
        lack = f"has {free_mib} MiB of free swap" if devices else "has no swap"
        if zram:
            lack += f" ahead of {zram[0].name}, whose RAM would not count against the limit"
        priority = f" -p {max(device.priority for device in zram) + 1}" if zram else ""
        raise LabError(
            f"swap: this host {lack}, and the sweep needs {limit_mib} MiB",
            f"use --swap off; or add a swap file: sudo fallocate -l {3 * limit_mib}M /ksmlab.swap && sudo chmod 600"
            f" /ksmlab.swap && sudo mkswap /ksmlab.swap && sudo swapon{priority} /ksmlab.swap",
        )
    if sysfs.optional_int(sysfs.PROC / "sys/vm/swappiness") == 0:
        raise LabError("swap: with vm.swappiness at 0, a group never swaps", "sudo sysctl vm.swappiness=60")


def zswap_possible() -> None:
    if swap.zswap_switch() is None:
        raise LabError("swap: this kernel has no zswap", "use --swap host")
