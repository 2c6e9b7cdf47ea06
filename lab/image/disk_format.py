"""Tell a disk's format from its header, before any program that would follow the header sees it."""

import struct
from enum import StrEnum
from pathlib import Path

from lab.errors import BadInput
from lab.image.partitions import HEAD_BYTES

_QCOW = b"QFI\xfb"
_CORRUPT, _EXTERNAL_DATA = 1 << 1, 1 << 2
_CONVERT = "convert it: qemu-img convert -O qcow2 FILE NEW.qcow2"
_UNPACK = "unpack it first"
# By offset and magic number.
_OTHERS = {
    (0x8001, b"CD001"): ("an ISO image, not an installed system", "install it onto a disk, or use a cloud image"),
    (0, b"KDMV"): ("a VMDK image", _CONVERT),
    (0, b"# Disk DescriptorFile"): ("a VMDK image", _CONVERT),
    (0, b"vhdxfile"): ("a VHDX image", _CONVERT),
    (0, b"conectix"): ("a VHD image", _CONVERT),
    (0x40, b"\x7f\x10\xda\xbe"): ("a VirtualBox image", _CONVERT),
    (0, b"QED\0"): ("a QED image", _CONVERT),
    (0, _QCOW + b"\0\0\0\1"): ("a qcow image of version 1", _CONVERT),
    (0, b"LUKS\xba\xbe"): ("encrypted", "give a decrypted copy"),
    (0, b"\xfd7zXZ\0"): ("compressed with xz", _UNPACK),
    (0, b"\x1f\x8b\x08"): ("compressed with gzip", _UNPACK),
    (0, b"\x28\xb5\x2f\xfd"): ("compressed with zstd", _UNPACK),
    (0, b"BZh"): ("compressed with bzip2", _UNPACK),
    (0, b"PK\3\4"): ("a zip archive", _UNPACK),
    (257, b"ustar"): ("a tar archive, as an OVA or a Vagrant box is", _UNPACK),
}


class Format(StrEnum):
    QCOW2 = "qcow2"
    RAW = "raw"


def cut_short(path: Path, evidence: str) -> BadInput:
    return BadInput(f"disk: {path} is truncated or damaged: {evidence}", "download or copy it again, with its VM off")


def format_of(head: bytes, path: Path) -> Format:
    if not head.startswith(_QCOW + b"\0\0\0") or head[7:8] == b"\1":
        for (offset, magic), (what, fix) in _OTHERS.items():
            if head.startswith(magic, offset):
                raise BadInput(f"disk: {path} is {what}", fix)
        if len(head) < HEAD_BYTES:
            raise cut_short(path, f"it has only {len(head)} bytes")
        return Format.RAW
    if len(head) < 512:
        raise cut_short(path, "it ends within its header")
    version, backing_offset, encryption, features = struct.unpack_from(">4xIQ16xI36xQ", head)
    features *= version >= 3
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
