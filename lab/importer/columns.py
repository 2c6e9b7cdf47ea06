"""Which of a sheet's columns can be used. A heading alone does not settle it."""

from collections import defaultdict

from lab.importer import cells, numbers
from lab.importer.headings import Heading, Role, slug
from lab.importer.sheet import Sheet

# Figures that no verdict on speed rests on. Under a heading of the user's, they are taken only if every cell is clear.
_OPTIONAL = ("complete", "seconds", "p50_ms", "p90_ms", "p99_ms")


def _is_a_setting(sheet: Sheet, place: int) -> bool:
    """Arms are compared under a setting, so a column in which no two of them agree holds something else."""
    arms, levels = defaultdict(set), defaultdict(set)
    for record, vms, *arm in zip(sheet.records, *map(sheet.texts, ("vms", "ksm", "label")), strict=True):
        label = " ".join(arm).lower()
        arms[record.cells[place]].add(label)
        levels[vms, label].add(record.cells[place])
    if sum(len(found) > 1 for found in arms.values()) * 2 > len(arms):
        return True
    # `memory` may be what the guests used. Any other that changes within one arm parts rows that are no repeats.
    return sheet.header[place].column != "memory" and any(len(found) > 1 for found in levels.values())


def _is_clear(heading: Heading, text: str) -> bool:
    digits, scale = cells.figure(heading, text)
    is_number = any(numbers.reading(digits, mark) is not None for mark in ".,")
    return text.lower() in cells.UNKNOWN or (is_number and scale is not None)


def _settled(sheet: Sheet, place: int) -> Heading:
    heading = sheet.header[place]
    column, ignored = heading.column, Heading(heading.text, Role.IGNORED)
    texts = (record.cells[place] for record in sheet.records)
    if sheet.is_export:
        return heading
    if column in ("run", "vary") or (column in cells.EXTRA_FACTORS and not _is_a_setting(sheet, place)):
        return ignored
    if column in _OPTIONAL and not heading.is_exact and not all(_is_clear(heading, text) for text in texts):
        return ignored
    if column in ("failed", "non_2xx", "errors") and not all(_is_count(text) for text in texts):
        return Heading(heading.text, Role.FAILURES)
    return heading


def _is_count(text: str) -> bool:
    values = (numbers.reading(text, mark) for mark in ".,")
    return text.lower() in cells.UNKNOWN or any(value is not None and value.is_integer() for value in values)


def settle(sheet: Sheet) -> None:
    sheet.header = [_settled(sheet, place) for place in range(len(sheet.header))]


def ignored(sheet: Sheet) -> list[str]:
    return [
        one.text or f"column {place + 1}"
        for place, one in enumerate(sheet.header)
        if one.column == Role.IGNORED and (one.text or any(record.cells[place] for record in sheet.records))
    ]


def is_from_siege(sheet: Sheet) -> bool:
    names = {slug(one.text) for one in sheet.header}
    return {"trans_rate", "concurrent"} <= names or {"transaction_rate", "availability"} <= names
