"""What a cgroup v2 group holds of RAM and swap, and whether this host can limit one."""

import re
import time
from dataclasses import dataclass
from pathlib import Path

from lab.host import swap, sysfs

ROOT = sysfs.SYS / "fs/cgroup"
MIB = 1 << 20
_NO_LIMIT = 1 << 62
# The kernel lets a few changes to memory.stat wait for up to 2 s.
STAT_LAG_S = 2.2


@dataclass(frozen=True)
class Charge:
    """A group at one moment."""

    at_s: float
    limit_mib: float
    # All that counts against the limit, zswap's compressed pages too.
    charged_mib: float
    anonymous_mib: float
    swap_limit_mib: float
    # What has left the VMs' RAM for swap; and the RAM that zswap takes to hold its part of that.
    swap_mib: float
    zswap_mib: float
    zswap_is_on: bool
    # These two only grow: the time in which any member waited for memory, and the members killed for lack of it.
    stalled_s: float
    kills: int
    # These two only grow as well: the faults that began any read, and the pages that came back from a swap device.
    major_faults: int = 0
    swapped_in_pages: int = 0
    # The whole host's.
    zram_mib: float = 0

    def device_reads(self, earlier: "Charge") -> int:
        """How often a member has waited for a swap device since then, at most.

        Faults also count reads of files and of zswap, and pages also count those that were read ahead.
        """
        if not (self.swap_mib or earlier.swap_mib):
            return 0
        return max(0, min(self.major_faults - earlier.major_faults, self.swapped_in_pages - earlier.swapped_in_pages))

    def stall_percent(self, earlier: "Charge") -> float:
        return min(100, 100 * (self.stalled_s - earlier.stalled_s) / max(self.at_s - earlier.at_s, 1e-3))


def stalled_s(group: Path) -> float:
    """Return the total time for which any member of the group has waited for memory."""
    match = re.match(r"some .* total=(\d+)", (group / "memory.pressure").read_text())
    assert match
    return int(match[1]) / 1e6


def members(group: Path) -> set[int]:
    return set(map(int, (group / "cgroup.procs").read_text().split()))


def _swapped_in_pages(stat: dict[str, int]) -> int:
    """Linux counts them for a group from 6.13. Before that, they are all that came back less what needed no device."""
    if "pswpin" in stat:
        return stat["pswpin"]
    from_anywhere = stat.get("workingset_refault_anon", stat["pgmajfault"])
    return from_anywhere - stat.get("zswpin", 0) - stat.get("swpin_zero", 0)


def charge(group: Path) -> Charge:
    def mib(name: str) -> float:
        """A kernel without swap, or without zswap, lacks their files."""
        text = sysfs.optional(group / f"memory.{name}") or "0"
        return (_NO_LIMIT if text == "max" else int(text)) / MIB

    stat = sysfs.table_of(group / "memory.stat")
    return Charge(
        at_s=time.monotonic(),
        limit_mib=mib("max"),
        charged_mib=mib("current"),
        anonymous_mib=stat["anon"] / MIB,
        swap_limit_mib=mib("swap.max"),
        swap_mib=mib("swap.current"),
        zswap_mib=mib("zswap.current"),
        zswap_is_on=swap.zswap_switch() == swap.ON,
        stalled_s=stalled_s(group),
        kills=sysfs.table_of(group / "memory.events")["oom_kill"],
        major_faults=stat["pgmajfault"],
        swapped_in_pages=_swapped_in_pages(stat),
        zram_mib=swap.zram_bytes() / MIB,
    )


def has_systemd(root: Path = Path("/")) -> bool:
    return (root / "run/systemd/system").is_dir()


def why_no_limit(root: Path) -> str | None:
    offered = sysfs.optional(root / "sys/fs/cgroup/cgroup.controllers")
    if offered is None:
        return f"{ROOT} is not cgroup v2"
    if "memory" not in offered.split():
        return "its cgroup v2 has no memory controller"
    # systemd turns the controller on for a unit that asks for it.
    if not has_systemd(root) and "memory" not in (root / "sys/fs/cgroup/cgroup.subtree_control").read_text():
        return f"the memory controller is not turned on in {ROOT}/cgroup.subtree_control"
    try:
        (root / "proc/pressure/memory").read_text()
    except OSError:
        return "its kernel does not report memory pressure (some do if booted with psi=1)"
    return None
