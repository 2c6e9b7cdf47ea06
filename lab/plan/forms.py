"""The written forms of a plan: what a run stores, what a plan file holds, and the flags that say the same.

`stored` and `given` make plain values of a plan. `as_file` decides which of those must be said to get the plan back,
and the TOML and the flags only spell its result.
"""

from collections.abc import Callable, Mapping
from typing import Any

import tomli_w

from lab.plan import attachments
from lab.plan.experiment import Experiment
from lab.plan.model import PRIVATE, PRIVATE_KEYS, Plan
from lab.plan.values import spell, spell_counts
from lab.words import flag_for

Values = dict[str, Any]
# `as_flags` gives these keys even at their defaults. It gives any other with --set, and only if it differs.
_ALWAYS_FLAGS = (
    "vms",
    "ksm",
    "concurrency",
    "seconds",
    "requests",
    "repeats",
    "guest",
    "workload",
    "disk",
    "user_data",
    "accel",
    "pairing",
    "seed",
)


def stored(experiment: Experiment) -> Values:
    """The plan as a run stores it, fit to share: a workload by its name, a file by its digest, and no private value."""
    # The minutes are left out, because they have been turned into a number of repeats.
    values = experiment.plan.model_dump(mode="json", exclude={"minutes"})
    if experiment.finds_the_wall:
        del values["vms"]
    vary = values["vary"]
    first = experiment.settings[0]
    values["workload"] = first.workload.name
    for key in attachments.KEYS:
        # If the workload varies, each workload names its own files, so the first one's must not stand for all.
        if (file := getattr(first.serving, key)) and (values[key] or "workload" not in vary):
            values[key] = file.name
    for key in vary.keys() & {"workload", "disk"}:
        vary[key] = list(dict.fromkeys(setting.levels[key] for setting in experiment.settings))
    return values | {key: PRIVATE for key in PRIVATE_KEYS if values[key] is not None}


def as_file(values: Mapping[str, Any]) -> Values:
    """A stored or dumped plan as a plan file has it: each thing said once, and nothing that is unset or withheld."""
    vary = values.get("vary") or {}
    contrast = values.get("contrast") or {}
    # A varied key's own value is only its first level, and a length in minutes decides the repeats.
    implied = set(vary)
    if values.get("minutes"):
        implied.add("repeats")
    tables = {
        "contrast": {key: value for key, value in contrast.items() if value is not None},
        # TOML has no null, so an unset level is an empty string.
        "vary": {key: ["" if level is None else level for level in levels] for key, levels in vary.items()},
    }
    return {
        key: value
        for key, value in {**values, **tables}.items()
        if key not in implied and value not in (None, {}, PRIVATE)
    }


def given(plan: Plan) -> Values:
    """Only what the user set, as a plan file has it. The rest is left to the host that reads it."""
    return as_file(plan.model_dump(mode="json", exclude_unset=True))


def rename(values: Values, key: str, new_name: Callable[[str], str]) -> None:
    """Apply `new_name` to a key's value in a plan file's values, or to each of its levels if the key varies."""
    if key in values:
        values[key] = new_name(values[key])
    if key in values.get("vary", {}):
        values["vary"][key] = [new_name(level) if level else level for level in values["vary"][key]]


def as_toml(values: Values) -> str:
    # A file that sets nothing would be refused.
    return tomli_w.dumps(values or {"description": "The default sweep."})


def as_flags(values: Values) -> list[str]:
    """The arguments of `sweep` that say what a file's values do."""
    defaults = Plan().model_dump(mode="json")
    words = []
    for key, value in values.items():
        if key in _ALWAYS_FLAGS:
            words += [flag_for(key), spell_counts(value) if key == "vms" else spell(value)]
        elif key == "contrast":
            for inner, choice in value.items():
                words += ["--set", f"contrast.{inner}={spell(choice)}"]
        elif key != "vary" and value != defaults.get(key):
            words += ["--set", f"{key}={spell(value)}"]
    for key, levels in values.get("vary", {}).items():
        words += ["--vary", f"{key}={spell(levels)}"]
    return words
