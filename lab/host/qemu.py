"""What a QEMU's command line says about its guest."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum

# Not qemu-img, qemu-nbd or the user-mode emulators. Red Hat's is qemu-kvm, and Proxmox calls its own as kvm.
# NixOS hides the real one behind a wrapper.
_PROGRAM = re.compile(r"\.?(qemu-system-.+|qemu-kvm|qemu|kvm)(-wrapped_*)?")
# These write a VM's libvirt domain anew whenever they start it, and name themselves in its SMBIOS.
_PLATFORMS = ("KubeVirt", "OpenStack", "oVirt")
# In a value, a comma is written twice.
_OPTION = re.compile(r"(?:([^=,]*)=)?((?:[^,]|,,)*)(?:,|\Z)")


class Launcher(Enum):
    LIBVIRT = "libvirt"
    PROXMOX = "proxmox"
    BARE = "bare"


@dataclass(frozen=True)
class CommandLine:
    name: str | None
    launcher: Launcher
    # Proxmox's number for it.
    vmid: str | None = None
    encrypted: bool = False
    platform: str | None = None
    # The files behind its ivshmem devices, whose memory is not the guest's RAM.
    shmem_files: tuple[str, ...] = ()


def is_program(path: str) -> bool:
    return bool(_PROGRAM.fullmatch(path.rpartition("/")[2]))


def _values(words: Sequence[str], *flags: str) -> list[str]:
    spellings = {dashes + flag for flag in flags for dashes in ("-", "--")}
    return [words[place + 1] for place in range(1, len(words) - 1) if words[place] in spellings]


def _keys(text: str, first: str) -> dict[str, str]:
    """Of a value such as `web,debug-threads=on`, where the first key may go unnamed; or of one in JSON."""
    with suppress(ValueError, RecursionError):
        if text.startswith("{") and first != "guest":
            return {key: str(value) for key, value in json.loads(text).items()}
    found = {}
    for match in _OPTION.finditer(text):
        if key := match[1] or (first if match.start() == 0 else None):
            found[key] = match[2].replace(",,", ",")
    return found


def _options(words: Sequence[str], *flags: str, first: str) -> dict[str, str]:
    """Where a flag is repeated, a key's last value wins."""
    return {key: value for text in _values(words, *flags) for key, value in _keys(text, first).items()}


def _shmem_files(words: Sequence[str]) -> tuple[str, ...]:
    devices = [_keys(text, "driver") for text in _values(words, "device")]
    backends = {device.get("memdev") for device in devices if device.get("driver", "").startswith("ivshmem")}
    objects = [_keys(text, "qom-type") for text in _values(words, "object")]
    return tuple(one["mem-path"] for one in objects if one.get("id") in backends and "mem-path" in one)


def parse(words: Sequence[str]) -> CommandLine:
    vmid = next((value for value in _values(words, "id") if value.isdigit()), None)
    by_libvirt = any("charmonitor" in value for value in _values(words, "chardev"))
    return CommandLine(
        name=_options(words, "name", first="guest").get("guest") or None,
        launcher=Launcher.PROXMOX if vmid else Launcher.LIBVIRT if by_libvirt else Launcher.BARE,
        vmid=vmid,
        platform=next((name for name in _PLATFORMS if name in " ".join(_values(words, "smbios"))), None),
        shmem_files=_shmem_files(words),
        encrypted=bool(
            _options(words, "machine", "M", first="type").keys() & {"confidential-guest-support", "memory-encryption"}
        ),
    )
