"""Which of a sheet's columns can be used. A heading alone does not settle it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from lab.importer import cells
from lab.importer.headings import Heading, Role, slug
from lab.importer.sheet import Sheet

# Figures that no verdict on speed rests on. Under a heading of the user's, they are taken only if every cell is clear.
_OPTIONAL = ("complete", "seconds", "p50_ms", "p90_ms", "p99_ms")
_PERHAPS_A_LOAD = re.compile(
    r"test(_name)?|name|benchmark|case|config(uration)?|setup|variant|mode|type|backend|file|load|size|command|cmd"
)


def _spread(sheet: Sheet, texts: Sequence[str]) -> tuple[bool, bool]:
    """Whether most of a column's values occur in two arms; and whether it changes within one arm at one count."""
    arms, levels = defaultdict(set), defaultdict(set)
    for text, vms, *arm in zip(texts, *map(sheet.texts, ("vms", "ksm", "label")), strict=True):
        label = " ".join(arm).lower()
        arms[text].add(label)
        levels[vms, label].add(text)
    is_shared = sum(len(found) > 1 for found in arms.values()) * 2 > len(arms)
    return is_shared, any(len(found) > 1 for found in levels.values())


def _is_a_factor(sheet: Sheet, column: str, texts: Sequence[str]) -> bool:
    """Arms are compared under a setting, so a column in which no two of them agree holds something else."""
    is_shared, changes = _spread(sheet, texts)
    # `memory` may be what the guests used. Any other that changes within one arm parts rows that are no repeats.
    return is_shared or (changes and column != "memory")


def _tells_loads_apart(sheet: Sheet, name: str, texts: Sequence[str]) -> bool:
    if not _PERHAPS_A_LOAD.fullmatch(name):
        return False
    is_shared, changes = _spread(sheet, texts)
    names_differ = len({re.sub(r"[\d.,]+", "", text) for text in texts}) > 1
    if name in ("load", "size", "command", "cmd") and is_shared:
        return changes
    # "Test 1" and "Test 2" are repeats.
    return changes and names_differ and (is_shared or len(set(sheet.texts("ksm"))) == 1)


def _values(text: str) -> list[float]:
    return [value for mark in ".," if (value := cells.reading(text, mark)) is not None]


def _is_count(text: str) -> bool:
    return text.lower() in cells.UNKNOWN or any(value.is_integer() for value in _values(text))


def _is_clear(heading: Heading, text: str) -> bool:
    digits, scale = cells.figure(heading, text)
    is_whole = heading.column != "complete" or scale != 1 or _is_count(digits)
    return text.lower() in cells.UNKNOWN or (bool(_values(digits)) and scale is not None and is_whole)


def _is_set_rate(sheet: Sheet, name: str, texts: Sequence[str]) -> bool:
    """Beside the measured rate, a whole one that it never clearly passes."""
    return name in ("r", "rate") and all(
        text.isdigit() and min(_values(rps), default=0) <= 1.1 * float(text) and text != rps
        for text, rps in zip(texts, sheet.texts("rps"), strict=True)
    )


def _successes(sheet: Sheet, heading: Heading, texts: Sequence[str]) -> Heading:
    values = {max(found) for text in texts if (found := _values(text))}
    if heading.is_percent or sheet.has("complete") or max(values, default=0) <= 1:
        return heading
    # A count of successes says nothing without the count of requests.
    is_share = max(values) == 100 or bool(re.search("rate|ratio|availability", slug(heading.text)))
    is_share = is_share or not all(value.is_integer() for value in values)
    return replace(heading, is_percent=True) if is_share else Heading(heading.text, Role.IGNORED)


def _is_no_failure(sheet: Sheet, name: str, texts: Sequence[str]) -> bool:
    """One `timeout` for all rows is the tool's limit, and an `error` beside a deviation is a statistic."""
    if name == "timeout":
        return len(texts) > 1 and len(set(texts)) == 1
    beside = {slug(one.text) for one in sheet.header} & {"stddev", "std_dev", "stdev"}
    return name == "error" and bool(beside) and all(_values(text) and not _is_count(text) for text in texts)


def _settled(sheet: Sheet, heading: Heading, texts: Sequence[str]) -> Heading:
    column, name, ignored = heading.column, slug(heading.text), Heading(heading.text, Role.IGNORED)
    if column in ("run", "vary") or (column in cells.EXTRA_FACTORS and not _is_a_factor(sheet, column, texts)):
        return ignored
    if column in _OPTIONAL and not heading.is_exact and not all(_is_clear(heading, text) for text in texts):
        return ignored
    if column == "concurrency" and not heading.is_exact and not any(re.search(r"\d", text) for text in texts):
        return Heading(heading.text, Role.LOAD)
    if column in ("failed", "non_2xx", "errors") and not all(map(_is_count, texts)):
        return Heading(heading.text, Role.FAILURES)
    if column == Role.FAILURES and _is_no_failure(sheet, name, texts):
        return ignored
    if column == Role.SUCCESSES:
        return _successes(sheet, heading, texts)
    if column == Role.IGNORED and _is_set_rate(sheet, name, texts):
        return Heading(heading.text, Role.SET_RATE)
    if column == Role.IGNORED and _tells_loads_apart(sheet, name, texts):
        return Heading(heading.text, Role.LOAD)
    return heading


def settle(sheet: Sheet) -> None:
    for place, heading in enumerate(() if sheet.is_export else sheet.header):
        sheet.header[place] = _settled(sheet, heading, [record.cells[place] for record in sheet.records])


def ignored(sheet: Sheet) -> list[str]:
    return [
        one.text or f"column {place + 1}"
        for place, one in enumerate(sheet.header)
        if one.column == Role.IGNORED and (one.text or any(record.cells[place] for record in sheet.records))
    ]


def is_from_siege(sheet: Sheet) -> bool:
    names = {slug(one.text) for one in sheet.header}
    return {"trans_rate", "concurrent"} <= names or {"transaction_rate", "availability"} <= names
