"""The values in /sys/kernel/mm/ksm under which a rate was measured."""

import re

from lab.analysis.rates import KSM_KEYS, Rate
from lab.analysis.setting import Grid
from lab.host.ksm import SETTINGS
from lab.results.run import RunInfo

# By the kernel's names, in an order in which it accepts them.
Tuning = dict[str, int | str]
ADVISOR = "scan-time"


def _checked(name: str, value: object) -> int | str | None:
    """A run may come from anyone, and these values go into a file for root."""
    if name == "advisor_mode":
        return str(value) if value in ("none", ADVISOR) else None
    text = str(int(value) if isinstance(value, bool) else value)
    return int(text) if re.fullmatch(r"[0-9]{1,10}", text) else None


def tuning_of(info: RunInfo, rate: Rate, grid: Grid) -> Tuning | None:
    """None where the run does not say how fast ksmd ran."""
    setting, shown = rate.finding.setting, info.ksm_found | (rate.ramp.settings if rate.ramp else {})
    asked = {key: setting[key] if key in grid or info.imported else info.plan.get(key) for key in KSM_KEYS}
    # A scanning arm sets these whatever it finds.
    fixed = {"advisor_mode": "none", "smart_scan": 1, "run": 1}
    values = shown | fixed | {key: level for key, level in asked.items() if level is not None}
    advised = values["advisor_mode"] == ADVISOR
    # The advisor owns pages_to_scan, and the kernel refuses a write to it.
    unused = ["pages_to_scan"] if advised else [name for name in SETTINGS if re.match("advisor_(?!mode)", name)]
    unused += [name for name in ("advisor_mode", "smart_scan") if name not in shown and not advised]
    tuning = {
        name: value
        for name in SETTINGS
        if name not in unused and (value := _checked(name, values.get(name))) is not None
    }
    return tuning if "sleep_millisecs" in tuning and (advised or "pages_to_scan" in tuning) else None
