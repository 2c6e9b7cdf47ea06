"""What the command line of a QEMU, or of a smaller monitor such as Firecracker, says about its VM."""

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
_PLATFORMS = {
    "KubeVirt": "KubeVirt",
    "OpenShift Virtualization": "KubeVirt",
    "OpenStack": "OpenStack",
    "oVirt": "oVirt",
}
# Their releases have names such as firecracker-v1.7.0-x86_64 and cloud-hypervisor-static.
_SMALL_MONITOR = re.compile(r"(?:.*/)?(firecracker|cloud-hypervisor)(-v\d[^/]*|-static[^/]*)?")
# In a value, a comma is written twice.
_OPTION = re.compile(r"(?:([^=,]*)=)?((?:[^,]|,,)*)(?:,|\Z)")


class Launcher(Enum):
    LIBVIRT = "libvirt"
    PROXMOX = "proxmox"
    BARE = "bare"
    FIRECRACKER = "firecracker"
    CLOUD_HYPERVISOR = "cloud-hypervisor"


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
    # A virtio-mem device maps all that it could ever give. The guest has not been given this much of it.
    unplugged_kib: int = 0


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


def _name(words: Sequence[str]) -> str | None:
    """Where -name is repeated, the last that names the VM wins."""
    name = None
    for text in _values(words, "name"):
        name = _keys(text, "guest").get("guest", name)
    return name


def _backends(words: Sequence[str], driver: str) -> Iterator[tuple[dict[str, str], dict[str, str]]]:
    """Each device whose driver's name starts so, with the object that holds its memory."""
    objects = [_keys(text, "qom-type") for text in _values(words, "object")]
    for text in _values(words, "device"):
        device = _keys(text, "driver")
        if device.get("driver", "").startswith(driver):
            yield from ((device, backend) for backend in objects if backend.get("id") == device.get("memdev"))


def _kib(size: str) -> int:
    """Read a size such as 2G or 1.5g. A bare number is bytes."""
    match = re.fullmatch(r"(\d+\.?\d*)([BKMGTPE]?)", size.upper())
    if match is None:
        return 0
    return int(float(match[1]) * 1024 ** "BKMGTPE".index(match[2])) // 1024


def parse(words: Sequence[str]) -> CommandLine:
    vmid = next(filter(str.isdigit, _values(words, "id")), None)
    launcher = Launcher.BARE
    if vmid:
        launcher = Launcher.PROXMOX
    elif "charmonitor" in " ".join(_values(words, "chardev")):
        launcher = Launcher.LIBVIRT
    smbios = " ".join(_values(words, "smbios"))
    machine = " ".join(_values(words, "machine") + _values(words, "M"))
    return CommandLine(
        name=_name(words),
        launcher=launcher,
        vmid=vmid,
        platform=next((name for mark, name in _PLATFORMS.items() if mark in smbios), None),
        shmem_files=tuple(backend["mem-path"] for _, backend in _backends(words, "ivshmem") if "mem-path" in backend),
        encrypted="confidential-guest-support=" in machine or "memory-encryption=" in machine,
        unplugged_kib=sum(
            _kib(backend.get("size", "")) - _kib(device.get("requested-size", ""))
            for device, backend in _backends(words, "virtio-mem")
        ),
    )


def parse_small_monitor(words: Sequence[str]) -> CommandLine | None:
    """Return None unless the command is Firecracker's or Cloud Hypervisor's. Only the first names its VM."""
    match = _SMALL_MONITOR.fullmatch(words[0])
    if match is None:
        return None
    return CommandLine(next(iter(_values(words, "id")), None), Launcher(match[1]))
