"""Lay the flags over a file's values, and read the result as a plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from lab.errors import BadInput, located, nearest
from lab.plan.factors import FACTORS, LISTED, Level
from lab.plan.files import validate
from lab.plan.model import Plan
from lab.plan.values import levels_in, plain_key
from lab.words import flag_for

MAX_LEVELS = 32
_TABLES = ("contrast", "vary")
# An empty value for these keys is refused. It is most often a shell's unset variable, and taking it as "not set"
# would quietly run another experiment.
_NEVER_EMPTY = ("disk", "user_data", "load_host")
# The factors that have no unset level, each with the fix.
_EVERY_LEVEL_SET = {
    "smt": "the levels of smt are on and off",
    "disk": "to compare a disk with the lab's own guests, name it in a workload file and vary the workload",
    "ram_limit": "give every level a size",
}
_NOT_A_FACTOR = "it says how the run is made, not what is measured"
# Why each of these keys cannot stand under [vary], and what to do instead.
_WHY_FIXED = {
    "vms": ("every sweep varies it already", "list the counts with --vms"),
    "ksm": ("every sweep varies it already", "list the states with --ksm"),
    "accel": ("an emulator's speed says nothing about KVM's", "make a run with each, and give both to `report`"),
    "pairing": ("one pairing holds for the whole grid", "make a run with each, and give both to `report`"),
}


@dataclass(frozen=True)
class Flags:
    """What the command line says. A key in a table is dotted, as `vary.memory` is."""

    values: Mapping[str, Any] = field(default_factory=dict)
    # Errors name each key as the user gave it, such as "--set attempts".
    spelt: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, named: Mapping[str, Any], sets: Sequence[str] = (), varies: Sequence[str] = ()) -> Self:
        """Gather the named flags, and the KEY=VALUE texts of every --set and --vary."""
        values = {key: value for key, value in named.items() if value is not None}
        spelt = {key: flag_for(key) for key in values}
        for key, value in values.items():
            if isinstance(value, str) and not value.strip():
                raise BadInput(f"{spelt[key]}: the value is empty", "give it one, or leave the flag out")
        for flag, text in [*(("--set", text) for text in sets), *(("--vary", text) for text in varies)]:
            name, equals, value = text.partition("=")
            if not equals or not name.strip():
                example = "attempts=5" if flag == "--set" else "memory=192,256"
                raise BadInput(f"{flag} {text[:60]}: not KEY=VALUE", f"write it as {flag} {example}")
            key = plain_key(name) if flag == "--set" else f"vary.{plain_key(name)}"
            for earlier_key, earlier_flag in spelt.items():
                if earlier_key.removeprefix("vary.") == key.removeprefix("vary."):
                    raise BadInput(f"{flag} {name[:60]}: {earlier_flag} gives that key too", "give it once")
            values[key] = value.strip()
            spelt[key] = f"{flag} {plain_key(name)[:60]}"
        return cls(values, spelt)


def _flat(values: Mapping[str, Any], source: str) -> dict[str, Any]:
    """Flatten the tables into dotted keys, and refuse a key that is given twice."""
    pairs = []
    for spelt, value in values.items():
        key = plain_key(spelt)
        if key not in _TABLES:
            pairs.append((key, value))
        elif isinstance(value, Mapping):
            pairs += [(f"{key}.{plain_key(inner)}", item) for inner, item in value.items()]
        else:
            raise BadInput(f"{source}: {key}: is not a table", f"write each of its keys as {key}.KEY")
    seen: dict[str, str] = {}
    for key, _ in pairs:
        name = key.removeprefix("vary.")
        if name in seen:
            how = "is given twice" if seen[name] == key else "is both set and varied"
            raise BadInput(f"{source}: {name[:60]} {how}", "give it once")
        seen[name] = key
    return dict(pairs)


def _levels(key: str, value: Any, where: str) -> tuple[Level, ...]:
    """Read and check the levels of a varied key."""
    # The user may not have meant to vary the key: one that is added at the end of a file lands in its last table.
    how_to_set = f"use --set {key}=VALUE, or in a file move {key} above the [vary] line"
    if key not in FACTORS:
        if key not in Plan.model_fields:
            raise BadInput(f"{where}: unknown key", nearest(key[:60], FACTORS))
        why, fix = _WHY_FIXED.get(key, (_NOT_A_FACTOR, f"{how_to_set}; these can vary: {', '.join(FACTORS)}"))
        raise BadInput(f"{where}: {key} cannot vary: {why}", fix)
    with located(where):
        given = levels_in(value)
    default = Plan.model_fields[key].default
    if default != "" and len(given) > 2 and given[-1] == "":
        given.pop()  # a trailing comma
    if len(given) > MAX_LEVELS:
        raise BadInput(f"{where}: {len(given)} levels are more than the limit of {MAX_LEVELS}", "give fewer")
    levels: list[Level] = []
    for item in given:
        # Check the level as that key's value in a plan of its own. The plan has a RAM limit, because swap needs one.
        plan = validate(Plan, {"ram_limit": "1G", key: _unset_if_empty(key, item)}, lambda _: where)
        level = getattr(plan, key)
        if key in _EVERY_LEVEL_SET and level is None:
            raise BadInput(f"{where}: a level is empty", _EVERY_LEVEL_SET[key])
        levels += level if key in LISTED else [level]
    if len(set(levels)) < len(levels):
        raise BadInput(f"{where}: a level is given twice", "give each once")
    if len(levels) < 2:
        raise BadInput(f"{where}: a factor needs two levels or more", f"add one, or {how_to_set}")
    return tuple(levels)


def _unset_if_empty(key: str, value: Any) -> Any:
    """Take an empty value as None where the key may be unset, because neither TOML nor a flag can say None."""
    plan_field = Plan.model_fields.get(key)
    if value == "" and (key.startswith("contrast.") or (plan_field and plan_field.default is None)):
        return None
    return value


def _merge(values: Mapping[str, Any], source: str, flags: Flags) -> dict[str, Any]:
    """Lay the flags over the file's values. A flag also displaces the file's other way of saying the same thing."""
    merged: dict[str, Any] = {}
    for layer in (_flat(values, source), _flat(flags.values, "--set")):
        for key in _NEVER_EMPTY:
            if layer.get(key) == "" and not merged.get(key):
                given = flags.spelt.get(key, f"{source}: {key}")
                raise BadInput(f"{given}: the value is empty", "give it one, or leave the key out")
        if layer.get("minutes") and "repeats" in layer:
            raise BadInput("minutes and repeats both say how long the run is", "give one of the two")
        if "repeats" in layer:
            merged.pop("minutes", None)
        if layer.keys() & {"seconds", "requests"}:
            merged |= {"seconds": None, "requests": None}
        merged = {key: value for key, value in merged.items() if key.removeprefix("vary.") not in layer} | layer
    return merged


def make_plan(values: Mapping[str, Any], source: str, flags: Flags) -> Plan:
    """Build the plan from a file's values and the flags. `source` names the file in errors."""

    def where(key: str) -> str:
        given = flags.spelt.get(key) or flags.spelt.get(key.partition(".")[0]) or flags.spelt.get(f"vary.{key}")
        if given:
            return given
        return f"{source}: {key}" if key else source

    fields: dict[str, Any] = {"contrast": {}}
    vary = {}
    for key, value in _merge(values, source, flags).items():
        table, _, inner = key.partition(".")
        if table == "vary":
            vary[inner] = _levels(inner, value, where(key))
        elif table == "contrast":
            fields[table][inner] = _unset_if_empty(key, value)
        else:
            fields[key] = _unset_if_empty(key, value)
    fields |= {key: vary.pop(key) for key in LISTED if key in vary}
    if (fields.get("ram_limit") or "ram_limit" in vary) and not fields.get("minutes"):
        # Default to one repeat: how many VMs fit needs no interval, and growing a fleet VM by VM is slow.
        fields.setdefault("repeats", 1)
    # A varied key's own value is its first level, the baseline.
    return validate(Plan, fields | {key: levels[0] for key, levels in vary.items()} | {"vary": vary}, where)
