"""Watch the VMs under a RAM limit for a lack of memory, and keep other things from being charged to them."""

import contextlib
import os
import signal
from collections import deque
from pathlib import Path

from lab.control.limit import Limit
from lab.host import cgroup, memory
from lab.host.cgroup import Charge
from lab.rig.evidence import Shortage

EVERY_S = 0.5
WINDOW_S = 8
# VMs thrash if they wait for memory for this share of the time and gain less than this much of it. Waiting alone is
# not enough, because a VM also waits while others are swapped out to make room for it.
THRASHING_PERCENT = 50
PROGRESS_MIB = 8


def is_thrashing(first: Charge, last: Charge) -> bool:
    gained_mib = (last.anonymous_mib + last.swap_mib) - (first.anonymous_mib + first.swap_mib)
    has_lasted = last.at_s - first.at_s >= WINDOW_S
    return has_lasted and last.stall_percent(first) >= THRASHING_PERCENT and gained_mib < PROGRESS_MIB


class Watch:
    def __init__(self, limit: Limit) -> None:
        self._limit = limit
        self.group = limit.group
        self.ends_thrashing = True
        self._recent = deque([cgroup.charge(self.group)], maxlen=round(WINDOW_S / EVERY_S) + 1)
        self._ended_by: Shortage | None = None

    def shortage(self) -> Shortage:
        """Tell how the VMs have fared in the last few seconds, or in those before they were killed for thrashing."""
        now = cgroup.charge(self.group)
        return self._ended_by or Shortage(now.kills, now.stall_percent(self._recent[0]), now.charged_mib)

    def look(self) -> None:
        """Take a reading, and kill the VMs if they thrash. That frees whatever waits for them, libvirt too."""
        if self._limit.zram_before_bytes is not None:
            self._limit.enforce()
        self._recent.append(cgroup.charge(self.group))
        if self.ends_thrashing and not self._ended_by and is_thrashing(self._recent[0], self._recent[-1]):
            self._ended_by = self.shortage()
            for pid in cgroup.members(self.group):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def read_ahead(image: Path, qemu_pid: int) -> None:
    """Read QEMU's code and the image now, since cached files are charged to the group that reads them first."""
    mapped = {Path(mapping.path) for mapping in memory.mappings_of(qemu_pid)}
    for path in (*image.iterdir(), *mapped):
        if path.is_absolute() and path.is_file():
            with path.open("rb") as file:
                while file.read(1 << 20):
                    pass
