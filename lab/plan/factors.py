"""The plan keys that can vary within a run. The schedule, the rows, the export and the report all read this table."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

Level = str | int | bool | None


class Scope(IntEnum):
    """What must be redone when a factor changes. Each includes those before it."""

    LOAD = 1
    STATE = 2
    BOOT = 3
    IMAGE = 4


@dataclass(frozen=True)
class Factor:
    key: str
    kind: type
    scope: Scope
    title: str
    unit: str = ""
    # Such a factor has an effect only while ksmd runs.
    needs_scanning: bool = False

    def spell_level(self, level: Level) -> str:
        if isinstance(level, bool):
            return "on" if level else "off"
        if level is None:
            return "not set"
        if level == "":
            return "none"
        return f"{level} {self.unit}".rstrip()

    def spell(self, level: Level) -> str:
        return f"{self.title} {self.spell_level(level)}"


FACTORS = {
    factor.key: factor
    for factor in (
        Factor("workload", str, Scope.IMAGE, "workload"),
        Factor("guest", str, Scope.IMAGE, "guest"),
        Factor("release", str, Scope.IMAGE, "release"),
        Factor("disk", str, Scope.IMAGE, "disk"),
        Factor("smt", str, Scope.BOOT, "hyperthreading"),
        Factor("memory", int, Scope.BOOT, "guest RAM", "MiB"),
        Factor("vcpus", int, Scope.BOOT, "vCPUs"),
        Factor("unique_mib", int, Scope.BOOT, "own data", "MiB"),
        Factor("common_mib", int, Scope.BOOT, "common data", "MiB"),
        Factor("kernel_args", str, Scope.BOOT, "kernel arguments"),
        Factor("huge_pages", bool, Scope.BOOT, "huge pages"),
        Factor("cores", int, Scope.BOOT, "cores"),
        Factor("balancer_with_guests", bool, Scope.BOOT, "balancer with guests"),
        Factor("ram_limit", int, Scope.BOOT, "RAM limit", "MiB"),
        Factor("swap", str, Scope.BOOT, "swap"),
        Factor("free_page_reporting", bool, Scope.BOOT, "free page reporting"),
        Factor("use_zero_pages", bool, Scope.STATE, "use_zero_pages"),
        Factor("max_page_sharing", int, Scope.STATE, "max_page_sharing"),
        Factor("pages_to_scan", int, Scope.STATE, "pages_to_scan", needs_scanning=True),
        Factor("sleep_millisecs", int, Scope.STATE, "sleep_millisecs", needs_scanning=True),
        Factor("advisor_mode", str, Scope.STATE, "advisor_mode", needs_scanning=True),
        Factor("advisor_max_cpu", int, Scope.STATE, "advisor_max_cpu", needs_scanning=True),
        Factor("advisor_target_scan_time", int, Scope.STATE, "advisor_target_scan_time", needs_scanning=True),
        Factor("advisor_min_pages_to_scan", int, Scope.STATE, "advisor_min_pages_to_scan", needs_scanning=True),
        Factor("advisor_max_pages_to_scan", int, Scope.STATE, "advisor_max_pages_to_scan", needs_scanning=True),
        Factor("concurrency", int, Scope.LOAD, "concurrency"),
        Factor("tool", str, Scope.LOAD, "tool"),
        Factor("keep_alive", bool, Scope.LOAD, "keep-alive"),
    )
}
# These factors are KSM's own settings.
KSM_KEYS = tuple(key for key, factor in FACTORS.items() if factor.scope is Scope.STATE)
# These plan keys hold lists themselves, so their levels stand there and not under [vary].
LISTED = ("smt", "concurrency")


def spell(levels: Mapping[str, Level]) -> str:
    """Name a setting for a reader, such as "guest debian, vCPUs 2". Imported rows may have keys of their own."""
    return ", ".join(
        FACTORS[key].spell(level) if key in FACTORS else f"{key} {level or 'unknown'}" for key, level in levels.items()
    )
