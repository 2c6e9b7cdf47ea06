"""A plan with nothing left open. `resolve` makes it, once, and nothing edits it afterwards."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from lab.plan.factors import FACTORS, Level, Scope
from lab.plan.model import Plan
from lab.plan.states import Contrast
from lab.plan.values import Pairing
from lab.plan.workload import Serving, WorkloadFile


@dataclass(frozen=True, eq=False)
class PlannedSetting:
    """One combination of the factors' levels."""

    # As rows and the report name them: a workload by its name and a disk by its digest, never by a path.
    levels: Mapping[str, Level]
    # The whole plan at these levels, so that whatever applies a setting need not know whether it varies.
    plan: Plan
    serving: Serving

    @property
    def workload(self) -> WorkloadFile:
        return self.serving.workload

    @property
    def smt(self) -> str | None:
        """What the lab switches hyperthreading to. None if it leaves it alone."""
        return self.plan.smt[0] if self.plan.smt else None

    @property
    def concurrency(self) -> int:
        return self.plan.concurrency[0]

    @property
    def cores(self) -> int:
        assert self.plan.cores is not None
        return self.plan.cores

    @property
    def huge_pages(self) -> bool:
        return bool(self.plan.huge_pages)

    @property
    def memory_mib(self) -> int:
        return self.plan.memory or self.workload.spec.memory

    @property
    def fleet_levels(self) -> dict[str, Level]:
        """Cells that agree in these can be measured on one fleet."""
        return {key: level for key, level in self.levels.items() if FACTORS[key].scope >= Scope.BOOT}

    @property
    def idle_levels(self) -> dict[str, Level]:
        return {key: level for key, level in self.levels.items() if FACTORS[key].scope > Scope.LOAD}


@dataclass(frozen=True)
class Experiment:
    plan: Plan
    settings: tuple[PlannedSetting, ...]
    contrast: Contrast
    seed: int
    seed_was_drawn: bool
    pairing: Pairing
    pairing_reason: str

    def with_repeats(self, repeats: int) -> Self:
        return replace(self, plan=self.plan.model_copy(update={"repeats": repeats}))

    @property
    def pools(self) -> int:
        return 2 if self.pairing is Pairing.TWINS else 1

    @property
    def settings_by_fleet(self) -> list[list[PlannedSetting]]:
        groups: dict[tuple[Level, ...], list[PlannedSetting]] = {}
        for setting in self.settings:
            groups.setdefault(tuple(setting.fleet_levels.values()), []).append(setting)
        return list(groups.values())

    def merges_balancer(self, setting: PlannedSetting) -> bool:
        """Never under a RAM limit, where a page that it shared might be charged outside the limit."""
        return self.pairing is Pairing.TOGGLE and setting.plan.balancer_with_guests and not self.plan.ram_limit
