"""Why KSM cannot take some of a process's memory, and what would change that."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from enum import Enum
from typing import TypedDict

from lab.host.memory import Mapping
from lab.host.qemu import CommandLine, Launcher


class Cause(Enum):
    HUGETLBFS = "hugetlbfs"
    MEMFD = "memfd"
    SHARED = "shared"
    MERGE_OFF = "mem-merge=off"
    ENCRYPTED = "encrypted"
    PINNED = "pinned"


class Obstacle(TypedDict):
    reason: str
    size_mib: float
    resident_mib: float
    cause: str
    fix: str


_CAUSES = {
    Cause.HUGETLBFS: "it lies on hugetlbfs",
    Cause.MEMFD: "it is a shared memfd",
    Cause.SHARED: "it is mapped as shared memory",
    Cause.MERGE_OFF: "merging is turned off for it (mem-merge=off)",
    Cause.ENCRYPTED: "it is encrypted",
    Cause.PINNED: "it is pinned, as for a device that is passed through",
}
_NEEDS_SHARING = "; virtiofs and other vhost-user devices need shared memory, and must go too"
_UNSHARE = {
    Launcher.LIBVIRT: "`virsh edit {name}`: take <source> and <access mode='shared'/> out of <memoryBacking>, and"
    " memAccess out of the NUMA cells" + _NEEDS_SHARING,
    Launcher.PROXMOX: "`qm config {vmid}`: remove what shares it, which is virtiofs, ivshmem or a backend in args",
    Launcher.BARE: "use memory-backend-ram without share=on" + _NEEDS_SHARING,
}
_FIXES = {
    Cause.HUGETLBFS: {
        Launcher.LIBVIRT: "`virsh edit {name}`: take <hugepages> out of <memoryBacking>",
        Launcher.PROXMOX: "`qm set {vmid} --delete hugepages`",
        Launcher.BARE: "use memory-backend-ram, not -mem-path, a file on hugetlbfs or hugetlb=on",
    },
    Cause.MEMFD: _UNSHARE,
    Cause.SHARED: _UNSHARE,
    Cause.MERGE_OFF: {
        Launcher.LIBVIRT: "`virsh edit {name}`: take <nosharepages/> out of <memoryBacking>",
        Launcher.PROXMOX: "`qm set {vmid} --delete allow-ksm`, or take mem-merge=off out of its args",
        Launcher.BARE: "take mem-merge=off out of -machine, and merge=off out of its memory backends",
    },
    Cause.PINNED: {
        Launcher.LIBVIRT: "`virsh edit {name}`: remove the <hostdev>, or the hostdev or vdpa <interface>",
        Launcher.PROXMOX: "`qm config {vmid}`: remove its hostpci devices",
        Launcher.BARE: "remove its vfio-pci or vhost-vdpa devices",
    },
}


def is_pinned(mappings: Sequence[Mapping], status_kib: dict[str, int]) -> bool:
    """Whether most of its mergeable memory is pinned. The kernel tells how much is, but not which pages.

    VFIO books its pins as locked memory, beside what mlock holds. KSM does merge the latter.
    """
    mlocked_kib = sum(len(one.span) for one in mappings if "lo" in one.flags) // 1024
    pinned_kib = status_kib.get("VmPin", 0) + max(0, status_kib.get("VmLck", 0) - mlocked_kib)
    return 0 < sum(one.anonymous_kib for one in mappings if one.mergeable) < 2 * pinned_kib


def reason_for(mapping: Mapping, guest: CommandLine | None, pinned: bool) -> Cause | None:
    if "ht" in mapping.flags:
        return Cause.HUGETLBFS
    if "ms" in mapping.flags:
        return Cause.MEMFD if mapping.path.startswith("/memfd:") else Cause.SHARED
    if not mapping.mergeable:
        return Cause.ENCRYPTED if guest and guest.encrypted else Cause.MERGE_OFF
    return Cause.PINNED if pinned else None


def _fix(reason: Cause, guest: CommandLine | None) -> str:
    if guest is None or reason not in _FIXES:
        return "none"
    change = _FIXES[reason][guest.launcher].format(name=shlex.quote(guest.name or "NAME"), vmid=guest.vmid)
    return f"{change}. Then shut the VM down and start it again"


def obstacles(mappings: Sequence[Mapping], guest: CommandLine | None, pinned: bool) -> list[Obstacle]:
    """The largest first."""
    found: list[Obstacle] = [
        {
            "reason": reason.value,
            "size_mib": round(sum(len(one.span) for one in held) / 2**20, 1),
            "resident_mib": round(sum(one.resident_kib for one in held) / 1024, 1),
            "cause": _CAUSES[reason],
            "fix": _fix(reason, guest),
        }
        for reason in Cause
        if (held := [one for one in mappings if reason_for(one, guest, pinned) is reason])
    ]
    return sorted(found, key=lambda one: -one["size_mib"])
