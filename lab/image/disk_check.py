"""Whether a user's disk is whole, at rest and bootable. Only an unprivileged qemu-img parses it."""

import json
import os
import stat
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from lab import process
from lab.errors import BadInput, LabError
from lab.host import procfs, sysfs
from lab.image import disk_format
from lab.image.disk_format import HEAD_BYTES, Format, cut_short, format_of
from lab.plan.values import Firmware
from lab.sandbox import mounts
from lab.sandbox.namespaces import qemu_user

# qemu-img check's exit statuses for a sound image, and for one that only wastes some space.
_SOUND = (0, 3)


@dataclass(frozen=True)
class Contents:
    format: Format
    virtual_bytes: int
    firmware: Firmware


def _is_open_for_writing(descriptor: Path, file: os.stat_result) -> bool:
    """`descriptor` is a link in /proc/PID/fd, whose own mode shows how its file was opened."""
    if not descriptor.lstat().st_mode & stat.S_IWUSR:
        return False
    # The inode's number is compared first, because following another process's link can hang on a dead NFS server.
    info = sysfs.table_of(descriptor.parent.with_name("fdinfo") / descriptor.name)
    return info.get("ino", file.st_ino) == file.st_ino and os.path.samestat(descriptor.stat(), file)


def writers(file: os.stat_result) -> list[str]:
    """The processes and loop devices that can write to the file."""
    names = []
    for pid in procfs.pids():
        with suppress(OSError):
            for descriptor in (sysfs.PROC / f"{pid}/fd").iterdir():
                with suppress(OSError):
                    if _is_open_for_writing(descriptor, file):
                        names.append(procfs.describe(pid))
    for backing in sysfs.SYS.glob("block/loop*/loop/backing_file"):
        with suppress(OSError):
            device = backing.parent.parent
            backing_file = Path(backing.read_text().removesuffix("\n"))
            if sysfs.optional(device / "ro") == "0" and os.path.samestat(backing_file.stat(), file):
                names.append(f"/dev/{device.name}")
    return list(dict.fromkeys(names))


def _qemu_img(fd: int, path: Path, *words: str, extra_fds: tuple[int, ...] = ()) -> str:
    """Run qemu-img, with the open file in place of the word DISK, and return its output."""
    confined = []
    # A dry run may come without root, and then has no privilege to give up.
    if os.geteuid() == 0:
        uid, gid = qemu_user()
        confined = [
            "unshare",
            "--net",
            "setpriv",
            f"--reuid={uid}",
            f"--regid={gid}",
            "--clear-groups",
            "--no-new-privs",
        ]
    with mounts.read_only(fd, path) if confined else nullcontext(fd) as view:
        argv = [*confined, "qemu-img", *(word.replace("DISK", f"/proc/self/fd/{view}") for word in words)]
        status, out, err = process.attempt(argv, timeout_s=1800, pass_fds=(view, *extra_fds))
    err = err.replace(f"/proc/self/fd/{view}", path.name).removeprefix("qemu-img: ")
    if status in _SOUND:
        return out
    if "lock" in err:
        raise LabError(f"disk: {path} is locked by a VM that writes to it", "shut that VM down, or give a copy")
    raise cut_short(path, f"qemu-img says: {(err or out).strip().splitlines()[0][:200]}")


def _inside_qcow2(fd: int, path: Path) -> tuple[bytes, int]:
    """The first sectors that a VM would see, and the size."""
    _qemu_img(fd, path, "check", "-f", "qcow2", "DISK")
    info = json.loads(_qemu_img(fd, path, "info", "-f", "qcow2", "--output=json", "DISK"))
    with os.fdopen(os.memfd_create("head"), "rb") as head:
        copy = ("-f", "qcow2", "-O", "raw", f"bs={HEAD_BYTES}", "count=1", "if=DISK")
        _qemu_img(fd, path, "dd", *copy, f"of=/proc/self/fd/{head.fileno()}", extra_fds=(head.fileno(),))
        return head.read(HEAD_BYTES), info["virtual-size"]


def examine(fd: int, path: Path, firmware: Firmware | None) -> Contents:
    """`firmware` is the user's choice, if any."""
    status = os.fstat(fd)
    size = status.st_size
    head = os.pread(fd, HEAD_BYTES, 0)
    kind = format_of(head, path)
    if others := writers(status):
        raise LabError(
            f"disk: {path} is open for writing in {', '.join(others[:4])}, so it could change under the VMs",
            "shut that down, or give a copy",
        )
    if kind is Format.QCOW2:
        head, size = _inside_qcow2(fd, path)
    disk_format.require_small_sectors(head, path)
    partitioning = disk_format.read(head)
    if partitioning.end_bytes > size:
        raise cut_short(path, f"its partitions reach to byte {partitioning.end_bytes:,}, and it ends at {size:,}")
    firmware = firmware or partitioning.firmware
    if not firmware:
        raise BadInput(
            f"disk: {path} cannot boot: it has neither a boot record nor an EFI partition",
            "give the qcow2 or raw image of a whole system disk",
        )
    return Contents(kind, size, firmware)
