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
    with process.running(["unshare", "--user", "sh", "-c", "echo; read _"], **process.PIPES) as holder:
        if not process.first_line(holder):
            raise PermissionError(0, "user namespaces are turned off")
        for name, owner, qemu in zip(("uid", "gid"), (file.st_uid, file.st_gid), qemu_user(), strict=True):
            (PROC / f"{holder.pid}/{name}_map").write_text(f"{owner} {qemu} 1")
        with (PROC / f"{holder.pid}/ns/user").open("rb") as namespace:
            yield namespace.fileno()


@contextmanager
def read_only(fd: int, path: Path) -> Iterator[int]:
    """A mount through which QEMU's user can read the open file, and nobody can write it."""
    file, (uid, gid) = os.fstat(fd), qemu_user()
    needed = stat.S_IRUSR if file.st_uid == uid else stat.S_IRGRP if file.st_gid == gid else stat.S_IROTH
    with ExitStack() as cleanup:
        mount = libc.bind(fd)
        cleanup.callback(os.close, mount)
        libc.restrict(mount, read_only=True)
        # virt-install makes disks that only root may read.
        if not file.st_mode & needed:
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
    with ExitStack() as cleanup:
        cleanup.callback(os.close, fd := os.open(folder, os.O_PATH))
        cleanup.callback(os.close, mount := libc.bind(fd))
        libc.restrict(mount, read_only=False)
        yield mount


def attach(box: Sandbox, mount: int, inside: str) -> None:
    place = box.path(inside)
    place.mkdir() if stat.S_ISDIR(os.fstat(mount).st_mode) else place.touch()

    def move() -> None:
        # The thread that enters the sandbox ends here.
        with (PROC / f"{box.pid}/ns/mnt").open("rb") as namespace:
            libc.enter_mounts(namespace.fileno())
        libc.move_mount(mount, inside)

    process.within("a mount in the sandbox", move, timeout_s=60)
