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

    # The levels are spelt as in rows and the report: a workload by its name and a disk by its digest, never a path.
    levels: Mapping[str, Level]
    # This is the whole plan at these levels, so code that applies a key need not know whether the key varies.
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
        """The levels that are fixed at boot. Settings that agree in them can be measured on one fleet."""
        return {key: level for key, level in self.levels.items() if FACTORS[key].scope >= Scope.BOOT}

    @property
    def idle_levels(self) -> dict[str, Level]:
        """The levels that matter even without load, which leaves out those of the load itself."""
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
    # Under a RAM limit with no counts given, `plan.vms` holds every count that the search may try.
    finds_the_wall: bool = False
    # The plan left `swap` to the host, which cannot swap to disk.
    lacks_swap_disk: bool = False

    def with_repeats(self, repeats: int) -> Self:
        return replace(self, plan=self.plan.model_copy(update={"repeats": repeats}))

    @property
    def pools(self) -> int:
        """How many sets of web VMs a fleet has."""
        return 2 if self.pairing is Pairing.TWINS else 1

    @property
    def settings_by_fleet(self) -> list[list[PlannedSetting]]:
        """The settings, in groups that can each share a fleet."""
        groups: dict[tuple[Level, ...], list[PlannedSetting]] = {}
        for setting in self.settings:
            groups.setdefault(tuple(setting.fleet_levels.values()), []).append(setting)
        return list(groups.values())

    def merges_balancer(self, setting: PlannedSetting) -> bool:
        """Whether KSM may merge the balancer's pages too.

        Under a RAM limit it may not, because a page shared with the balancer might be charged outside the limit.
        """
        return self.pairing is Pairing.TOGGLE and setting.plan.balancer_with_guests and not self.plan.ram_limit
