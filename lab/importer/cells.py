"""From a row's text to a point's values."""

import json
from collections.abc import Mapping
from typing import Any, get_args

from lab.errors import nearest
from lab.importer import numbers
from lab.plan.arms import Arm
from lab.results.export import FORMULA_STARTS, LIST_SEPARATOR
from lab.results.point import Point

_YES, _NO = ("true", "yes", "y", "on", "1", "enabled"), ("false", "no", "n", "off", "0", "disabled")
_UNKNOWN = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "not available")
_ARM_WORDS: dict[str, str] = {
    **{arm.value: arm.value for arm in Arm},
    **dict.fromkeys((*_YES, "ksm", "ksm on"), "merged"),
    **dict.fromkeys((*_NO, "no ksm", "ksm off"), "off"),
}
_TYPES = {name: get_args(field.annotation) or (field.annotation,) for name, field in Point.model_fields.items()}
NUMERIC = {name for name, types in _TYPES.items() if int in types or float in types}
# Wide enough for any real figure, and narrow enough that no statistic overflows.
_SMALLEST_RATE, _LARGEST = 1e-6, 1e15


def arm_of(text: str) -> str:
    word = " ".join(text.lower().replace("-", " ").replace("_", " ").split())
    if word not in _ARM_WORDS:
        raise ValueError(f"'{text[:40]}' is not an arm; {nearest(word[:40], (*list(Arm), 'on', 'yes', 'no'))}")
    return _ARM_WORDS[word]


def _switch(text: str) -> bool:
    if text.lower() not in _YES + _NO:
        raise ValueError(f"'{text[:40]}' is neither yes nor no; write true or false")
    return text.lower() in _YES


def _number(column: str, text: str, mark: str) -> float | int:
    value = numbers.reading(text, mark)
    if value is None:
        raise ValueError(f"'{text[:40]}' is not a number; write the number alone, without a unit")
    too_small = (column == "vms" and value < 1) or (column == "rps" and 0 < value < _SMALLEST_RATE)
    if value < 0 or value > _LARGEST or too_small:
        raise ValueError(f"{text[:40]} is out of range; correct it, or leave it empty if it is unknown")
    if float not in _TYPES[column] and not value.is_integer():
        raise ValueError(f"{text[:40]} is not a whole number; correct it")
    return int(value) if int in _TYPES[column] and value.is_integer() else value


def _value(column: str, text: str, mark: str) -> Any:
    if text.startswith("'") and text[1:].lstrip().startswith(FORMULA_STARTS):
        text = text[1:]
    if column == "ksm":
        return arm_of(text)
    if column == "smt":
        return "on" if _switch(text) else "off"
    if column in ("problems", "warnings"):
        return text.split(LIST_SEPARATOR)
    if column == "merge_curve":
        return json.loads(text)
    if column in NUMERIC:
        return _number(column, text, mark)
    if column in ("accel", "tool", "environment"):
        return text.lower()
    return _switch(text) if bool in _TYPES[column] else text


def values_of(row: Mapping[str, str], mark: str) -> dict[str, Any]:
    """The row's known values. A bad one raises ValueError with 'column: cause; fix'."""
    values = {}
    for column, text in row.items():
        is_unknown = text.lower() in _UNKNOWN if column != "label" else not text
        if column in _TYPES and not is_unknown:
            try:
                values[column] = _value(column, text, mark)
            except (ValueError, RecursionError) as error:
                raise ValueError(f"{column}: {error}") from None
    return values
