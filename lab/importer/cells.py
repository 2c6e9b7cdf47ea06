"""From a row's text to a point's values."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, get_args, get_origin

from lab.analysis.setting import Grid
from lab.errors import BadValue, nearest
from lab.importer import numbers
from lab.plan.arms import Arm
from lab.plan.factors import FACTORS
from lab.plan.model import Plan
from lab.results.export import FORMULA_STARTS, LIST_SEPARATOR, cell_text
from lab.results.point import Point

_YES, _NO = ("true", "yes", "y", "on", "1", "enabled"), ("false", "no", "n", "off", "0", "disabled")
_UNKNOWN = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "not available")
_ARM_WORDS = {
    **{arm.value: arm for arm in Arm},
    **dict.fromkeys((*_YES, "ksm", "ksm on"), Arm.MERGED),
    **dict.fromkeys((*_NO, "no ksm", "ksm off"), Arm.OFF),
}


def _types_of(annotation: Any) -> tuple[Any, ...]:
    choices = get_args(annotation) or (annotation,)
    return tuple(get_args(one)[0] if get_origin(one) is Annotated else one for one in choices)


# The factors that a row states only in a run that varies them.
EXTRA_FACTORS = tuple(key for key in FACTORS if key not in Point.model_fields)
_FIELDS = Point.model_fields | {key: Plan.model_fields[key] for key in EXTRA_FACTORS}
_TYPES = {name: _types_of(field.annotation) for name, field in _FIELDS.items()}
NUMERIC = {name for name, types in _TYPES.items() if int in types or float in types}
# Wide enough for any real figure, and narrow enough that no statistic overflows.
_SMALLEST, _LARGEST = 1e-6, 1e15
_DIVISORS = ("rps", "p99_ms", "guest_cpu_ms_per_request")


def arm_of(text: str) -> Arm:
    word = " ".join(text.lower().replace("-", " ").replace("_", " ").split())
    if word not in _ARM_WORDS:
        raise BadValue(f"'{text[:40]}' is not an arm", nearest(word[:40], (*Arm, "on", "yes", "no")))
    return _ARM_WORDS[word]


def _switch(text: str) -> bool:
    if text.lower() not in _YES + _NO:
        raise BadValue(f"'{text[:40]}' is neither yes nor no", "write true or false")
    return text.lower() in _YES


def _number(column: str, text: str, mark: str, *, trusted: bool) -> float | int:
    value = numbers.reading(text, mark)
    if value is None:
        raise BadValue(f"'{text[:40]}' is not a number", "write the number alone, without a unit")
    divides = column.removeprefix("baseline_") in _DIVISORS
    too_small = (column == "vms" and value < 1) or (divides and 0 < value < _SMALLEST) or (value < 0 and trusted)
    if abs(value) > _LARGEST or too_small:
        raise BadValue(f"{text[:40]} is out of range", "correct it, or leave it empty if it is unknown")
    if float not in _TYPES[column] and not value.is_integer():
        raise BadValue(f"{text[:40]} is not a whole number", "correct it")
    return int(value) if int in _TYPES[column] and value.is_integer() else value


def json_in(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise BadValue("it is not as `export` wrote it", "remove that column") from None


def plain(text: str) -> str:
    """Without the apostrophe that kept a spreadsheet from running it."""
    return text[1:] if text.startswith("'") and text[1:].lstrip().startswith(FORMULA_STARTS) else text


def _value(column: str, text: str, mark: str, *, trusted: bool) -> Any:
    if column == "ksm":
        return arm_of(text)
    if column == "smt":
        return "on" if _switch(text) else "off"
    if column in ("problems", "warnings"):
        return text.split(LIST_SEPARATOR)
    if column == "merge_curve":
        return json_in(text)
    if column in NUMERIC:
        return _number(column, text, mark, trusted=trusted)
    if column in ("accel", "tool", "environment", "pairing", "failed_in"):
        return text.lower()
    return _switch(text) if bool in _TYPES[column] else text


def values_of(row: Mapping[str, str], mark: str, planned: Grid) -> dict[str, Any]:
    """The row's known values. Raises BadValue."""
    values: dict[str, Any] = {}
    # A row that failed keeps whatever was measured, such as a counter that ran backwards.
    trusted = row.get("valid", "").lower() not in _NO
    for column, text in ((column, text) for column, text in row.items() if column in _TYPES):
        levels = {cell_text(level).strip(): level for level in planned.get(column, ())}
        is_free_text = column == "label" or (column in EXTRA_FACTORS and str in _TYPES[column])
        if text in levels:
            values[column] = levels[text]
        elif text and (is_free_text or text.lower() not in _UNKNOWN):
            try:
                values[column] = _value(column, plain(text), mark, trusted=trusted)
            except BadValue as error:
                raise BadValue(f"{column}: {error.message}", error.fix) from None
        elif column in EXTRA_FACTORS:
            values[column] = "" if _FIELDS[column].default == "" else None
    return values
