"""The kernel's KSM interface. Files are probed for, since kernels differ in which they have."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from lab.errors import LabError
from lab.host import sysfs

# In the order of restoring. A change of advisor_mode overwrites pages_to_scan, and `run` must see the rest in place.
SETTINGS = (
    *("advisor_max_cpu", "advisor_target_scan_time", "advisor_min_pages_to_scan", "advisor_max_pages_to_scan"),
    *("advisor_mode", "pages_to_scan", "sleep_millisecs", "smart_scan", "use_zero_pages", "max_page_sharing", "run"),
)
# The lab never writes this, but it shapes what merges.
OBSERVED = ("merge_across_nodes",)
STOP = "0"
SCAN = "1"
UNMERGE = "2"


@dataclass(frozen=True)
class Counters:
    pages_shared: int
    pages_sharing: int
    full_scans: int
    ksm_zero_pages: int | None
    pages_scanned: int | None
    general_profit: int | None

    @property
    def pages_saved(self) -> int:
        return self.pages_sharing + (self.ksm_zero_pages or 0)


def require_ksm(files: Collection[str]) -> None:
    if "run" not in files:
        raise LabError("this kernel has no KSM", "boot a kernel built with CONFIG_KSM=y, as the distributions' are")


class Ksm:
    def __init__(self, sys: Path = sysfs.SYS) -> None:
        self.folder = sys / "kernel/mm/ksm"

    def read(self, name: str) -> str | None:
        text = sysfs.optional(f"{self.folder}/{name}")
        return None if text is None else sysfs.selected(text)

    def settings(self) -> dict[str, str]:
        return {name: value for name in SETTINGS + OBSERVED if (value := self.read(name)) is not None}

    def counters(self) -> Counters:
        values: list[Any] = [sysfs.optional_int(f"{self.folder}/{field.name}") for field in fields(Counters)]
        return Counters(*values)

    def records_bytes(self) -> int:
        """KSM keeps 64 bytes for each page that it has scanned."""
        kinds = ("pages_shared", "pages_sharing", "pages_unshared", "pages_volatile")
        return 64 * sum(int(self.read(kind) or 0) for kind in kinds)

    def apply(self, wanted: Mapping[str, str]) -> None:
        """Write the settings that this kernel has and that differ, in a safe order."""
        for name in SETTINGS:
            advised = name == "pages_to_scan" and self.read("advisor_mode") not in (None, "none")
            if name in wanted and self.read(name) not in (None, wanted[name]) and not advised:
                self._write(name, wanted[name])

    def _write(self, name: str, value: str) -> None:
        # max_page_sharing is busy while any page is merged, and for a moment while a process that had one exits.
        for _ in range(20 if name == "max_page_sharing" else 0):
            with suppress(LabError):
                return sysfs.write(self.folder / name, value)
            time.sleep(0.1)
        return sysfs.write(self.folder / name, value)

    def run(self, mode: str) -> None:
        self.apply({"run": mode})
