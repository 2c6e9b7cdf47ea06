"""A disk's format and partitions, read from its first sectors before any program that would follow them sees it."""

import struct
import uuid
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from lab.errors import BadInput
from lab.plan.values import Firmware

SECTOR = 512
# The boot record, and a GPT where every common tool puts it.
HEAD_BYTES = 128 * SECTOR
_MBR_ESP = 0xEF
_GPT_ESP = uuid.UUID("c12a7328-f81f-11d2-ba4b-00a0c93ec93b").bytes_le
_GPT_BIOS_BOOT = uuid.UUID("21686148-6449-6e6f-744e-656564454649").bytes_le


@dataclass(frozen=True)
class Partitioning:
    # None if nothing on it can boot.
    firmware: Firmware | None
    end_bytes: int


def _gpt(head: bytes) -> list[tuple[bytes, int]]:
    """Each partition's type and last sector."""
    start, count, size = struct.unpack_from("<QII", head, SECTOR + 72)
    places = range(start * SECTOR, len(head) - 47, max(size, 128))[:count]
    return [entry for place in places if any((entry := struct.unpack_from("<16s24xQ", head, place))[0])]


def read(head: bytes) -> Partitioning:
    head = head.ljust(HEAD_BYTES, b"\0")
    if head[510:512] != b"\x55\xaa":
        return Partitioning(None, 0)
    has_boot_code = any(head[:440])
    if head[SECTOR:].startswith(b"EFI PART"):
        gpt = _gpt(head)
        types, sectors = {kind for kind, _ in gpt}, max((last + 1 for _, last in gpt), default=0)
        has_esp, has_room_for_grub = _GPT_ESP in types, _GPT_BIOS_BOOT in types
    else:
        mbr = list(struct.iter_unpack("<B3xB3xII", head[446:510]))
        # A file system without a partition table has its boot code in that place.
        mbr = mbr if all(status in (0, 0x80) for status, *_ in mbr) else []
        sectors = max((first + count for _, kind, first, count in mbr if kind), default=0)
        has_esp, has_room_for_grub = any(kind == _MBR_ESP for _, kind, *_ in mbr), False
    # Partitioning tools leave boot code of their own, so beside an EFI partition it proves nothing alone.
    is_bios = has_boot_code and (has_room_for_grub or not has_esp)
    return Partitioning(Firmware.BIOS if is_bios else Firmware.UEFI if has_esp else None, sectors * SECTOR)


_QCOW = b"QFI\xfb"
_CORRUPT, _EXTERNAL_DATA = 1 << 1, 1 << 2
_CONVERT = "convert it: qemu-img convert -O qcow2 FILE NEW.qcow2"
_OTHER_IMAGE = "another kind of image, such as VMDK, VDI, VHDX or version 1 of qcow", _CONVERT
_PACKED = "an archive (such as OVA, zip or 7z), or compressed with xz, gzip or the like", "unpack it first"
# Any file could be a raw disk, so the rest are known by their magic numbers: offset, numbers, cause and fix.
_OTHERS = (
    (0x8001, b"CD001", "an ISO image, not an installed system", "install it onto a disk, or use a cloud image"),
    (0, (b"KDMV", b"# Disk DescriptorFile", b"vhdxfile", b"conectix", b"QED\0", b"Withou", _QCOW), *_OTHER_IMAGE),
    (0x40, b"\x7f\x10\xda\xbe", *_OTHER_IMAGE),
    (0, (b"\xfd7zXZ\0", b"\x1f\x8b\x08", b"\x28\xb5\x2f\xfd", b"BZh", b"\x04\x22\x4d\x18", b"\x89LZO\0"), *_PACKED),
    (0, (b"PK\3\4", b"7z\xbc\xaf\x27\x1c", b"Rar!\x1a\x07"), *_PACKED),
    (257, b"ustar", *_PACKED),
    (0, b"VMA\0", "a Proxmox backup archive", "get the disk out of it, on a Proxmox host: vma extract FILE FOLDER"),
    (0, b"LUKS\xba\xbe", "encrypted", "give a decrypted copy"),
)


class Format(StrEnum):
    QCOW2 = "qcow2"
    RAW = "raw"


def cut_short(path: Path, evidence: str) -> BadInput:
    return BadInput(f"disk: {path} is truncated or damaged: {evidence}", "download or copy it again, with its VM off")


def require_small_sectors(head: bytes, path: Path) -> None:
    if head.startswith(b"EFI PART", 4096) and not head.startswith(b"EFI PART", SECTOR):
        raise BadInput(
            f"disk: {path} is partitioned for sectors of 4096 bytes, and the lab's VMs have sectors of {SECTOR}",
            f"give an image of the same system for {SECTOR}-byte sectors, such as its maker's image for QEMU",
        )


def format_of(head: bytes, path: Path) -> Format:
    if not head.startswith(_QCOW + b"\0\0\0") or head[7:8] == b"\1":
        for offset, magic, what, fix in _OTHERS:
            if head.startswith(magic, offset):
                raise BadInput(f"disk: {path} is {what}", fix)
        if len(head) < HEAD_BYTES:
            raise cut_short(path, f"it has only {len(head)} bytes")
        require_small_sectors(head, path)
        return Format.RAW
    if len(head) < 512:
        raise cut_short(path, "it ends within its header")
    version, backing_offset, encryption, features = struct.unpack_from(">4xIQ16xI36xQ", head)
    features = features if version >= 3 else 0
    if backing_offset or features & _EXTERNAL_DATA:
        raise BadInput(
            f"disk: {path} names {'a backing file' if backing_offset else 'an external data file'}, which the lab does"
            " not follow: it could be any file on this host",
            f"if you trust the disk, {_CONVERT}",
        )
    if encryption:
        raise BadInput(f"disk: {path} is encrypted", "give a decrypted copy")
    if features & _CORRUPT:
        raise cut_short(path, "QEMU has marked it as corrupt")
    return Format.QCOW2


def require_usable(path: Path) -> None:
    with path.open("rb") as file:
        format_of(file.read(HEAD_BYTES), path)
