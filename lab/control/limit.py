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


@dataclass
class Limit:
    """The limit also covers the RAM that the VMs cause but that the kernel charges to nobody."""

    group: Path
    mib: int
    # The size of zram's pool before the VMs started. None if they do not swap to zram.
    zram_before_bytes: int | None = None
    ksm_records_bytes: int = 0

    def enforce(self) -> None:
        """Give the group what KSM's records and zram's pool leave of the limit."""
        set_aside = self.ksm_records_bytes
        if self.zram_before_bytes is not None:
            set_aside += max(0, swap.zram_bytes() - self.zram_before_bytes)
        sysfs.write(self.group / "memory.max", max(0, self.mib * MIB - set_aside))


@contextmanager
def _delegated_scope() -> Iterator[Path]:
    """Under systemd, groups may be made only in a unit that delegates them. It lasts as long as its one process."""
    # Outside system.slice and user.slice, whose memory pressure systemd-oomd acts on. Delegating the CPU controller too
    # would change how the VMs are scheduled.
    scope = ["systemd-run", "--scope", "--quiet", "--collect", "--slice=-.slice", "--property=Delegate=memory"]
    argv = [*scope, "--description=ksmlab's RAM limit", "sh", "-c", "echo; read _"]
    with process.running(argv) as waiter:
        if not process.next_line(waiter):
            waiter.kill()
            complaint = process.tail(waiter.communicate()[1].decode(errors="replace"))
            raise LabError(f"systemd gave no scope for the RAM limit\n{complaint}", "see `journalctl -e`")
        folder = cgroup.ROOT / (sysfs.PROC / f"{waiter.pid}/cgroup").read_text().partition("0::/")[2].strip()
        # A group with children that are limited may hold no process itself.
        (folder / "waiter").mkdir()
        sysfs.write(folder / "waiter/cgroup.procs", waiter.pid)
        sysfs.write(folder / "cgroup.subtree_control", "+memory")
        yield folder


def _bound_swap(limit: Limit, level: Swap, most_mib: int) -> None:
    if level is Swap.ZSWAP:
        pool = limit.group / "memory.zswap.max"
        if not pool.exists():
            raise LabError("swap: this kernel does not charge zswap to a group", "use --swap host, or Linux 5.19")
        # As on a host of the limit's size. Otherwise the pool could fill the group, and no page would go to disk.
        sysfs.write(pool, limit.mib * MIB * swap.zswap_pool_percent() // 100)
    devices = swap.devices()
    if devices or (limit.group / "memory.swap.max").exists():
        free_mib = 0 if level is Swap.OFF else swap.free_first_mib(devices, in_zram=level is Swap.ZRAM)
        sysfs.write(limit.group / "memory.swap.max", min(most_mib, int(SWAP_SHARE * free_mib)) * MIB)


@contextmanager
def limited(custody: Custody, mib: int, level: Swap, most_swap_mib: int) -> Iterator[Limit]:
    """Make an empty group with the limit. Whatever joins it must end before the block does."""
    with interrupts.Cleanup() as cleanup:
        parent = cleanup.enter_context(_delegated_scope()) if cgroup.has_systemd() else cgroup.ROOT
        limit = Limit(parent / "ksmlab-guests", mib, swap.zram_bytes() if level is Swap.ZRAM else None)
        custody.found.group = str(limit.group)
        custody.found.save()
        cleanup.callback(journal.remove_group, limit.group)
        journal.remove_group(limit.group)
        limit.group.mkdir()
        limit.enforce()
        _bound_swap(limit, level, most_swap_mib)
        if level is not Swap.OFF:
            custody.switch_zswap(swap.ON if level is Swap.ZSWAP else swap.OFF)
        yield limit
