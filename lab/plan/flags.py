"""Lay the flags over a file's values, and read the result as a plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from lab.errors import BadInput, BadValue, nearest
from lab.plan.factors import FACTORS, LISTED, Level
from lab.plan.files import validate
from lab.plan.model import Plan
from lab.plan.values import levels_in, plain_key
from lab.words import flag_for

MAX_LEVELS = 32
_TABLES = ("contrast", "vary")
# Left unset, these quietly give another experiment, and an empty value is most often a shell's unset variable.
_NEVER_EMPTY = ("disk", "user_data", "load_host")
# The factors that have no unset level, each with the fix.
_EVERY_LEVEL_SET = {
    "smt": "the levels of smt are on and off",
    "disk": "to compare a disk with the lab's own guests, name it in a workload file and vary the workload",
    "ram_limit": "give every level a size",
}
_EVERY_ROW = "it says how the run is made, not what is measured"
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
    # How the user gave each key.
    spelt: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, named: Mapping[str, Any], sets: Sequence[str] = (), varies: Sequence[str] = ()) -> Self:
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
            if rival := next((one for one in spelt if one.removeprefix("vary.") == key.removeprefix("vary.")), None):
                raise BadInput(f"{flag} {name[:60]}: {spelt[rival]} gives that key too", "give it once")
            values[key], spelt[key] = value.strip(), f"{flag} {plain_key(name)[:60]}"
        return cls(values, spelt)


def _flat(values: Mapping[str, Any], source: str) -> dict[str, Any]:
    pairs = []
    for spelt, value in values.items():
        key = plain_key(spelt)
        if key not in _TABLES:
            pairs.append((key, value))
        elif isinstance(value, Mapping):
            pairs += [(f"{key}.{plain_key(inner)}", one) for inner, one in value.items()]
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
    # A key that is added at the end of a file lands in its last table.
    set_it = f"use --set {key}=VALUE, or in a file move {key} above the [vary] line"
    if key not in FACTORS:
        if key not in Plan.model_fields:
            raise BadInput(f"{where}: unknown key", nearest(key[:60], FACTORS))
        why, fix = _WHY_FIXED.get(key, (_EVERY_ROW, f"{set_it}; these can vary: {', '.join(FACTORS)}"))
        raise BadInput(f"{where}: {key} cannot vary: {why}", fix)
    try:
        given = levels_in(value)
    except BadValue as error:
        raise BadInput(f"{where}: {error.message}", error.fix) from None
    default = Plan.model_fields[key].default
    if default != "" and len(given) > 2 and given[-1] == "":
        given.pop()  # a trailing comma
    if len(given) > MAX_LEVELS:
        raise BadInput(f"{where}: {len(given)} levels are more than the limit of {MAX_LEVELS}", "give fewer")
    # Each is read as the key of an otherwise plain plan. Swap makes sense only in one with a limit.
    plain = {"ram_limit": "1G"}
    read = [getattr(validate(Plan, plain | {key: _unset_if_empty(key, one)}, lambda _: where), key) for one in given]
    if key in _EVERY_LEVEL_SET and None in read:
        raise BadInput(f"{where}: a level is empty", _EVERY_LEVEL_SET[key])
    levels = [level for one in read for level in (one if key in LISTED else [one])]
    if len(set(levels)) < len(levels):
        raise BadInput(f"{where}: a level is given twice", "give each once")
    if len(levels) < 2:
        raise BadInput(f"{where}: a factor needs two levels or more", f"add one, or {set_it}")
    return tuple(levels)


def _unset_if_empty(key: str, value: Any) -> Any:
    known = Plan.model_fields.get(key)
    return None if value == "" and (key.startswith("contrast.") or (known and known.default is None)) else value


def make_plan(values: Mapping[str, Any], source: str, flags: Flags) -> Plan:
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

    def where(key: str) -> str:
        given = flags.spelt.get(key) or flags.spelt.get(key.partition(".")[0]) or flags.spelt.get(f"vary.{key}")
        return given or (f"{source}: {key}" if key else source)

    plain: dict[str, Any] = {"contrast": {}}
    vary = {}
    for key, value in merged.items():
        table, _, inner = key.partition(".")
        if table == "vary":
            vary[inner] = _levels(inner, value, where(key))
        elif table == "contrast":
            plain[table][inner] = _unset_if_empty(key, value)
        else:
            plain[key] = _unset_if_empty(key, value)
    plain |= {key: vary.pop(key) for key in LISTED if key in vary}
    if (plain.get("ram_limit") or "ram_limit" in vary) and not plain.get("minutes"):
        # A count needs no interval, and each takes a fleet that is grown one guest at a time.
        plain.setdefault("repeats", 1)
    # A varied key's own value is its first level, the baseline.
    return validate(Plan, plain | {key: levels[0] for key, levels in vary.items()} | {"vary": vary}, where)
