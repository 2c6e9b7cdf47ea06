"""run.json: what a run says of its plan, its host and its fleets."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import Field

from lab import __version__
from lab.errors import BadInput
from lab.plan.factors import FACTORS, LISTED, Level
from lab.plan.states import Contrast
from lab.plan.workload import DISK
from lab.results.row import Row
from lab.results.settings import Grid, Levels, Setting, levels_from_rows, planned_grid, stated_level
from lab.results.stored import Count, Stored, Whole

FORMAT = 4


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class FleetInfo(Stored):
    levels: dict[str, Level]
    image: dict[str, str]
    placement: dict[str, list[int] | int | None]
    # These are the caches of the cores on which the web VMs run.
    caches_kib: dict[str, Whole]
    kernel_args: str
    memory_mib: Count
    balancer_merged: bool
    # This names the user's own disk by its digest. The image and the kernel arguments are then the balancer's alone.
    disk: dict[str, str | int | None] | None = None


class RunInfo(Stored):
    """run.json. The plan is kept as plain values, so a run opens whatever later releases ask of a plan."""

    format: int = FORMAT
    ksmlab: str = __version__
    # This is the commit of the lab's checkout, with "+changes" if its files differed. Without a checkout it is None.
    commit: str | None = None
    imported: bool = False
    started: str = Field(default_factory=now)
    plan: dict[str, Any] = Field(default_factory=dict)
    contrast: Contrast = Contrast()
    seed: int | None = None
    measurements: Whole | None = None
    accel: str | None = None
    accel_reason: str | None = None
    host: dict[str, Any] = Field(default_factory=dict)
    versions: dict[str, str | None] = Field(default_factory=dict)
    image: dict[str, str] = Field(default_factory=dict)
    placement: dict[str, Any] = Field(default_factory=dict)
    kernel_args: str | None = None
    ksm_found: dict[str, str] = Field(default_factory=dict)
    pairing_reason: str | None = None
    # What the lab warned of as the run began or was resumed, each perhaps with its fix on a second line.
    warnings: list[str] = Field(default_factory=list)
    # One for each combination of the factors that need a fleet of their own. The fields above describe the first.
    fleets: list[FleetInfo] = Field(default_factory=list)
    # Whether every block has had its attempts. None where a run does not say.
    finished: bool | None = None
    # How often it was made longer after it had an interval.
    extensions: Annotated[int, Field(ge=0, le=10_000)] = 0
    # The levels of each key that varies, and the level of each that does not. Together they give a row's setting.
    grid: Grid = Field(default_factory=dict)
    fixed: Levels = Field(default_factory=dict)

    @property
    def host_has_huge_pages(self) -> bool:
        return self.host.get("transparent_huge_pages") != "never" and not self.host.get("private_kernel")

    def with_levels(self, rows: Sequence[Row]) -> Self:
        """Returns a copy with `grid` and `fixed` filled in. The rows count only in an imported run."""
        grid = planned_grid(self.plan)
        if self.imported:
            grid, fixed = levels_from_rows(rows, grid)
        else:
            fixed = {key: level for key, level in self._settled().items() if key not in grid and level is not None}
        return self.model_copy(update={"grid": grid, "fixed": fixed})

    def _settled(self) -> Levels:
        """Each factor as the plan has it, with what the plan left to the host or the workload filled in."""
        levels: Levels = {key: self.plan.get(key) for key in (*FACTORS, "pairing")}
        levels |= {key: self.plan[key][0] for key in LISTED if self.plan.get(key)}
        levels["accel"] = self.accel
        levels["smt"] = self.planned_smt((self.plan.get("smt") or [None])[0])
        if not levels["ram_limit"]:
            levels["swap"] = None
        if self.fleets and all(fleet.disk for fleet in self.fleets):
            levels["guest"] = DISK
        sizes_mib = {fleet.memory_mib for fleet in self.fleets}
        if len(sizes_mib) == 1:
            levels["memory"] = sizes_mib.pop()
        return levels

    def setting_of(self, row: Row) -> Setting:
        varied = {key: stated_level(row, key) for key in self.grid}
        for key, level in varied.items():
            if level not in self.grid[key]:
                raise BadInput(
                    f"a row has {key} {str(level)[:40]}, which is not among the levels in run.json",
                    "mend or remove that line of points.jsonl",
                )
        return Setting.with_levels(self.fixed | varied)

    def planned_smt(self, switched_to: str | None) -> str | None:
        """A plan that leaves hyperthreading alone is measured with it as the run found it."""
        return switched_to or self.host.get("smt")

    def fleet_of(self, setting: Setting) -> FleetInfo | None:
        return next((fleet for fleet in self.fleets if setting.levels(fleet.levels) == fleet.levels), None)

    def guest_mib(self, setting: Setting) -> int | None:
        """A web VM's RAM. Unlike `setting["memory"]`, this is known also where it comes with a varied workload."""
        if fleet := self.fleet_of(setting):
            return fleet.memory_mib
        stated = setting["memory"]
        return stated if isinstance(stated, int) else None
