"""What a run records about one of its settings."""

from lab.results.run import RunInfo
from lab.results.settings import Grid, Setting


def boots_own_disk(info: RunInfo, setting: Setting) -> bool:
    """Whether the web VMs boot the user's disk, and not one of the lab's guests."""
    if setting["guest"] == "disk":
        return True
    fleet = info.fleet_of(setting)
    return bool(fleet and fleet.disk)


def place_in(grid: Grid, setting: Setting) -> list[tuple[bool, int]]:
    """Sorts settings as the grid does, but for a level called `on`, which reports have always put first."""
    return [(setting[key] != "on", levels.index(setting[key])) for key, levels in grid.items()]
