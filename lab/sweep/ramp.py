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

# A ramp is timed until it reaches this share of the whole saving.
SHARE = 0.9
# The share of the saving that a plateau may still gain. The last pages cannot move the time to 90%.
LEVEL_TOLERANCE = 0.02
# smart_scan skips a page for up to 8 passes, so only a longer plateau is sure to be the end.
SURE_PASSES = 10
# Where passes are slow, one level pass is taken on trust once it has lasted this long.
HASTY_S = 10
# Samples grow sparser, so that a moment is seen at most this much too late.
LATE_SHARE = 0.03
LATE_S = 0.1


def is_level(samples: list[Sample], *, patient: bool) -> bool:
    """Whether the VMs' RAM has stopped falling for long enough to end the scan."""
    start = samples[0]
    # The first sample after each pass. The first pass only takes checksums, so it starts no plateau.
    pass_ends = {sample.full_scans: sample for sample in reversed(samples) if sample.full_scans > start.full_scans + 1}
    if not pass_ends:
        return False
    last = pass_ends[max(pass_ends)]
    most_mib = last.ram_mib + LEVEL_TOLERANCE * abs(start.ram_mib - last.ram_mib)
    # ksmd may split only one huge page in a pass, which frees little. So a plateau must also have no such split.
    plateau = [end for end in pass_ends.values() if end.ram_mib <= most_mib and end.huge_mib <= last.huge_mib]
    first = min(plateau, key=lambda end: end.full_scans)
    if last.full_scans - first.full_scans >= SURE_PASSES:
        return True
    return not patient and last.at_s - first.at_s >= HASTY_S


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

        # A merge at full speed finishes the work, and so shows the whole saving.
        fleet.enter(State.MERGED, self.setting)
        saving_mib = start.ram_mib - fleet.sample().ram_mib
        reached = next((sample for sample in samples if start.ram_mib - sample.ram_mib >= SHARE * saving_mib > 0), None)
        had_time_left = samples[-1].at_s - start.at_s < plan.ramp_limit_seconds
        if not reached and had_time_left and not self.patient:
            self.patient = True
            return False
        seconds = None
        cpu_percent = None
        if reached:
            seconds = round(reached.at_s - start.at_s, 2)
            cpu_percent = round(100 * (reached.ksmd_cpu_s - start.ksmd_cpu_s) / seconds, 2)
        curve = [(round(sample.at_s - start.at_s, 2), round(start.ram_mib - sample.ram_mib, 2)) for sample in samples]
        ramp = Ramp(
            levels=self.levels,
            vms=fleet.vms,
            settings=settings,
            curve=curve,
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
