"""The settings of KSM under which a scanning state was measured, and which of them is best."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from lab.analysis.findings import Analysis, Finding
from lab.analysis.saving import Saving, saving_in
from lab.host.ksm import SETTINGS
from lab.plan.factors import FACTORS, KSM_KEYS, Level
from lab.results.run import RunInfo
from lab.results.timelines import Ramp

# A rate holds the saving if it keeps this share of the best saving among the rates.
HELD = 0.9


@dataclass(frozen=True, eq=False)
class Rate:
    """One tuning of ksmd, with what it saved and what it cost."""

    # The scanning state against the unmerged one, whatever the run's own contrast is.
    finding: Finding
    saving: Saving | None
    ramp: Ramp | None
    # This was measured under load, at the largest count.
    ksmd_cpu_percent: float | None

    @property
    def mib(self) -> float:
        return self.saving.mib if self.saving else 0

    @property
    def too_slow(self) -> bool:
        return self.ramp is not None and self.ramp.seconds_to_90_percent is None

    @property
    def reached_mib(self) -> float:
        return self.ramp.curve[-1][1] if self.ramp and self.ramp.curve else 0

    @property
    def watched_seconds(self) -> float:
        """How long the ramp was watched. It can end before its limit, and says nothing of the time after that."""
        return self.ramp.curve[-1][0] if self.ramp and self.ramp.curve else 0

    @property
    def pace(self) -> tuple[Level, ...]:
        """The levels that decide how fast ksmd scans."""
        return tuple(self.finding.setting[key] for key in KSM_KEYS if FACTORS[key].needs_scanning)


def rates_of(analysis: Analysis, ramps: Sequence[Ramp]) -> list[Rate]:
    """Returns a rate for each setting that differs from the headline in KSM's own keys alone."""
    headline = analysis.headline
    label = analysis.scanning
    baseline = analysis.unmerged or ""
    if headline is None or label is None:
        return []
    rates = []
    for finding in analysis.findings:
        table = finding.table
        if table.counts(label) and all(key in KSM_KEYS for key, _ in finding.setting.stated ^ headline.setting.stated):
            rate = Rate(
                replace(finding, label=label, baseline=baseline),
                saving_in(table, label, baseline, finding.confidence),
                next((ramp for ramp in ramps if finding.setting.levels(ramp.levels) == ramp.levels), None),
                table.mean("ksmd_cpu_percent", label, table.counts(label)[-1:]),
            )
            rates.append(rate)
    # In an unfinished run, a rate that has not come to the largest count cannot be set beside one that has.
    largest_count = max((rate.saving.vms for rate in rates if rate.saving), default=None)
    if largest_count is None:
        return rates
    return [rate for rate in rates if rate.saving and rate.saving.vms == largest_count]


def holds(rate: Rate, rates: Sequence[Rate]) -> bool:
    """Whether the rate reaches the saving in time, and keeps nearly as much of it under load as the best rate."""
    best = max(other.mib for other in rates)
    return not rate.too_slow and rate.mib >= best - (1 - HELD) * abs(best)


def best_of(rates: Sequence[Rate]) -> Rate:
    """Picks the rate that holds the saving for the least CPU or, if none holds it, the one that comes nearest.

    Speed plays no part, so the choice does not bias its interval.
    """
    holding = [rate for rate in rates if holds(rate, rates)]
    if not holding:
        return max(rates, key=lambda rate: (not rate.too_slow, rate.reached_mib if rate.too_slow else rate.mib))
    # One that is known to reach the saving goes before one that was never timed.
    holding = [rate for rate in holding if rate.ramp] or holding
    cheapest = min(holding, key=lambda rate: (rate.ksmd_cpu_percent is None, rate.ksmd_cpu_percent or 0))
    return max((rate for rate in holding if rate.pace == cheapest.pace), key=lambda rate: rate.mib)


# A tuning holds values by the kernel's names, in an order in which the kernel accepts them.
Tuning = dict[str, int | str]
ADVISOR = "scan-time"


def _checked(name: str, value: object) -> int | str | None:
    """Returns the value only if it is safe in a file for root, since a run may come from anyone."""
    if name == "advisor_mode":
        return str(value) if value in ("none", ADVISOR) else None
    text = str(int(value) if isinstance(value, bool) else value)
    return int(text) if re.fullmatch(r"[0-9]{1,10}", text) else None


def tuning_of(info: RunInfo, rate: Rate) -> Tuning | None:
    """The values of KSM's files under which the rate was measured, or None if the run does not say how fast."""
    shown = info.ksm_found | (rate.ramp.settings if rate.ramp else {})
    # A scanning state sets these whatever it finds.
    fixed = {"advisor_mode": "none", "smart_scan": 1, "run": 1}
    values = shown | fixed | dict(rate.finding.setting.stated)
    advised = values["advisor_mode"] == ADVISOR
    # The advisor owns pages_to_scan, and the kernel refuses a write to it.
    unused = ["pages_to_scan"]
    if not advised:
        # The advisor's own values then do nothing, and an older kernel lacks the last two files.
        unused = [name for name in SETTINGS if re.match("advisor_(?!mode)", name)]
        unused += [name for name in ("advisor_mode", "smart_scan") if name not in shown]
    tuning = {
        name: value
        for name in SETTINGS
        if name not in unused and (value := _checked(name, values.get(name))) is not None
    }
    return tuning if "sleep_millisecs" in tuning and (advised or "pages_to_scan" in tuning) else None
