"""What the first sectors of a disk say: how far its partitions reach, and what boots it."""

import struct
import uuid
from dataclasses import dataclass

from lab.plan.choices import Firmware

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
