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
    Launcher.PROXMOX: "`qm config {vmid}`: remove what shares it, which is virtiofs or a backend in args",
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
        Launcher.PROXMOX: "`qm set {vmid} --delete allow-ksm` if it has that, or take mem-merge=off out of its args",
        Launcher.BARE: "take mem-merge=off out of -machine, and merge=off out of its memory backends",
    },
    Cause.PINNED: {
        Launcher.LIBVIRT: "`virsh edit {name}`: remove the <hostdev>, or the hostdev or vdpa <interface>",
        Launcher.PROXMOX: "`qm config {vmid}`: remove its hostpci devices",
        Launcher.BARE: "remove its vfio-pci or vhost-vdpa devices",
    },
}


_KEEP_OUT = {
    Launcher.LIBVIRT: "`virsh edit {name}`: add <memoryBacking><nosharepages/></memoryBacking>",
    Launcher.PROXMOX: "`qm set {vmid} --allow-ksm 0`, or before qemu-server 9.0.27 add -machine mem-merge=off to its"
    " args",
    Launcher.BARE: "add -machine mem-merge=off, and merge=off to its memory backends",
    Launcher.CLOUD_HYPERVISOR: "take mergeable=on out of --memory",
    Launcher.FIRECRACKER: "set MemoryKSM=no for the service that starts it",
}
# A platform makes the libvirt domain anew from its own settings, so the fix lies in those.
_IN_PLATFORMS = {
    "KubeVirt": {
        Cause.HUGETLBFS: "take domain.memory.hugepages out of its VirtualMachine",
        Cause.SHARED: "take the virtiofs filesystems and vhost-user interfaces out of its VirtualMachine",
        Cause.MERGE_OFF: "take domain.cpu.realtime, or a hook that adds <nosharepages/>, out of its VirtualMachine",
        Cause.PINNED: "take the hostDevices, gpus and SR-IOV interfaces out of its VirtualMachine",
    },
    "OpenStack": {
        Cause.HUGETLBFS: "resize it to a flavor without hw:mem_page_size",
        Cause.SHARED: "turn off file_backed_memory in nova.conf, or detach its shares and vhost-user ports",
        Cause.MERGE_OFF: "resize it to a flavor without hw:cpu_realtime",
        Cause.PINNED: "resize it to a flavor without pci_passthrough:alias, and detach its SR-IOV ports",
    },
}


def is_pinned(mappings: Sequence[Mapping], status_kib: dict[str, int]) -> bool:
    """Whether most of its mergeable memory is pinned. The kernel tells how much is, but not which pages.

    VFIO books its pins as locked memory, beside what mlock holds. KSM does merge the latter.
    """
    mlocked_kib = sum(len(mapping.span) for mapping in mappings if "lo" in mapping.flags) // 1024
    pinned_kib = status_kib.get("VmPin", 0) + max(0, status_kib.get("VmLck", 0) - mlocked_kib)
    return 0 < sum(mapping.anonymous_kib for mapping in mappings if mapping.mergeable) < 2 * pinned_kib


def reason_for(mapping: Mapping, guest: CommandLine | None, pinned: bool) -> Cause | None:
    # An SEV guest's RAM keeps its mergeable flag, and is pinned in a way that no counter shows.
    if guest and guest.encrypted:
        return Cause.ENCRYPTED
    if "ht" in mapping.flags:
        return Cause.HUGETLBFS
    if "ms" in mapping.flags:
        return Cause.MEMFD if mapping.path.startswith("/memfd:") else Cause.SHARED
    if not mapping.mergeable:
        return Cause.MERGE_OFF
    return Cause.PINNED if pinned else None


def _fix(reason: Cause, guest: CommandLine | None) -> str:
    if guest is None or reason not in _FIXES:
        return "none"
    if guest.launcher is Launcher.FIRECRACKER:
        return "none: Firecracker never asks KSM to merge"
    if guest.launcher is Launcher.CLOUD_HYPERVISOR:
        return "start it with mergeable=on in --memory, and without shared=on, hugepages=on or --device"
    if guest.platform:
        known = _IN_PLATFORMS.get(guest.platform, {})
        change = known.get(Cause.SHARED if reason is Cause.MEMFD else reason, "change that in the VM's settings")
        return f"in {guest.platform}, which would undo `virsh edit`: {change}. Then restart the VM there"
    return _in_its_terms(_FIXES[reason], guest)


def _in_its_terms(changes: dict[Launcher, str], guest: CommandLine) -> str:
    change = changes[guest.launcher].format(name=shlex.quote(guest.name or "NAME"), vmid=guest.vmid)
    return f"{change}. Then shut the VM down and start it again"


def how_to_keep_out(guest: CommandLine | None) -> str:
    """Say what would keep KSM from a VM, or from another process if `guest` is None."""
    if guest is None:
        return "set MemoryKSM=no for its service, or stop it"
    if guest.platform:
        return f"move it to another host: {guest.platform} would undo `virsh edit`"
    return _in_its_terms(_KEEP_OUT, guest)


def obstacles(mappings: Sequence[Mapping], guest: CommandLine | None, pinned: bool) -> list[Obstacle]:
    """Group the mappings that KSM cannot take by their cause, with the largest group first."""
    groups: list[Obstacle] = []
    for reason in Cause:
        if blocked := [mapping for mapping in mappings if reason_for(mapping, guest, pinned) is reason]:
            groups.append(
                {
                    "reason": reason.value,
                    "size_mib": round(sum(len(mapping.span) for mapping in blocked) / 2**20, 1),
                    "resident_mib": round(sum(mapping.resident_kib for mapping in blocked) / 1024, 1),
                    "cause": _CAUSES[reason],
                    "fix": _fix(reason, guest),
                }
            )
    return sorted(groups, key=lambda obstacle: -obstacle["size_mib"])
