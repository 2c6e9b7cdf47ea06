"""What the lab makes of a disk's bytes, and of user data, before anything boots."""

import gzip
import lzma
import struct
import uuid
from pathlib import Path

import pytest

from lab.errors import BadInput
from lab.fleet.guest import plain
from lab.image import disk_format
from lab.image.disk_format import Format, format_of
from lab.image.user_data import read as read_user_data

ESP = "c12a7328-f81f-11d2-ba4b-00a0c93ec93b"
GRUB = "21686148-6449-6e6f-744e-656564454649"
LINUX = "0fc63daf-8483-4772-8e79-3d69d8477de4"


def mbr(*types, code=b"\xeb\x63\x90"):
    table = b"".join(struct.pack("<B3xB3xII", 0, kind, 100 * n, 100) for n, kind in enumerate(types, 1))
    return code.ljust(446, b"\0") + table.ljust(64, b"\0") + b"\x55\xaa"


def gpt(*types, code=b""):
    header = (b"EFI PART".ljust(72, b"\0") + struct.pack("<QII", 2, 128, 128)).ljust(512, b"\0")
    entries = (struct.pack("<16s24xQ80x", uuid.UUID(kind).bytes_le, 100 * n + 99) for n, kind in enumerate(types, 1))
    return mbr(0xEE, code=code) + header + b"".join(entries)


def qcow2(version=3, backing=0, encryption=0, features=0):
    return (b"QFI\xfb" + struct.pack(">IQ16xI36xQ", version, backing, encryption, features)).ljust(512, b"\0")


@pytest.mark.parametrize(
    ("head", "firmware", "sectors"),
    [
        (mbr(0x83), "bios", 200),
        (mbr(0xEF, 0x83), "uefi", 300),
        (mbr(0x83, code=b""), None, 200),
        (gpt(ESP, LINUX), "uefi", 300),
        (gpt(ESP, LINUX, code=b"left by parted"), "uefi", 300),
        (gpt(GRUB, ESP, LINUX, code=b"GRUB"), "bios", 400),
        (gpt(GRUB, ESP, LINUX), "uefi", 400),
        (gpt(LINUX, code=b"gptmbr"), "bios", 200),
        (b"x" * 510 + b"\x55\xaa", "bios", 0),
        (bytes(4096), None, 0),
    ],
    ids=range(10),
)
def test_the_first_sectors_give_the_firmware_and_the_end(head, firmware, sectors):
    assert disk_format.read(head) == disk_format.Partitioning(firmware, sectors * 512)


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        (qcow2(backing=512), "names a backing file"),
        (qcow2(version=2, backing=72), "names a backing file"),
        (qcow2(features=4), "names an external data file"),
        (qcow2(encryption=2), "is encrypted"),
        (qcow2(features=2), "marked it as corrupt"),
        (qcow2()[:40], "truncated"),
        (qcow2(version=1), "version 1"),
        (mbr(0x83).ljust(0x8001, b"\0") + b"CD001", "ISO image"),
        (b"KDMV", "VMDK"),
        (lzma.compress(b"disk"), "compressed with xz"),
        (b"", "only 0 bytes"),
    ],
    ids=range(11),
)
def test_what_is_not_a_plain_disk_is_named(head, cause):
    with pytest.raises(BadInput, match=cause):
        format_of(head, Path("disk"))


def test_the_format_comes_from_the_content():
    assert format_of(qcow2(), Path("named.img")) is Format.QCOW2
    # In version 2, header extensions stand where version 3 has its features.
    assert format_of(qcow2(version=2, features=6), Path("old")) is Format.QCOW2
    assert format_of(mbr(0x83).ljust(1 << 16, b"\0"), Path("named.qcow2")) is Format.RAW


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_user_data_reaches_cloud_init_as_a_clean_file(tmp_path, encoding):
    (tmp_path / "data").write_bytes("\r\n#cloud-config\r\nhostname: é\r\n".encode(encoding))
    assert read_user_data(tmp_path / "data") == "#cloud-config\nhostname: é\n".encode()


def test_a_script_keeps_its_payload_byte_for_byte_or_is_refused(tmp_path):
    script = b"#!/bin/sh\ntail -n +4 $0 | tar xz\nexit\n" + bytes(range(256))
    (tmp_path / "data").write_bytes(script)
    assert read_user_data(tmp_path / "data") == script
    (tmp_path / "data").write_bytes(script.replace(b"sh\n", b"sh\r\n"))
    with pytest.raises(BadInput, match="binary"):
        read_user_data(tmp_path / "data")


@pytest.mark.parametrize(
    ("head", "cause"),
    [(b"VMA\0", "Proxmox backup"), (b"7z\xbc\xaf\x27\x1c", "7z"), (bytes(4096) + b"EFI PART", "sectors of 4096 bytes")],
    ids=["vma", "7z", "4k"],
)
def test_what_only_looks_like_a_raw_disk_is_named(head, cause):
    with pytest.raises(BadInput, match=cause):
        format_of(head.ljust(1 << 16, b"\0"), Path("disk"))


@pytest.mark.parametrize("first_line", ["", "#cloud-init\n"])
def test_user_data_that_cloud_init_would_ignore_is_refused_and_gzip_passes(tmp_path, first_line):
    (tmp_path / "data").write_text(first_line + "runcmd: [ls]\n")
    with pytest.raises(BadInput, match="would ignore"):
        read_user_data(tmp_path / "data")
    (tmp_path / "data").write_bytes(packed := gzip.compress(b"#cloud-config\n"))
    assert read_user_data(tmp_path / "data") == packed


def test_a_console_loses_its_terminal_codes():
    assert (
        plain("\x1bc\x1b[?7l\x1b[2J[\x1b[0;32m OK \x1b[0m] up\r\n\x1b]104\x07\x1b]3008;a=b\x1b\\next")
        == "[ OK ] up\nnext"
    )
