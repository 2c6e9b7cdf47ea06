"""What a QEMU's command line says about its VM."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum

# This leaves out qemu-img, qemu-nbd and the user-mode emulators. Red Hat's QEMU is qemu-kvm, Proxmox calls its own
# as kvm, and NixOS hides the real one behind a wrapper.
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
    # Proxmox knows a VM by this number.
    vmid: str | None = None
    encrypted: bool = False
    platform: str | None = None
    # These files lie behind its ivshmem devices, whose memory is not the guest's RAM.
    shmem_files: tuple[str, ...] = ()


def is_program(path: str) -> bool:
    return bool(_PROGRAM.fullmatch(path.rpartition("/")[2]))


def _values(words: Sequence[str], flag: str) -> list[str]:
    """The word after each use of the flag, which QEMU takes with one dash or two."""
    spellings = (f"-{flag}", f"--{flag}")
    return [words[place + 1] for place in range(1, len(words) - 1) if words[place] in spellings]


def _keys(text: str, first: str) -> dict[str, str]:
    """Split a value such as `web,debug-threads=on`, or one in JSON. The key `first` may go unnamed at its start."""
    with suppress(ValueError, RecursionError):
        # A VM's name may look like JSON.
        if text.startswith("{") and first != "guest":
            return {key: str(value) for key, value in json.loads(text).items()}
    keys = {}
    for match in _OPTION.finditer(text):
        if match[1] or match.start() == 0:
            keys[match[1] or first] = match[2].replace(",,", ",")
    return keys


def _options(words: Sequence[str], flag: str, first: str) -> dict[str, str]:
    """Gather the keys of a flag. Where it is repeated, a key's last value wins."""
    options: dict[str, str] = {}
    for text in _values(words, flag):
        options |= _keys(text, first)
    return options


def _backends(words: Sequence[str], driver: str) -> Iterator[tuple[dict[str, str], dict[str, str]]]:
    """Each device whose driver's name starts so, with the object that holds its memory."""
    objects = [_keys(text, "qom-type") for text in _values(words, "object")]
    for text in _values(words, "device"):
        device = _keys(text, "driver")
        if device.get("driver", "").startswith(driver):
            yield from ((device, backend) for backend in objects if backend.get("id") == device.get("memdev"))


def parse(words: Sequence[str]) -> CommandLine:
    vmid = next(filter(str.isdigit, _values(words, "id")), None)
    launcher = Launcher.BARE
    if vmid:
        launcher = Launcher.PROXMOX
    elif "charmonitor" in " ".join(_values(words, "chardev")):
        launcher = Launcher.LIBVIRT
    smbios = " ".join(_values(words, "smbios"))
    machine = _options(words, "machine", "type") | _options(words, "M", "type")
    return CommandLine(
        name=_options(words, "name", "guest").get("guest") or None,
        launcher=launcher,
        vmid=vmid,
        platform=next((name for name in _PLATFORMS if name in smbios), None),
        shmem_files=tuple(backend["mem-path"] for _, backend in _backends(words, "ivshmem") if "mem-path" in backend),
        encrypted="confidential-guest-support" in machine or "memory-encryption" in machine,
    )
