"""What a QEMU's command line says about its guest."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

# Not qemu-img, qemu-nbd or the user-mode emulators. Red Hat's is qemu-kvm, and Proxmox calls its own as kvm.
_PROGRAM = re.compile(r"qemu-system-.+|qemu-kvm|qemu|kvm")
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


def is_program(path: str) -> bool:
    return bool(_PROGRAM.fullmatch(path.rpartition("/")[2]))


def _values(words: Sequence[str], *flags: str) -> list[str]:
    spellings = {dashes + flag for flag in flags for dashes in ("-", "--")}
    return [words[place + 1] for place in range(1, len(words) - 1) if words[place] in spellings]


def _options(words: Sequence[str], *flags: str, first: str) -> dict[str, str]:
    """The keys of a flag such as `-name web,debug-threads=on`, where the first may go unnamed and the last wins."""
    found = {}
    for text in _values(words, *flags):
        for match in _OPTION.finditer(text):
            if key := match[1] or (first if match.start() == 0 else None):
                found[key] = match[2].replace(",,", ",")
    return found


def parse(words: Sequence[str]) -> CommandLine:
    vmid = next((value for value in _values(words, "id") if value.isdigit()), None)
    by_libvirt = any("charmonitor" in value for value in _values(words, "chardev"))
    return CommandLine(
        name=_options(words, "name", first="guest").get("guest") or None,
        launcher=Launcher.PROXMOX if vmid else Launcher.LIBVIRT if by_libvirt else Launcher.BARE,
        vmid=vmid,
        encrypted=bool(
            _options(words, "machine", "M", first="type").keys() & {"confidential-guest-support", "memory-encryption"}
        ),
    )
