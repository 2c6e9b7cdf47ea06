"""What is watched over time after the blocks, on a fleet of its own: a burst of writes, or the ramp of the saving."""

import logging
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

from lab.errors import FleetError
from lab.fleet.spec import Layout
from lab.plan.experiment import PlannedSetting
from lab.plan.factors import Level
from lab.results.files import scrub
from lab.results.run import Run
from lab.results.timelines import GivenUp
from lab.rig.protocol import BrokenFleet, RunningFleet
from lab.sweep import validity
from lab.sweep.progress import Step
from lab.sweep.sitting import Sitting

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Timeline(ABC):
    KIND: ClassVar[Literal["burst", "ramp"]]
    TITLE: ClassVar[str]

    setting: PlannedSetting
    label: str
    vms: int

    @property
    @abstractmethod
    def levels(self) -> dict[str, Level]:
        """Those under which its result is stored."""

    @abstractmethod
    def take(self, fleet: RunningFleet, run: Run) -> bool:
        """Fill an empty fleet, watch it and store the result. False asks for another fleet, though nothing failed."""

    def leave(self, fleet: RunningFleet, run: Run) -> None:
        planned_smt = run.info.planned_smt(self.setting.smt)
        if disturbances := validity.disturbances(fleet.leave(), self.setting.plan, planned_smt):
            raise FleetError(disturbances[0])


def take_until_valid(sitting: Sitting, timeline: Timeline) -> None:
    setting = timeline.setting
    problems: list[str] = []
    is_taken = False
    while not is_taken and sitting.tries.left(timeline):
        sitting.progress.step(Step(None, timeline.levels, timeline.vms), timeline.TITLE)
        try:
            with sitting.boot(setting, Layout(timeline.vms)) as fleet:
                is_taken = timeline.take(fleet, sitting.run)
        except FleetError as error:
            sitting.tries.fail(timeline)
            sitting.keep_consoles(BrokenFleet.of(error).consoles, "after a failure", setting)
            problems.append(scrub(error.message.splitlines()[0]))
            log.info("  that failed: %s", problems[-1])
    if not is_taken:
        given_up = GivenUp(
            kind=timeline.KIND, levels=timeline.levels, label=timeline.label, vms=timeline.vms, problems=problems
        )
        given_up.add_to(sitting.run.folder)
    sitting.progress.block_done()
