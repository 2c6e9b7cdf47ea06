"""Time the saving as a host would see it after turning KSM on."""

from dataclasses import dataclass

from lab.analysis.density import climbs_of
from lab.errors import FleetError
from lab.plan.arms import Arm
from lab.plan.experiment import Cell, Experiment
from lab.plan.values import Swap
from lab.results.run import Run
from lab.results.timelines import Ramp
from lab.rig.evidence import Sample
from lab.rig.protocol import RunningFleet
from lab.sweep import validity
from lab.sweep.timeline import sample_until

SHARE = 0.9
# Looser than for an arm: the last pages cannot move the time to 90%, and a slow pass is dear.
LEVEL_TOLERANCE = 0.02
# smart_scan skips a page for up to 8 passes, so only a longer plateau is sure to be the end.
SURE_PASSES = 10
# Where passes are slow, one level pass is taken on trust once it has lasted this long.
HASTY_S = 10


def is_level(samples: list[Sample], *, patient: bool) -> bool:
    """ksmd may split only one huge page in a pass. That frees its zeros, which no counter of KSM shows."""
    start = samples[0]
    # The first sample after each pass. The first pass only takes checksums, so it starts no plateau.
    ends = {one.full_scans: one for one in reversed(samples) if one.full_scans > start.full_scans + 1}
    if not ends:
        return False
    last = ends[max(ends)]
    most_mib = last.ram_mib + LEVEL_TOLERANCE * abs(start.ram_mib - last.ram_mib)
    first = ends[min(scans for scans, one in ends.items() if one.ram_mib <= most_mib and one.huge_mib <= last.huge_mib)]
    return last.full_scans - first.full_scans >= SURE_PASSES or (not patient and last.at_s - first.at_s >= HASTY_S)


@dataclass
class RampTimeline:
    cell: Cell
    title: str = "timing the saving at the scanner's own speed"
    # Set once a plateau has turned out to be false.
    patient: bool = False

    def vms(self, run: Run) -> int:
        """Under a RAM limit, as many as fit unmerged."""
        if not self.cell.plan.ram_limit:
            return max(self.cell.plan.vms)
        unmerged = (one for one in climbs_of(run) if one.arm is Arm.OFF and one.is_of(self.cell.levels, one.label))
        return min((one.fits for one in unmerged), default=0)

    def take(self, fleet: RunningFleet, run: Run) -> bool:
        fleet.resize(self.vms(run))
        plan, start = self.cell.plan, fleet.sample()
        settings = fleet.start_scanning(self.cell)
        samples = sample_until(fleet, start, plan.ramp_limit_seconds, lambda seen: is_level(seen, patient=self.patient))
        for disturbance in validity.disturbances(fleet.leave(), plan):
            raise FleetError(disturbance)
        fleet.enter(Arm.MERGED, self.cell)
        saving_mib = start.ram_mib - fleet.sample().ram_mib
        reached = next((one for one in samples if start.ram_mib - one.ram_mib >= SHARE * saving_mib > 0), None)
        if not (reached or self.patient or samples[-1].at_s - start.at_s >= plan.ramp_limit_seconds):
            self.patient = True
            return False
        seconds = cpu_percent = None
        if reached:
            seconds = round(reached.at_s - start.at_s, 2)
            cpu_percent = round(100 * (reached.ksmd_cpu_s - start.ksmd_cpu_s) / seconds, 2)
        ramp = Ramp(
            levels=self.cell.idle_levels,
            vms=fleet.vms,
            settings=settings,
            curve=[(round(one.at_s - start.at_s, 2), round(start.ram_mib - one.ram_mib, 2)) for one in samples],
            saving_mib=round(saving_mib, 2),
            seconds_to_90_percent=seconds,
            limit_seconds=plan.ramp_limit_seconds,
            ksmd_cpu_percent=cpu_percent,
        )
        ramp.add_to(run.folder)
        return True


def missing(experiment: Experiment, run: Run | None) -> list[RampTimeline]:
    """One for each way in which an idle fleet is scanned."""
    plan = experiment.plan
    if not plan.ramp_limit_seconds or Arm.SCANNING not in plan.arms.values():
        return []
    done = [ramp.levels for ramp in Ramp.read(run.folder)] if run else []
    cells = {tuple(cell.idle_levels.values()): cell for cell in experiment.cells if cell.idle_levels not in done}
    # ksmd never sees a page that is in swap.
    return [RampTimeline(cell) for cell in cells.values() if cell.plan.swap == Swap.OFF]
