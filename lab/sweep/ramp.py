"""Time the saving as a host would see it after turning KSM on."""

from lab.plan.experiment import Experiment, PlannedSetting
from lab.plan.factors import Level
from lab.plan.states import State
from lab.plan.values import Swap
from lab.results.run import Run
from lab.results.timelines import Ramp
from lab.rig.evidence import Sample
from lab.rig.protocol import RunningFleet
from lab.sweep.timeline import Timeline

SHARE = 0.9
# Looser than for a state: the last pages cannot move the time to 90%, and a slow pass is dear.
LEVEL_TOLERANCE = 0.02
# smart_scan skips a page for up to 8 passes, so only a longer plateau is sure to be the end.
SURE_PASSES = 10
# Where passes are slow, one level pass is taken on trust once it has lasted this long.
HASTY_S = 10
# Samples grow sparser, so that a moment is seen at most this much too late.
LATE_SHARE = 0.03
LATE_S = 0.1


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


class RampTimeline(Timeline):
    KIND = "ramp"
    TITLE = "timing the saving at the scanner's own speed"
    # Set once a plateau has turned out to be false.
    patient = False

    @property
    def levels(self) -> dict[str, Level]:
        return self.setting.idle_levels

    def _sample_until_level(self, fleet: RunningFleet, start: Sample) -> list[Sample]:
        limit_s = self.setting.plan.ramp_limit_seconds
        samples = [start]
        elapsed_s = 0.0
        while elapsed_s < limit_s and not is_level(samples, patient=self.patient):
            samples.append(fleet.sample(after_s=min(max(LATE_S, LATE_SHARE * elapsed_s), limit_s - elapsed_s)))
            elapsed_s = samples[-1].at_s - start.at_s
        return samples

    def take(self, fleet: RunningFleet, run: Run) -> bool:
        plan = self.setting.plan
        fleet.resize(self.vms)
        start = fleet.sample()
        settings = fleet.start_scanning(self.setting)
        samples = self._sample_until_level(fleet, start)
        self.leave(fleet, run)
        fleet.enter(State.MERGED, self.setting)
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
            levels=self.levels,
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


def missing(experiment: Experiment, run: Run | None) -> list[tuple[PlannedSetting, str]]:
    """A setting for each way in which an idle fleet is scanned and that has no ramp yet, with the scanning label."""
    plan = experiment.plan
    labels = [label for label, state in plan.states.items() if state is State.SCANNING]
    if not (plan.ramp_limit_seconds and labels):
        return []
    done = [ramp.levels for ramp in Ramp.read(run.folder)] if run else []
    settings = {
        tuple(setting.idle_levels.values()): setting
        for setting in experiment.settings
        if setting.idle_levels not in done
    }
    # ksmd never sees a page that is in swap.
    return [(setting, labels[0]) for setting in settings.values() if setting.plan.swap == Swap.OFF]
