"""A RAM limit: one cgroup v2 group for all web VMs, which is removed however the run ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lab import interrupts, process
from lab.control import journal
from lab.control.custody import Custody
from lab.errors import LabError
from lab.host import cgroup, swap, sysfs
from lab.host.cgroup import MIB
from lab.plan.values import Swap

# The VMs may use this share of the host's free swap. systemd-oomd starts killing when nine tenths are used.
SWAP_SHARE = 0.75


@dataclass(frozen=True)
class Limit:
    group: Path
    mib: int

    def set_aside(self, size_bytes: int) -> None:
        """Lower the limit by RAM that the VMs cause but that the kernel charges to nobody, such as KSM's records."""
        sysfs.write(self.group / "memory.max", self.mib * MIB - size_bytes)


@contextmanager
def _delegated_scope() -> Iterator[Path]:
    """Under systemd, groups may be made only in a unit that delegates them. It lasts as long as its one process."""
    # Outside system.slice and user.slice, whose memory pressure systemd-oomd acts on. Delegating the CPU controller too
    # would change how the VMs are scheduled.
    scope = ["systemd-run", "--scope", "--quiet", "--collect", "--slice=-.slice", "--property=Delegate=memory"]
    argv = [*scope, "--description=ksmlab's RAM limit", "sh", "-c", "echo; read _"]
    with process.running(argv, **process.PIPES) as waiter:
        if not process.first_line(waiter):
            waiter.kill()
            complaint = process.tail(waiter.communicate()[1].decode(errors="replace"))
            raise LabError(f"systemd gave no scope for the RAM limit\n{complaint}", "see `journalctl -e`")
        folder = cgroup.ROOT / (sysfs.PROC / f"{waiter.pid}/cgroup").read_text().partition("0::/")[2].strip()
        # A group with children that are limited may hold no process itself.
        (folder / "waiter").mkdir()
        sysfs.write(folder / "waiter/cgroup.procs", waiter.pid)
        sysfs.write(folder / "cgroup.subtree_control", "+memory")
        yield folder


def _bound_swap(group: Path, kind: Swap, most_mib: int) -> None:
    if kind is Swap.ZSWAP and not (group / "memory.zswap.current").exists():
        raise LabError("swap: this kernel does not charge zswap to a group", "use --swap host, or Linux 5.19 or later")
    devices = swap.devices()
    if devices or (group / "memory.swap.max").exists():
        allowed_mib = 0 if kind is Swap.OFF else min(most_mib, int(SWAP_SHARE * swap.free_on_disk_mib(devices)))
        sysfs.write(group / "memory.swap.max", allowed_mib * MIB)


@contextmanager
def limited(custody: Custody, mib: int, kind: Swap, most_swap_mib: int) -> Iterator[Limit]:
    """Make an empty group with the limit. Whatever joins it must end before the block does."""
    with interrupts.Cleanup() as cleanup:
        parent = cleanup.enter_context(_delegated_scope()) if cgroup.has_systemd() else cgroup.ROOT
        limit = Limit(parent / "ksmlab-guests", mib)
        custody.found.group = str(limit.group)
        custody.found.save()
        cleanup.callback(journal.remove_group, limit.group)
        journal.remove_group(limit.group)
        limit.group.mkdir()
        limit.set_aside(0)
        _bound_swap(limit.group, kind, most_swap_mib)
        if kind is not Swap.OFF:
            custody.switch_zswap(swap.ON if kind is Swap.ZSWAP else swap.OFF)
        yield limit
