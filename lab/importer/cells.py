"""From a row's text to its values. One decimal mark holds for a whole file, and it is never guessed."""

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any, get_args, get_origin

from lab.errors import BadInput, BadValue, nearest
from lab.importer.headings import KEY_COLUMNS, Heading, column_flag, spelling
from lab.plan.factors import FACTORS, Level
from lab.plan.states import State
from lab.results.export import FORMULA_STARTS, LIST_SEPARATOR, cell_text
from lab.results.row import Row

MAX_NAME_CHARS = 1000
YES = ("true", "yes", "y", "on", "1", "1.0", "enabled")
NO = ("false", "no", "n", "off", "0", "0.0", "disabled")
UNKNOWN = ("", "-", "na", "n/a", "#n/a", "nan", "-nan", "\N{EN DASH}", "\N{EM DASH}", "null", "none", "not available")
_STATE_WORDS = {
    **{state.value: state for state in State},
    **dict.fromkeys((*YES, "ksm", "ksm on", "with ksm", "ksm enabled"), State.MERGED),
    **dict.fromkeys((*NO, "no ksm", "ksm off", "without ksm", "ksm disabled"), State.OFF),
}
_PLAIN_NUMBER = re.compile(r"[0-9.]+")
# A number, its spread, its unit and a change, as in "1,300 ± 20 req/s (+8%)".
_FIGURE = re.compile(
    r"([-+]?[\d.,' \u2019]*\d\.?(?:[eE][-+]?\d+)?)(?: ?\N{PLUS-MINUS SIGN} ?[\d.,]+%?)? ?(\D*?)"
    r"(?: ?\([-+\u2212]?[\d.,]+ ?%\))?"
)


def _types_of(annotation: Any) -> list[Any]:
    """Lists the plain types that a field allows: `Whole | None` gives int and NoneType."""
    choices = get_args(annotation) or (annotation,)
    return [get_args(choice)[0] if get_origin(choice) is Annotated else choice for choice in choices]


# The factors that a row states only in a run that varies them.
EXTRA_FACTORS = [key for key in FACTORS if key not in Row.model_fields]
_TYPES = {key: _types_of(field.annotation) for key, field in Row.model_fields.items()}
_TYPES |= {key: [FACTORS[key].kind] for key in EXTRA_FACTORS}
_TYPES |= {key: [str] for key in ("run", "target", "server")}
NUMERIC = {key for key, types in _TYPES.items() if int in types or float in types}


@lru_cache(1 << 16)
def reading(text: str, mark: str) -> float | None:
    """The number with that decimal mark, or None if the text is not one."""
    group = "," if mark == "." else "."
    text = re.sub(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))", "", text)
    whole = rf"(?:\d{{0,30}}|[1-9]\d{{0,2}}(?:[{group}]\d{{3}}){{1,9}})"
    if not re.fullmatch(rf"[+-]?(?=[{mark}]?\d){whole}(?:[{mark}]\d*)?(?:[eE][+-]?\d{{1,2}})?", text):
        return None
    return float(text.replace(group, "").replace(mark, "."))


def decimal_mark(figures: Iterable[tuple[int, str]], *, commas_separate: bool) -> str:
    """The mark that the file's numbers show. Each figure comes with its line."""
    examples: dict[str, str] = {}
    ambiguous = None
    for line, text in figures:
        if "." not in text and "," not in text:
            continue
        marks = [mark for mark in ".," if reading(text, mark) is not None]
        if len(marks) == 1:
            examples.setdefault(marks[0], f"line {line} has {text}")
        # Where commas separate the cells, a point is a decimal point.
        elif marks and not ambiguous and not (commas_separate and "." in text):
            ambiguous = f"line {line}: {text}"
    if len(examples) == 2:
        raise BadInput(
            f"{', but '.join(examples.values())}: two decimal marks in one file",
            "write every number with the same mark",
        )
    if ambiguous and not examples:
        raise BadInput(
            f"{ambiguous} is ambiguous: its mark may start the decimals or separate thousands",
            "say which with --decimal point or --decimal comma",
        )
    return next(iter(examples), ".")


def _state_word(text: str) -> str:
    return " ".join(re.sub("[-_]", " ", text.lower()).split())


def is_state(text: str) -> bool:
    return _state_word(text) in _STATE_WORDS


def state_of(text: str) -> State:
    if not is_state(text):
        raise BadValue(f"'{text[:40]}' is not a state of KSM", nearest(text[:40], (*State, "on", "yes", "no")))
    return _STATE_WORDS[_state_word(text)]


def _switch(text: str) -> bool:
    if text.lower() not in YES + NO:
        raise BadValue(f"'{text[:40]}' is neither yes nor no", "write true or false")
    return text.lower() in YES


def plain(text: str) -> str:
    """Takes off the apostrophe that kept a spreadsheet from running the text."""
    if text.startswith("'") and text[1:].lstrip().startswith(FORMULA_STARTS):
        return text[1:]
    return text


def figure(heading: Heading, text: str) -> tuple[str, float | None]:
    """The cell's digits, and what turns them into the lab's unit. That is None if the cell's unit is not clear."""
    # Nearly every cell is this plain, and a large export has millions.
    if _PLAIN_NUMBER.fullmatch(text):
        return text, heading.scale
    # A footnote's mark is set apart first, since it would be normalised into one more digit.
    text = unicodedata.normalize("NFKC", re.sub("[\u00b2\u00b3\u00b9\u2070-\u2089]", "^1", plain(text[:100])))
    match = _FIGURE.fullmatch(" ".join(text.split()))
    if not match:
        return "", None
    digits, unit = match.groups()
    if heading.key == "complete" and re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", digits):
        digits = digits.replace(",", "")
    if not unit:
        return digits, heading.scale
    scale = (heading.units or {}).get(spelling(unit) or unit)
    if heading.scale not in (None, 1, scale):
        # Under "Requests/min", nothing says whether "72k" is still per minute.
        return digits, None
    return digits, scale


def number(heading: Heading, text: str, mark: str) -> float | int:
    digits, scale = figure(heading, text)
    value = reading(digits, mark)
    if value is None or scale is None:
        raise BadValue(f"'{text[:40]}' is not a number", "write the number alone, or leave it empty if it is unknown")
    if scale != 1:
        value = round(value * scale, 9)
    return int(value) if value.is_integer() else value


def _value(heading: Heading, text: str, mark: str) -> Any:
    """Converts one cell to the type of its column. Raises BadValue."""
    key = heading.key
    if key == "ksm":
        return state_of(text)
    if key == "smt":
        return "on" if _switch(text) else "off"
    if key in ("problems", "warnings"):
        return text.split(LIST_SEPARATOR)
    if key == "merge_curve":
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise BadValue("it is not as `export` wrote it", "export it again") from None
    if key in NUMERIC:
        return number(heading, text, mark)
    if len(text) > MAX_NAME_CHARS:
        raise BadValue(f"longer than the limit of {MAX_NAME_CHARS} characters", "shorten it")
    if key in ("accel", "tool", "environment", "pairing", "failed_in", "swap"):
        return text.lower()
    return _switch(text) if bool in _TYPES[key] else text


def values_of(row: Sequence[tuple[Heading, str]], mark: str, planned: Mapping[str, Sequence[Level]]) -> dict[str, Any]:
    """The row's known values. Their ranges are left to `Row`. Raises BadValue."""
    values: dict[str, Any] = {}
    for heading, text in row:
        key = heading.key
        if key not in _TYPES:
            continue
        levels = {cell_text(level).strip(): level for level in planned.get(key, ())}
        is_free_text = key in ("label", "run") or (key in EXTRA_FACTORS and str in _TYPES[key])
        if text in levels:
            values[key] = levels[text]
        elif text and (is_free_text or text.lower() not in UNKNOWN):
            try:
                values[key] = _value(heading, plain(text), mark)
            except BadValue as error:
                raise refusal(heading, error) from None
        elif key in EXTRA_FACTORS:
            values[key] = "" if key == "kernel_args" else None
    return values


def refusal(heading: Heading, error: BadValue) -> BadValue:
    """The error with its column's name, and the way out if the column is not what its heading suggests."""
    fix = error.fix
    if heading.key not in KEY_COLUMNS:
        fix = f"{fix}; or leave the column out with {column_flag(heading.text)}"
    return BadValue(f"{heading.text}: {error.message}", fix)
