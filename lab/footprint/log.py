"""The lab's end of the file in which the plugin logs a guest's lines. plugin.c describes the layout."""

import os
from pathlib import Path

import numpy as np

from lab.errors import LabError
from lab.results.trace import LINES_PER_PAGE, MOST_LINES, Numbers
from lab.sandbox.namespaces import qemu_user

_LAYOUT = np.dtype(
    [("ram_start", "u8"), ("ram_bytes", "u8"), ("request", "u8"), ("count", "u8"), ("entries", "u4", MOST_LINES)]
)


class Log:
    def __init__(self, path: Path) -> None:
        """Make the file, which must be there before the guest starts."""
        self._file = np.memmap(path, _LAYOUT, "w+", shape=())
        os.chown(path, *qemu_user())
        # For each request, its first entry.
        self._starts: list[int] = []

    @property
    def count(self) -> int:
        return int(self._file["count"])

    def start(self, ram: range) -> None:
        """Have the plugin begin. `ram` is where QEMU has mapped the guest's RAM."""
        self._file["ram_start"] = ram.start
        self._file["ram_bytes"] = len(ram)
        self._file["request"] = 1

    def next_request(self) -> None:
        """All that the guest does from now until the next call belongs to one request."""
        self._starts.append(self.count)
        self._file["request"] += 1

    def read(self) -> tuple[list[Numbers], Numbers]:
        """The lines of each finished request in the order of first touch, and the pages that any of them wrote."""
        if self._starts[-1] > MOST_LINES:
            raise LabError(f"a guest's requests overflowed its log of {MOST_LINES:,} lines", "trace a lighter page")
        entries = np.array(self._file["entries"][: self._starts[-1]])
        requests = []
        for logged in np.split(entries // 2, self._starts)[1:-1]:
            # A line that is both read and written is logged twice.
            _, first_touches = np.unique(logged, return_index=True)
            requests.append(logged[np.sort(first_touches)])
        return requests, np.unique(entries[entries % 2 == 1] // 2 // LINES_PER_PAGE)
