"""Start the sandbox, and reach into it from the host."""

import contextlib
import os
import socket
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from lab import interrupts, process
from lab.control import libc
from lab.errors import FleetError, LabError
from lab.host import procfs
from lab.host.sysfs import PROC

BRIDGE = "lab0"
OWN_ADDRESS = "10.77.0.1"
PREFIX_LENGTH = 16
# These paths are as the sandbox sees them.
LAB = "/run/lab"
IMAGE = f"{LAB}/image"
# Under AppArmor, libvirtd may run a script only from its folder of hooks.
LIMITED_QEMU = "/etc/libvirt/hooks/limited-qemu"
LIBVIRT_SOCKET = "/run/libvirt/libvirt-sock"


class SandboxFailed(FleetError):
    """The sandbox or its libvirtd did not come up. That says nothing about any VM or accelerator."""


def qemu_user() -> tuple[int, int]:
    """The distribution's account for QEMU. Debian has one only where the system daemon is installed."""
    import pwd

    for name in ("libvirt-qemu", "qemu", "nobody"):
        with contextlib.suppress(KeyError):
            user = pwd.getpwnam(name)
            return user.pw_uid, user.pw_gid
    raise LabError("this host has no unprivileged account for QEMU", "as root: useradd --system qemu")


@dataclass(frozen=True)
class Sandbox:
    # The host's number for the sandbox's PID 1.
    pid: int

    def path(self, inside: str) -> Path:
        """A file of the sandbox, as the host reaches it. Nothing of the sandbox lies on the host's own disks."""
        return PROC / f"{self.pid}/root{inside}"

    @property
    def uri(self) -> str:
        return f"qemu+unix:///system?socket={self.path(LIBVIRT_SOCKET)}"

    def enter(self, *, mounts: bool = False) -> list[str]:
        """The prefix that runs a command on the lab's network.

        With `mounts`, the command also sees the sandbox's files and processes, and ends when the sandbox does.
        """
        prefix = ["nsenter", f"--target={self.pid}", "--net"]
        if mounts:
            prefix += ["--pid", "--mount", "--uts"]
        return prefix

    def connect(self, address: str, port: int, timeout_s: float) -> socket.socket:
        """Open a TCP connection on the lab's network."""

        def make() -> socket.socket:
            # A socket stays in the namespace where it was made, so a throw-away thread enters that and makes it.
            with (PROC / f"{self.pid}/ns/net").open("rb") as namespace:
                libc.enter_network(namespace.fileno())
            return socket.create_connection((address, port), timeout_s)

        return process.within("a socket on the lab's network", make, timeout_s=60 + timeout_s)

    def host_pid(self, inner_pid: int) -> int:
        """The host's number for a process of the sandbox, such as a QEMU whose PID libvirt gave."""
        namespace = procfs.pid_namespace(self.pid)
        for pid in reversed(procfs.pids()):
            inside = procfs.pid_namespace(pid) == namespace
            if inside and procfs.status_field(PROC / str(pid), "NSpid").split()[-1:] == [str(inner_pid)]:
                return pid
        raise FleetError(f"process {inner_pid} of the sandbox has ended")

    def tcp_segments(self) -> tuple[int, int]:
        """How many TCP segments the load tool's side has sent and received. Reading that disturbs no VM."""
        with open(f"{PROC}/{self.pid}/net/snmp", "rb", buffering=0) as file:  # noqa: PTH123 (quicker, under load)
            rows = [line.split() for line in file.readall().decode().splitlines() if line[:4] == "Tcp:"]
        # The first row has the counters' names, and the second their values.
        counts = dict(zip(*rows, strict=True))
        return int(counts["OutSegs"]), int(counts["InSegs"])

    def libvirtd_listens(self) -> bool:
        """Whether libvirtd is ready. Raises if it has ended, so that nobody waits for it in vain."""
        if self.path(LIBVIRT_SOCKET).exists():
            return True
        # Until a VM starts, PID 1 has only libvirtd and the `cat` in which it waits.
        with contextlib.suppress(psutil.NoSuchProcess):
            if all(child.name() == "cat" for child in psutil.Process(self.pid).children()):
                raise LabError("the lab's libvirtd ended as it started")
        return False


def _stop(child: process.Child) -> None:
    """End the sandbox by closing its stdin, and wait until nothing in it is left.

    `child` is unshare, which returns only when PID 1 has, and PID 1 only when everything in its namespace is gone.
    """
    assert child.stdin is not None
    namespaces = {procfs.pid_namespace(init.pid) for init in psutil.Process(child.pid).children()} - {None}
    child.stdin.close()

    def ended() -> bool:
        # A command that entered the namespace and lost its nsenter holds it open until someone collects it.
        for orphan in psutil.Process().children():
            if procfs.pid_namespace(orphan.pid) in namespaces:
                os.waitpid(orphan.pid, os.WNOHANG)
        return child.poll() is not None

    with contextlib.suppress(LabError):
        process.wait_for("the sandbox to end", ended, timeout_s=120)
    process.end(child)


@contextlib.contextmanager
def sandbox(image: Path, accel: str, *, huge_pages: bool, group: Path | None = None) -> Iterator[Sandbox]:
    """Run init.sh in new namespaces until the block ends. A VM whose emulator is LIMITED_QEMU joins cgroup `group`."""
    here = Path(__file__).parent
    argv = [
        *("unshare", "--net", "--mount", "--pid", "--ipc", "--uts", "--fork", "--kill-child", "--mount-proc"),
        *map(str, ("sh", here / "init.sh", image, accel, *qemu_user(), f"{OWN_ADDRESS}/{PREFIX_LENGTH}", here)),
        str(group or ""),
    ]
    with interrupts.Cleanup() as cleanup:
        libc.allow_huge_pages(huge_pages)
        # The lab collects its own orphans, because in many containers PID 1 does not.
        libc.adopt_orphans()
        with interrupts.shielded():
            # The output is not buffered, so that no line can wait in a buffer while the pipe looks empty.
            child = process.spawn(
                argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, cwd="/", bufsize=0
            )
            cleanup.callback(_stop, child)
        output = b""
        while not output.endswith(b"ready\n"):
            line = process.next_line(child)
            if not line:
                last_lines = process.tail(output.decode(errors="replace"))
                raise SandboxFailed(f"the sandbox did not start\n{last_lines}", "run `ksmlab doctor`")
            output += line
        yield Sandbox(psutil.Process(child.pid).children()[0].pid)
