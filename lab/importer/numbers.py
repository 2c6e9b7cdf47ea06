"""Numbers as spreadsheets write them. One decimal mark holds for a whole file, and it is never guessed."""

import math
import re
import unicodedata
from collections.abc import Iterable

_SPACING = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")


def _tidy(text: str) -> str:
    return _SPACING.sub("", unicodedata.normalize("NFKC", text).strip())


def reading(text: str, mark: str) -> float | None:
    """The number with that decimal mark, or None if the text is not one."""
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


def marks_shown(texts: Iterable[str]) -> list[str | None]:
    """For each text, the one decimal mark under which it is a number; None if both or neither would do."""
    fits = ([mark for mark in ".," if reading(text, mark) is not None] for text in texts)
    return [marks[0] if len(marks) == 1 else None for marks in fits]


def is_ambiguous(text: str) -> bool:
    """As 1,234 is."""
    with_point, with_comma = reading(text, "."), reading(text, ",")
    return with_point is not None and with_comma is not None and with_point != with_comma
