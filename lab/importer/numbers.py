"""Numbers as spreadsheets write them. One decimal mark holds for a whole file, and it is never guessed."""

import math
import re
import unicodedata
from collections.abc import Iterable

from lab.errors import BadInput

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
