"""Whether a user's disk is whole, at rest and bootable. Only an unprivileged qemu-img parses it."""

import json
import os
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


def writers(file: os.stat_result) -> list[str]:
    def is_it(link: Path) -> bool:
        # By its number first: looking at another process's file can hang on a dead NFS server.
        info = sysfs.table_of(link.parent.with_name("fdinfo") / link.name)
        return info.get("ino", file.st_ino) == file.st_ino and os.path.samestat(link.stat(), file)

    found = []
    for pid in procfs.pids():
        with suppress(OSError):
            for link in (sysfs.PROC / f"{pid}/fd").iterdir():
                with suppress(OSError):
                    # The link's own mode shows how the file was opened.
                    if link.lstat().st_mode & 0o200 and is_it(link):
                        found.append(procfs.describe(pid))
    for backing in sysfs.SYS.glob("block/loop*/loop/backing_file"):
        with suppress(OSError):
            device = backing.parent.parent
            if sysfs.optional(device / "ro") == "0" and os.path.samestat(Path(backing.read_text()[:-1]).stat(), file):
                found.append(f"/dev/{device.name}")
    return list(dict.fromkeys(found))


def _qemu_img(fd: int, path: Path, *words: str, also: tuple[int, ...] = ()) -> tuple[int, str, str]:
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
        status, out, err = process.attempt(argv, timeout_s=1800, pass_fds=(view, *also))
        return status, out, err.replace(f"/proc/self/fd/{view}", path.name).removeprefix("qemu-img: ")


def _inside_qcow2(fd: int, path: Path) -> tuple[bytes, int]:
    """The first sectors that a guest would see, and the size."""

    def must(status: int, out: str, err: str) -> str:
        if "lock" in err and status not in _SOUND:
            raise LabError(f"disk: {path} is locked by a VM that writes to it", "shut that VM down, or give a copy")
        if status not in _SOUND:
            raise cut_short(path, f"qemu-img says: {(err or out).strip().splitlines()[0][:200]}")
        return out

    must(*_qemu_img(fd, path, "check", "-f", "qcow2", "DISK"))
    size = json.loads(must(*_qemu_img(fd, path, "info", "-f", "qcow2", "--output=json", "DISK")))["virtual-size"]
    with os.fdopen(os.memfd_create("head"), "rb") as head:
        copy = ("-f", "qcow2", "-O", "raw", f"bs={HEAD_BYTES}", "count=1", "if=DISK")
        must(*_qemu_img(fd, path, "dd", *copy, f"of=/proc/self/fd/{head.fileno()}", also=(head.fileno(),)))
        return head.read(HEAD_BYTES), size


def examine(fd: int, path: Path, firmware: Firmware | None) -> Contents:
    """`firmware` is the user's choice, if any."""
    status, head = os.fstat(fd), os.pread(fd, HEAD_BYTES, 0)
    kind, size = format_of(head, path), status.st_size
    if others := writers(status):
        raise LabError(
            f"disk: {path} is open for writing in {', '.join(others[:4])}, so it could change under the guests",
            "shut that down, or give a copy",
        )
    if kind is Format.QCOW2:
        head, size = _inside_qcow2(fd, path)
    disk_format.require_small_sectors(head, path)
    found = disk_format.read(head)
    if found.end_bytes > size:
        raise cut_short(path, f"its partitions reach to byte {found.end_bytes:,}, and it ends at {size:,}")
    if not (firmware := firmware or found.firmware):
        raise BadInput(
            f"disk: {path} cannot boot: it has neither a boot record nor an EFI partition",
            "give the qcow2 or raw image of a whole system disk",
        )
    return Contents(kind, size, firmware)
