"""A disk's format and partitions, read from its first sectors before any program that would follow them sees it."""

import struct
import uuid
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from lab.errors import BadInput
from lab.plan.values import Firmware

SECTOR = 512
# This much holds the boot record, and a GPT where every common tool puts it.
HEAD_BYTES = 128 * SECTOR
_MBR_ESP = 0xEF
_GPT_ESP = uuid.UUID("c12a7328-f81f-11d2-ba4b-00a0c93ec93b").bytes_le
_GPT_BIOS_BOOT = uuid.UUID("21686148-6449-6e6f-744e-656564454649").bytes_le


@dataclass(frozen=True)
class Partitioning:
    # None if nothing on it can boot.
    firmware: Firmware | None
    end_bytes: int


class _Partition(NamedTuple):
    # A GPT gives the type as a GUID, and an MBR as one byte.
    type: bytes | int
    end_sector: int


def _gpt_partitions(head: bytes) -> list[_Partition]:
    table_sector, count, entry_bytes = struct.unpack_from("<QII", head, SECTOR + 72)
    entry = struct.Struct("<16s24xQ")
    offsets = range(table_sector * SECTOR, len(head) - entry.size + 1, max(entry_bytes, 128))
    partitions = []
    for offset in offsets[:count]:
        guid, last_sector = entry.unpack_from(head, offset)
        # An unused entry has a type of zeros.
        if any(guid):
            partitions.append(_Partition(guid, last_sector + 1))
    return partitions


def _mbr_partitions(head: bytes) -> list[_Partition]:
    partitions = []
    for status, kind, first_sector, sectors in struct.iter_unpack("<B3xB3xII", head[446:510]):
        # Any other status means that this is no table, but the boot code of a file system that fills the disk.
        if status not in (0, 0x80):
            return []
        if kind:
            partitions.append(_Partition(kind, first_sector + sectors))
    return partitions


def read(head: bytes) -> Partitioning:
    head = head.ljust(HEAD_BYTES, b"\0")
    if head[510:512] != b"\x55\xaa":
        return Partitioning(None, 0)
    is_gpt = head.startswith(b"EFI PART", SECTOR)
    partitions = _gpt_partitions(head) if is_gpt else _mbr_partitions(head)
    types = {partition.type for partition in partitions}
    has_esp = _GPT_ESP in types or _MBR_ESP in types
    has_boot_code = any(head[:440])
    # Partitioning tools leave boot code of their own, so beside an EFI partition it counts only with room for GRUB.
    if has_boot_code and (_GPT_BIOS_BOOT in types or not has_esp):
        firmware = Firmware.BIOS
    elif has_esp:
        firmware = Firmware.UEFI
    else:
        firmware = None
    end_sector = max((partition.end_sector for partition in partitions), default=0)
    return Partitioning(firmware, end_sector * SECTOR)


_QCOW = b"QFI\xfb"
# These are bits of a qcow2 header's incompatible features.
_CORRUPT = 1 << 1
_EXTERNAL_DATA = 1 << 2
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
    is_qcow2 = head.startswith(_QCOW + b"\0\0\0") and head[7:8] != b"\1"
    if not is_qcow2:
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
    # The header of version 2 ends before the features.
    if version < 3:
        features = 0
    if backing_offset or features & _EXTERNAL_DATA:
        other_file = "a backing file" if backing_offset else "an external data file"
        raise BadInput(
            f"disk: {path} names {other_file}, which the lab does not follow: it could be any file on this host",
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
