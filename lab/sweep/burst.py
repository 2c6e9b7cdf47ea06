"""Have as many VMs as fit overwrite their merged data under load, and see how many are left."""

from lab.errors import FleetError
from lab.load.reading import is_tolerable
from lab.plan.experiment import Experiment, PlannedSetting
from lab.plan.factors import Level
from lab.results.run import Run
from lab.results.timelines import Burst, Moment
from lab.rig.evidence import Strain
from lab.rig.protocol import RunningFleet
from lab.sweep import fits
from lab.sweep.timeline import Timeline

STEP_S = 2
RECOVERED_SHARE = 0.9


def _saved_by_each_mib(strain: Strain) -> float:
    """The saving for each VM but the one that keeps the page, so that it does not change when a VM is killed."""
    return strain.saved_mib / max(1, strain.vms - 1)


def _moment(strain: Strain, started_s: float) -> Moment:
    return Moment(
        seconds=round(strain.after.at_s - started_s, 2),
        vms=strain.vms,
        charged_mib=round(strain.after.charged_mib, 2),
        swap_mib=round(strain.after.swap_mib, 2),
        saved_mib=round(strain.saved_mib, 2),
        memory_stall_percent=round(strain.after.stall_percent(strain.before), 2),
        rps=strain.reading.rps,
        p99_ms=strain.reading.p99_ms,
    )


class BurstTimeline(Timeline):
    KIND = "burst"
    TITLE = "every VM overwrites its merged data"

    @property
    def levels(self) -> dict[str, Level]:
        return dict(self.setting.levels)

    def take(self, fleet: RunningFleet, run: Run) -> bool:
        plan = self.setting.plan
        try:
            fits.admit(fleet, self.setting, plan.states[self.label], self.vms)
            fleet.enter(plan.states[self.label], self.setting)
        except FleetError:
            # As many fitted before, but only just. The next attempt takes one fewer.
            shortage = fleet.shortage()
            if shortage and fits.failed_by(shortage, plan, booted=False, answered=False):
                self.vms = max(1, self.vms - 1)
            raise
        strains, has_recovered = self._watch(fleet)
        left = self._survivors(fleet)
        self.leave(fleet, run)
        moments = [_moment(strain, strains[0].after.at_s) for strain in strains]
        written_s = next(moments[place].seconds for place in range(1, len(strains)) if not strains[place].writing)
        Burst(
            levels=self.levels,
            label=self.label,
            vms=self.vms,
            mib=plan.burst_mib,
            moments=moments,
            deaths=(left or strains[-1]).after.kills,
            fits=left.vms if left else 0,
            swap_reads=left.swap_reads if left else 0,
            seconds_writing=written_s,
            seconds_to_recover=round(moments[-1].seconds - written_s, 2) if has_recovered else None,
        ).add_to(run.folder)
        return True

    def _watch(self, fleet: RunningFleet) -> tuple[list[Strain], bool]:
        """Load the VMs in short steps while they write, and then while ksmd merges again.

        Returns the steps, of which the first came before the writes, and whether the saving came back in time.
        """
        plan = self.setting.plan
        first = fleet.strain(self.setting, STEP_S)
        recovered_mib = _saved_by_each_mib(first) - (1 - RECOVERED_SHARE) * plan.burst_mib
        fleet.overwrite(plan.burst_mib)
        strains = [first, fleet.strain(self.setting, STEP_S)]
        while strains[-1].writing:
            if strains[-1].after.at_s - first.after.at_s > plan.boot_timeout_seconds:
                raise FleetError(f"the VMs were still writing after {plan.boot_timeout_seconds} s")
            strains.append(fleet.strain(self.setting, STEP_S))
        give_up_at_s = strains[-1].after.at_s + plan.burst_limit_seconds
        while plan.states[self.label].treatment.scans and strains[-1].vms > 1:
            if _saved_by_each_mib(strains[-1]) >= recovered_mib:
                return strains, True
            if strains[-1].after.at_s >= give_up_at_s:
                break
            strains.append(fleet.strain(self.setting, STEP_S))
        return strains, False

    def _survivors(self, fleet: RunningFleet) -> Strain | None:
        """Stop one VM after another until the rest fit."""
        plan = self.setting.plan
        while fleet.vms:
            # The first load only fills the RAM that has come free.
            settling = fits.Settling(plan, fleet.strain(self.setting, STEP_S).reading.rps)
            tried = fleet.strain(self.setting, settling.seconds, judged=True)
            while tried.after.kills == tried.before.kills and not settling.is_over(tried.reading, tried.swap_reads):
                tried = fleet.strain(self.setting, settling.seconds, judged=True)
            if tried.after.kills > tried.before.kills:
                continue
            reading = tried.reading
            swaps = fits.reads_percent(tried.swap_reads, reading) > plan.max_swap_reads_percent
            if swaps or tried.after.stall_percent(tried.before) > plan.max_stall_percent:
                fleet.drop_one()
            elif reading.faults or not is_tolerable(reading.errors, reading.complete or 0):
                raise FleetError(f"after the burst, {reading.problems[0]}")
            elif (reading.complete or 0) < fits.FEWEST_REQUESTS:
                raise FleetError("after the burst, too few requests were answered to judge whether the VMs fit")
            else:
                return tried
        return None


def missing(experiment: Experiment, run: Run | None) -> list[tuple[PlannedSetting, str]]:
    """Each setting and label that has merged data, and no burst yet."""
    plan = experiment.plan
    labels = [label for label, state in plan.states.items() if state.treatment.shares and plan.burst_mib]
    done = [(burst.levels, burst.label) for burst in Burst.read(run.folder)] if run else []
    return [
        (setting, label) for setting in experiment.settings for label in labels if (setting.levels, label) not in done
    ]
