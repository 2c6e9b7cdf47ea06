"""Other processes, as /proc shows them. Without psutil, since `inspect` must run on a bare Python."""

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from lab.host import sysfs
from lab.host.sysfs import PROC

_KERNEL_THREAD = 0x00200000


def pids() -> list[int]:
    return [int(entry.name) for entry in os.scandir(PROC) if entry.name.isdigit()]


def _stat(pid: int) -> list[str] | None:
    """The fields of /proc/PID/stat from the state on; the name before it may hold anything."""
    text = sysfs.optional(PROC / f"{pid}/stat")
    return text.rpartition(")")[2].split() if text else None


def name_of(pid: int) -> str:
    return sysfs.optional(PROC / f"{pid}/comm") or "?"


def command_of(pid: int) -> list[str]:
    return (sysfs.optional(PROC / f"{pid}/cmdline") or "").split("\0")


def vm_name(pid: int) -> str | None:
    """The guest's name, if the process is a QEMU that was given one."""
    words = command_of(pid)
    if "-name" not in words[:-1] or not re.search("qemu|kvm", words[0]):
        return None
    return words[words.index("-name") + 1].split(",")[0].removeprefix("guest=")


def describe(pid: int) -> str:
    guest = vm_name(pid)
    return f"{f'VM {guest}' if guest else name_of(pid)} (pid {pid})"


def unit_of(pid: int) -> str | None:
    """The innermost systemd service or scope that holds the process."""
    units = re.findall(
        r"/([^/\n]+\.(?:service|scope))(?=/|$)", sysfs.optional(PROC / f"{pid}/cgroup") or "", re.MULTILINE
    )
    return units[-1] if units else None


@dataclass(frozen=True)
class Identity:
    """A PID with its start time, so that a reused PID is not mistaken for the process.

    The time is in ticks since boot, which outlasts a change of the clock in a journal.
    """

    pid: int
    started: int

    @classmethod
    def of(cls, pid: int) -> Self:
        fields = _stat(pid)
        return cls(pid, int(fields[19]) if fields else -1)

    def alive(self) -> bool:
        fields = _stat(self.pid)
        return fields is not None and int(fields[19]) == self.started and fields[0] not in "ZX"


def is_kernel_thread(pid: int) -> bool:
    fields = _stat(pid)
    return fields is not None and bool(int(fields[6]) & _KERNEL_THREAD)


def find_ksmd() -> int | None:
    """None inside a container, which cannot see kernel threads."""
    return next((pid for pid in pids() if name_of(pid) == "ksmd" and is_kernel_thread(pid)), None)


def pid_namespace(pid: int) -> int | None:
    try:
        return (PROC / f"{pid}/ns/pid").stat().st_ino
    except OSError:
        return None


def status_field(task: Path, field: str) -> str | None:
    match = re.search(rf"^{field}:\s*(.*)$", sysfs.optional(task / "status") or "", re.MULTILINE)
    return match[1] if match else None


def cpu_seconds(pid: int) -> float | None:
    """CPU time of all the process's threads, to the nanosecond, where /proc counts in ticks of 10 ms."""
    try:
        return time.clock_gettime((~pid << 3) | 2)  # the id that clock_getcpuclockid(3) would return
    except OSError:
        return None
