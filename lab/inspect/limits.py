"""What bounds the VMs' memory beside the host's RAM: the limits of the cgroups that they live in."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lab.host import sysfs
from lab.inspect.processes import Process

# systemd, libvirt and Kubernetes make such a group for each VM. Its limit says nothing of the next VM.
_GROUP_OF_A_VM = re.compile(r"\.(scope|service|libvirt-qemu)(/|$)|pod[0-9a-f]{8}")


@dataclass(frozen=True)
class Limit:
    # This is the cgroup's path, or None for the host's RAM.
    group: str | None
    free_mib: int
    members: Sequence[Process]
    # This much of what is free must be left to the host itself.
    margin_mib: int = 0

    @property
    def saved_mib(self) -> float:
        return sum(process.saved_kib for process in self.members) / 1024

    @property
    def owed_mib(self) -> float:
        """The RAM that the members may yet claim, as they grow and come back from swap."""
        return sum(process.untouched_kib + process.swapped_kib for process in self.members) / 1024

    @property
    def spare_mib(self) -> float:
        """What would be left if nothing were merged, and every VM had all of its RAM."""
        return self.free_mib - self.margin_mib - self.saved_mib - self.owed_mib


def _groups(pid: int, root: Path) -> list[Path]:
    """The process's memory cgroup and all above it, as paths under /sys/fs/cgroup."""
    text = sysfs.text_of(root / f"proc/{pid}/cgroup")
    # In cgroup v1 the memory controller has a folder of its own. In v2 the line names no controller.
    line = re.search(r":(memory):/(.*)", text) or re.search(r"0:():/(.*)", text)
    group = Path(*line.groups()) if line else Path()
    return [group, *group.parents]


def _free_mib(folder: Path) -> int | None:
    """What a group can still take, or None if it has no limit. The files that it caches would give way."""
    texts = [sysfs.text_of(folder / f"memory.{name}") for name in ("max", "high", "limit_in_bytes")]
    limits = [int(text) for text in texts if text.isdecimal()]
    if not limits:
        return None
    used = int(sysfs.text_of(folder / "memory.current") or sysfs.text_of(folder / "memory.usage_in_bytes"))
    stat = sysfs.table_of(folder / "memory.stat")
    cached = sum(stat.get(f"total_{name}", stat.get(name, 0)) for name in ("active_file", "inactive_file"))
    return max(0, min(limits) - used + cached) // 2**20


def cgroup_limits(vms: Sequence[Process], running: Sequence[Process], root: Path) -> Iterator[Limit]:
    """The limits that one more of these VMs would meet. It is taken to start in the groups that hold most of them."""
    members = defaultdict(list)
    for process in running:
        for group in _groups(process.pid, root):
            members[group].append(process)
    for group, processes in members.items():
        holds_most = 2 * sum(vm in processes for vm in vms) > len(vms)
        is_shared = len(processes) > 1 or not _GROUP_OF_A_VM.search(str(group))
        if holds_most and is_shared and (free_mib := _free_mib(root / "sys/fs/cgroup" / group)) is not None:
            yield Limit(str(Path("/", group)), free_mib, processes)
