"""From a row's text to a point's values. One decimal mark holds for a whole file, and it is never guessed."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, get_args, get_origin

from lab.analysis.setting import Grid
from lab.errors import BadInput, BadValue, nearest
from lab.importer.headings import MS_PER, Heading
from lab.plan.arms import Arm
from lab.plan.factors import FACTORS
from lab.plan.model import Plan
from lab.results.export import FORMULA_STARTS, LIST_SEPARATOR, cell_text
from lab.results.point import Point

_SPACING = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")


def _tidy(text: str) -> str:
    return _SPACING.sub("", unicodedata.normalize("NFKC", text).strip())


def reading(text: str, mark: str) -> float | None:
    """The number with that decimal mark, or None if the text is not one."""
    if len(text) < 16 and text.isascii() and text.isdigit():
        return float(text)
    # A footnote's mark would be normalised into one more digit.
    if re.search("[\u00b2\u00b3\u00b9\u2070-\u2089]", text):
        return None
    group = "," if mark == "." else "."
    text = _tidy(text)
    whole = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+)"
    if not re.fullmatch(rf"[+-]?{whole}(?:[{mark}][0-9]*)?(?:[eE][+-]?[0-9]{{1,3}})?", text):
        return None
    try:
        value = float(text.replace(group, "").replace(mark, "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def _is_ambiguous(text: str) -> bool:
    """As 1,234 is."""
    with_point, with_comma = reading(text, "."), reading(text, ",")
    return with_point is not None and with_comma is not None and with_point != with_comma


def decimal_mark(cells: Iterable[tuple[int, str]], name: str, *, commas_separate: bool) -> str:
    """`cells` are the file's numbers, each with its line."""
    first: dict[str, tuple[int, str]] = {}
    doubtful = None
    for line, text in cells:
        if "." not in text and "," not in text:
            continue
        if len(marks := [mark for mark in ".," if reading(text, mark) is not None]) == 1:
            first.setdefault(marks[0], (line, text))
        # Where commas separate the cells, a point is a decimal point.
        elif not doubtful and _is_ambiguous(text) and not (commas_separate and "." in text):
            doubtful = line, text
    if len(first) == 2:
        (line, text), (other_line, other) = sorted(first.values())
        raise BadInput(
            f"{name}: line {other_line} has {other[:40]}, but line {line} has {text[:40]}:"
            " two decimal marks in one file",
            "write every number with the same mark",
        )
    if doubtful and not first:
        raise BadInput(
            f"{name}: line {doubtful[0]}: {doubtful[1]} is ambiguous: its mark may start the decimals or separate"
            " thousands",
            "say which with --decimal point or --decimal comma",
        )
    return next(iter(first), ".")


YES, NO = ("true", "yes", "y", "on", "1", "1.0", "enabled"), ("false", "no", "n", "off", "0", "0.0", "disabled")
UNKNOWN = ("", "-", "na", "n/a", "#n/a", "nan", "-nan", "\N{EN DASH}", "\N{EM DASH}", "null", "none", "not available")
_ARM_WORDS = {
    **{arm.value: arm for arm in Arm},
    **dict.fromkeys((*YES, "ksm", "ksm on", "with ksm", "ksm enabled"), Arm.MERGED),
    **dict.fromkeys((*NO, "no ksm", "ksm off", "without ksm", "ksm disabled"), Arm.OFF),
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
_RATES = ("rps", "req/s", "req/sec", "reqs/s", "requests/s", "requests/sec", "/s", "trans/sec", "[#/sec]")
_UNITS: dict[str, Mapping[str, float]] = {
    "rps": dict.fromkeys((*_RATES, "[#/sec] (mean)"), 1) | dict.fromkeys(("k", "k req/s", "k rps"), 1000),
    "vms": dict.fromkeys(("vm", "vms", "guests"), 1),
    "seconds": dict.fromkeys(("s", "sec", "secs", "seconds"), 1) | {"ms": 0.001, "m": 60, "min": 60},
    "memory": dict.fromkeys(("m", "mb", "mib"), 1) | dict.fromkeys(("g", "gb", "gib"), 1024),
    "concurrency": dict.fromkeys(("users", "clients", "connections"), 1) | {"k": 1000},
    "complete": {"hits": 1, "k": 1000},
}
_WITH_UNIT = re.compile(r"([\d.,' \u2019]*\d)(?: ?\N{PLUS-MINUS SIGN} ?[\d.,]+%?)? ?(\D*)")
MAX_NAME_CHARS = 1000


def _arm_word(text: str) -> str:
    return " ".join(text.lower().replace("-", " ").replace("_", " ").split())


def is_arm(text: str) -> bool:
    return _arm_word(text) in _ARM_WORDS


def arm_of(text: str) -> Arm:
    word = _arm_word(text)
    if word not in _ARM_WORDS:
        raise BadValue(f"'{text[:40]}' is not an arm", nearest(word[:40], (*Arm, "on", "yes", "no")))
    return _ARM_WORDS[word]


def _switch(text: str) -> bool:
    if text.lower() not in YES + NO:
        raise BadValue(f"'{text[:40]}' is neither yes nor no", "write true or false")
    return text.lower() in YES


def figure(heading: Heading, text: str) -> tuple[str, float | None]:
    """The cell without its unit, and what turns it into the column's. None if nothing says which unit it has."""
    text = plain(text)
    if heading.column == "complete" and re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text):
        return text.replace(",", ""), heading.scale
    # As in "1300 (+8%)".
    if text.endswith("%)"):
        text = re.sub(r" ?\([-+\u2212]?[\d.,]+ ?%\)$", "", text[:100])
    if text[-1:].isdigit() and "\N{PLUS-MINUS SIGN}" not in text:
        return text, heading.scale
    units = _UNITS.get(heading.column, MS_PER if heading.column.endswith("_ms") else {})
    match = _WITH_UNIT.fullmatch(" ".join(text[:100].split()))
    if not match or (match[2] and match[2].lower() not in units):
        return text, heading.scale
    return match[1], units[match[2].lower()] if match[2] else heading.scale


def _number(heading: Heading, text: str, mark: str, *, trusted: bool) -> float | int:
    column, (digits, scale) = heading.column, figure(heading, text)
    value = reading(digits, mark)
    if value is None or scale is None:
        raise BadValue(f"'{text[:40]}' is not a number", "write the number alone, or leave it empty if it is unknown")
    value = value if scale == 1 else round(value * scale, 9)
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


def _value(heading: Heading, text: str, mark: str, *, trusted: bool) -> Any:
    column = heading.column
    if column == "ksm":
        return arm_of(text)
    if column == "smt":
        return "on" if _switch(text) else "off"
    if column in ("problems", "warnings"):
        return text.split(LIST_SEPARATOR)
    if column == "merge_curve":
        return json_in(text)
    if column in NUMERIC:
        return _number(heading, text, mark, trusted=trusted)
    if len(text) > MAX_NAME_CHARS:
        raise BadValue(f"longer than the limit of {MAX_NAME_CHARS} characters", "shorten it")
    if column in ("accel", "tool", "environment", "pairing", "failed_in"):
        return text.lower()
    return _switch(text) if bool in _TYPES[column] else text


def values_of(row: Sequence[tuple[Heading, str]], mark: str, planned: Grid) -> dict[str, Any]:
    """The row's known values. Raises BadValue."""
    values: dict[str, Any] = {}
    # A row that failed keeps whatever was measured, such as a counter that ran backwards.
    trusted = not any(heading.column == "valid" and text.lower() in NO for heading, text in row)
    for heading, text in row:
        if (column := heading.column) not in _TYPES:
            continue
        levels = {cell_text(level).strip(): level for level in planned.get(column, ())}
        is_free_text = column == "label" or (column in EXTRA_FACTORS and str in _TYPES[column])
        if text in levels:
            values[column] = levels[text]
        elif text and (is_free_text or text.lower() not in UNKNOWN):
            try:
                values[column] = _value(heading, plain(text), mark, trusted=trusted)
            except BadValue as error:
                raise BadValue(f"{column}: {error.message}", error.fix) from None
        elif column in EXTRA_FACTORS:
            values[column] = "" if _FIELDS[column].default == "" else None
    return values
