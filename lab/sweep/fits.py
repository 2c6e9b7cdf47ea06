"""Under a RAM limit: how VMs are admitted, and the rule for whether they fit."""

from lab.plan.experiment import PlannedSetting
from lab.plan.model import Plan
from lab.plan.states import State
from lab.results.row import FailedBy
from lab.rig.evidence import FleetFacts, Shortage
from lab.rig.protocol import RunningFleet


def admit(fleet: RunningFleet, setting: PlannedSetting, state: State, vms: int) -> FleetFacts:
    """Add VMs one at a time, each after the one before it has been warmed and, with KSM, merged."""
    for count in range(fleet.vms + 1, vms):
        fleet.resize(count)
        if state.treatment.merges:
            fleet.enter(state, setting)
            fleet.leave()
    return fleet.resize(vms)


def failed_by(shortage: Shortage, plan: Plan, *, booted: bool, answered: bool) -> FailedBy | None:
    """None if RAM was not short. Any trouble then has another cause, such as a lack of CPU, and is no result."""
    if shortage.kills:
        return FailedBy.KILLED
    if shortage.stall_percent <= plan.max_stall_percent:
        return None
    if not booted:
        return FailedBy.NO_BOOT
    return FailedBy.STALLED if answered else FailedBy.NO_ANSWER
