"""Watch the guests under a RAM limit for a lack of memory, and keep other things from being charged to them."""

import contextlib
import os
import signal
import threading
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from lab.host import cgroup, memory
from lab.host.cgroup import Charge
from lab.rig.evidence import Shortage

EVERY_S, WINDOW_S = 0.5, 8
# Guests that wait for this much of the time and gain less memory than this get nowhere. One that waits while others
# are swapped out for it does gain.
THRASHING_PERCENT, PROGRESS_MIB = 50, 8


def is_thrashing(first: Charge, last: Charge) -> bool:
    gained_mib = (last.anonymous_mib + last.swap_mib) - (first.anonymous_mib + first.swap_mib)
    has_lasted = last.at_s - first.at_s >= WINDOW_S
    return has_lasted and last.stall_percent(first) >= THRASHING_PERCENT and gained_mib < PROGRESS_MIB


class Watch:
    def __init__(self, group: Path) -> None:
        self.group = group
        self.ends_thrashing = True
        self._recent = deque([cgroup.charge(group)], maxlen=round(WINDOW_S / EVERY_S) + 1)
        self._ended_by: Shortage | None = None

    def shortage(self) -> Shortage:
        """Over the last few seconds."""
        now = cgroup.charge(self.group)
        return self._ended_by or Shortage(now.kills, now.stall_percent(self._recent[0]), now.charged_mib)

    def look(self) -> None:
        """Guests that thrash are ended, which ends whatever waits for them, libvirt too."""
        self._recent.append(cgroup.charge(self.group))
        if self.ends_thrashing and not self._ended_by and is_thrashing(self._recent[0], self._recent[-1]):
            self._ended_by = self.shortage()
            for pid in cgroup.members(self.group):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def watching(group: Path) -> Iterator[Watch]:
    watch, over = Watch(group), threading.Event()

    def keep_looking() -> None:
        while not over.wait(EVERY_S):
            watch.look()

    thread = threading.Thread(target=keep_looking, daemon=True)
    thread.start()
    try:
        yield watch
    finally:
        over.set()
        thread.join()


def read_ahead(image: Path, qemu_pid: int) -> None:
    """Cached files are charged to whoever read them first. QEMU's code and the image must not be the guests'."""
    mapped = {Path(mapping.path) for mapping in memory.mappings_of(qemu_pid)}
    for path in (*image.iterdir(), *mapped):
        if path.is_absolute() and path.is_file():
            with path.open("rb") as file:
                while file.read(1 << 20):
                    pass
