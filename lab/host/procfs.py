"""Other processes and their threads, as /proc shows them."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lab.host import qemu, sysfs
from lab.host.sysfs import PROC

_KERNEL_THREAD = 0x00200000
# This finds the script in a command line such as `/bin/bash /usr/sbin/ksmtuned`, whose words end in NUL.
_SCRIPT = re.compile(r"(?:[^\0]*/)?(?:sh|bash|python[\d.]*)\0(?:[^\0]*/)?([^\0]*)")
# The states of a process that a signal or a debugger has stopped.
STOPPED = ("T", "t")


def boot_id(proc: Path = PROC) -> str:
    return (proc / "sys/kernel/random/boot_id").read_text().strip()


def pids(proc: Path = PROC) -> list[int]:
    return [int(entry.name) for entry in os.scandir(proc) if entry.name.isdigit()]


def _stat(pid: int | str, proc: Path = PROC) -> list[str] | None:
    """The fields of /proc/PID/stat from the state on; the name before it may hold anything."""
    text = sysfs.optional(f"{proc}/{pid}/stat")
    return text.rpartition(")")[2].split() if text else None


def name_of(pid: int, proc: Path = PROC) -> str:
    return sysfs.optional(proc / f"{pid}/comm") or "?"


def command_of(pid: int, proc: Path = PROC) -> list[str]:
    return sysfs.text_of(proc / f"{pid}/cmdline").split("\0")


def running_programs(proc: Path) -> set[str]:
    """The names of all processes, and of the scripts that a shell or a Python among them runs."""
    names = set()
    for pid in pids(proc):
        names.add(name_of(pid, proc))
        if script := _SCRIPT.match(sysfs.text_of(proc / f"{pid}/cmdline")):
            names.add(script[1])
    return names


def parent_of(pid: int, proc: Path = PROC) -> int | None:
    fields = _stat(pid, proc)
    return int(fields[1]) if fields else None


def runs_qemu(pid: int, proc: Path = PROC) -> bool:
    """Tell a QEMU by the name that it was called by, or by its program, which only its owner and root can see."""
    if qemu.is_program(command_of(pid, proc)[0]):
        return True
    try:
        return qemu.is_program(str((proc / f"{pid}/exe").readlink()).removesuffix(" (deleted)"))
    except OSError:
        return False


def describe(pid: int) -> str:
    if runs_qemu(pid) and (vm_name := qemu.parse(command_of(pid)).name):
        return f"VM {vm_name} (pid {pid})"
    return f"{name_of(pid)} (pid {pid})"


def unit_of(pid: int) -> str | None:
    """The innermost systemd service or scope that holds the process."""
    units = re.findall(r"/([^/\n]+\.(?:service|scope))(?=/|$)", sysfs.text_of(PROC / f"{pid}/cgroup"), re.MULTILINE)
    return units[-1] if units else None


@dataclass(frozen=True)
class Identity:
    """A PID with its start time, so that a reused PID is not mistaken for the process.

    The time is in ticks since boot, which outlasts a change of the clock in a journal.
    """

    pid: int
    started: int

    @classmethod
    def of(cls, pid: int, proc: Path = PROC) -> Identity:
        fields = _stat(pid, proc)
        return cls(pid, int(fields[19]) if fields else -1)

    def state(self, proc: Path = PROC) -> str | None:
        """The letter that ps shows; None once the process has ended."""
        fields = _stat(self.pid, proc)
        if fields and int(fields[19]) == self.started and fields[0] not in "ZX":
            return fields[0]
        return None

    def alive(self, proc: Path = PROC) -> bool:
        return self.state(proc) is not None


def is_kernel_thread(pid: int, proc: Path = PROC) -> bool:
    fields = _stat(pid, proc)
    return fields is not None and bool(int(fields[6]) & _KERNEL_THREAD)


def find_ksmd(proc: Path = PROC) -> int | None:
    """Return ksmd's PID, or None inside a container, which cannot see kernel threads."""
    return next((pid for pid in pids(proc) if name_of(pid, proc) == "ksmd" and is_kernel_thread(pid, proc)), None)


def pid_namespace(pid: int) -> int | None:
    try:
        return (PROC / f"{pid}/ns/pid").stat().st_ino
    except OSError:
        return None


def status_field(task: Path, field: str) -> str:
    """A line of the task's status file. It is empty once the task has ended."""
    return "".join(re.findall(rf"^{field}:\s*(.*)$", sysfs.text_of(task / "status"), re.MULTILINE))


def allowed_cpus(task: Path) -> frozenset[int]:
    """The CPUs that the task may use, including offline ones, which sched_getaffinity leaves out."""
    return sysfs.cpu_list(status_field(task, "Cpus_allowed_list"))


def cpu_seconds(pid: int) -> float | None:
    """CPU time of all the process's threads, to the nanosecond, where /proc counts in ticks of 10 ms."""
    try:
        return time.clock_gettime((~pid << 3) | 2)  # the id that clock_getcpuclockid(3) would return
    except OSError:
        return None


def main_thread_cpu_seconds(pid: int) -> float | None:
    fields = _stat(f"{pid}/task/{pid}")
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK") if fields else None


def _threads(pid: int) -> list[Path]:
    """A process that has ended has none."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return list((PROC / f"{pid}/task").iterdir())
    return []


def context_switches(pid: int) -> dict[int, int]:
    """Count the context switches of each of the process's threads."""
    return {
        int(thread.name): status["voluntary_ctxt_switches"] + status["nonvoluntary_ctxt_switches"]
        for thread in _threads(pid)
        if (status := sysfs.table_of(thread / "status"))
    }


def affinities(pid: int) -> set[frozenset[int]]:
    """The different sets of CPUs to which the process's threads are bound."""
    cpu_sets = set()
    for thread in _threads(pid):
        with suppress(ProcessLookupError):
            cpu_sets.add(frozenset(os.sched_getaffinity(int(thread.name))))
    return cpu_sets
