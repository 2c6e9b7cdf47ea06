"""Show QEMU's user a file or folder of the host, without changing it or the host's mounts."""

import os
import shlex
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from lab import process
from lab.control import libc
from lab.errors import LabError
from lab.host.sysfs import PROC
from lab.sandbox.namespaces import Sandbox, qemu_user


@contextmanager
def _owned_by_qemu(file: os.stat_result) -> Iterator[int]:
    """A user namespace that maps the file's owner to QEMU's user."""
    with process.running(["unshare", "--user", "sh", "-c", "echo; read _"]) as holder:
        if not process.next_line(holder):
            raise PermissionError(0, "user namespaces are turned off")
        for name, owner, qemu in zip(("uid", "gid"), (file.st_uid, file.st_gid), qemu_user(), strict=True):
            (PROC / f"{holder.pid}/{name}_map").write_text(f"{owner} {qemu} 1")
        with (PROC / f"{holder.pid}/ns/user").open("rb") as namespace:
            yield namespace.fileno()


def _qemu_may_read(file: os.stat_result) -> bool:
    uid, gid = qemu_user()
    if file.st_uid == uid:
        return bool(file.st_mode & stat.S_IRUSR)
    if file.st_gid == gid:
        return bool(file.st_mode & stat.S_IRGRP)
    return bool(file.st_mode & stat.S_IROTH)


@contextmanager
def read_only(fd: int, path: Path) -> Iterator[int]:
    """A mount through which QEMU's user can read the open file, and nobody can write it."""
    file = os.fstat(fd)
    with ExitStack() as cleanup:
        mount = libc.bind(fd)
        cleanup.callback(os.close, mount)
        libc.restrict(mount, read_only=True)
        # virt-install makes disks that only root may read. The mount then shows QEMU's user as their owner.
        if not _qemu_may_read(file):
            try:
                with _owned_by_qemu(file) as owners:
                    libc.restrict(mount, read_only=True, owners_fd=owners)
            except OSError as error:
                raise LabError(
                    f"disk: QEMU's user may not read {path}, and it cannot be shown under another owner here"
                    f" ({error.strerror})",
                    f"copy it to an ext4, XFS or Btrfs file system, or: chmod o+r {shlex.quote(str(path))}",
                ) from None
        yield mount


@contextmanager
def writable(folder: Path) -> Iterator[int]:
    """A mount through which the folder can be written."""
    with ExitStack() as cleanup:
        fd = os.open(folder, os.O_PATH)
        cleanup.callback(os.close, fd)
        mount = libc.bind(fd)
        cleanup.callback(os.close, mount)
        libc.restrict(mount, read_only=False)
        yield mount


def attach(box: Sandbox, mount: int, inside: str) -> None:
    """Have a mount from `read_only` or `writable` appear in the sandbox, at the path `inside`."""
    if stat.S_ISDIR(os.fstat(mount).st_mode):
        box.path(inside).mkdir()
    else:
        box.path(inside).touch()

    def move() -> None:
        # A thread that has entered the sandbox's mounts stays there, so a throw-away one does this.
        with (PROC / f"{box.pid}/ns/mnt").open("rb") as namespace:
            libc.enter_mounts(namespace.fileno())
        libc.move_mount(mount, inside)

    process.within("a mount in the sandbox", move, timeout_s=60)
