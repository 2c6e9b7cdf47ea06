"""The kernel's KSM interface. Files are probed for, since kernels differ in which they have."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lab.host import sysfs

# In the order of restoring. A change of advisor_mode overwrites pages_to_scan, and `run` must see the rest in place.
SETTINGS = ("advisor_mode", "pages_to_scan", "sleep_millisecs", "smart_scan", "use_zero_pages", "run")
# The lab never writes these, but they shape what merges.
OBSERVED = ("max_page_sharing", "merge_across_nodes")
STOP, SCAN, UNMERGE = "0", "1", "2"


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


class Ksm:
    def __init__(self, sys: Path = sysfs.SYS) -> None:
        self.folder = sys / "kernel/mm/ksm"

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def settings(self) -> dict[str, str]:
        names = [name for name in SETTINGS + OBSERVED if self.has(name)]
        return {name: sysfs.selected((self.folder / name).read_text().strip()) for name in names}

    def counters(self) -> Counters:
        always = [int((self.folder / name).read_text()) for name in ("pages_shared", "pages_sharing", "full_scans")]
        newer = [sysfs.optional_int(self.folder / n) for n in ("ksm_zero_pages", "pages_scanned", "general_profit")]
        return Counters(always[0], always[1], always[2], *newer)

    def apply(self, wanted: Mapping[str, str]) -> None:
        """Write the settings that this kernel has and that differ, in a safe order."""
        for name in SETTINGS:
            now = self.settings()
            advised = name == "pages_to_scan" and now.get("advisor_mode", "none") != "none"
            if name in wanted and name in now and now[name] != wanted[name] and not advised:
                sysfs.write(self.folder / name, wanted[name])

    def run(self, mode: str) -> None:
        self.apply({"run": mode})
