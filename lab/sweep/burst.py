"""Have as many guests as fit overwrite their merged data under load, and see how many are left."""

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
    """One copy of a page stays, however many guests are left."""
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
        seen, has_recovered = self._watch(fleet)
        left = self._survivors(fleet)
        self.leave(fleet, run)
        moments = [_moment(one, seen[0].after.at_s) for one in seen]
        written_s = next(moment.seconds for moment, one in zip(moments[1:], seen[1:], strict=True) if not one.writing)
        Burst(
            levels=self.levels,
            label=self.label,
            vms=self.vms,
            mib=plan.burst_mib,
            moments=moments,
            deaths=left.after.kills if left else seen[-1].after.kills,
            fits=left.vms if left else 0,
            seconds_writing=written_s,
            seconds_to_recover=round(moments[-1].seconds - written_s, 2) if has_recovered else None,
        ).add_to(run.folder)
        return True

    def _watch(self, fleet: RunningFleet) -> tuple[list[Strain], bool]:
        """Until all have written and, where the scanner runs, until it has recovered or its time is up."""
        plan, first = self.setting.plan, fleet.strain(self.setting, STEP_S)
        recovered_mib = _saved_by_each_mib(first) - (1 - RECOVERED_SHARE) * plan.burst_mib
        fleet.overwrite(plan.burst_mib)
        seen, waited_s = [first], 0.0
        while True:
            if len(seen) > 1 and not seen[-1].writing:
                waited_s += seen[-1].after.at_s - seen[-2].after.at_s
            seen.append(last := fleet.strain(self.setting, STEP_S))
            elapsed_s = last.after.at_s - first.after.at_s
            if last.writing:
                if elapsed_s > plan.boot_timeout_seconds:
                    raise FleetError(f"the VMs were still writing after {plan.boot_timeout_seconds} s")
            elif last.vms < 2 or not plan.states[self.label].treatment.scans:
                return seen, False
            elif _saved_by_each_mib(last) >= recovered_mib:
                return seen, True
            elif waited_s >= plan.burst_limit_seconds:
                return seen, False

    def _survivors(self, fleet: RunningFleet) -> Strain | None:
        """Stop one guest after another until the rest fit."""
        plan = self.setting.plan
        while fleet.vms:
            # The first load only fills the RAM that has come free.
            fleet.strain(self.setting, STEP_S)
            tried = fleet.strain(self.setting, plan.seconds or 10)
            if tried.after.kills > tried.before.kills:
                continue
            if tried.after.stall_percent(tried.before) > plan.max_stall_percent:
                fleet.drop_one()
            elif tried.reading.faults or not is_tolerable(tried.reading.errors, tried.reading.complete or 0):
                raise FleetError(f"after the burst, {tried.reading.problems[0]}")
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
