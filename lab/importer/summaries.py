"""Rows that sum up other rows, and so are no measurements."""

import re

from lab.importer.headings import Role, spelling
from lab.importer.sheet import Sheet

_SUMMARY = re.compile(
    r"(grand |overall )?(averages?|avg|mean|geomean|median|totals?|subtotal|sum|summary|overall|std dev|stdd?ev|sd"
    r"|min|minimum|max|maximum|ø)( of \d+( runs)?)?"
)
# Anywhere else such a word may be a level, as in a scenario called "max".
_NUMBERING = ("vms", "ksm", "repeat", Role.RUN_NUMBER)


def take_out(sheet: Sheet) -> list[str]:
    """Removes the summing rows from the sheet. Returns the line of each, with the cell that gave it away."""
    places = []
    measurements = []
    for record in sheet.records:
        row = list(zip(sheet.header, record.cells, strict=True))
        lacks_key = any(heading.key in ("vms", "ksm") and not text for heading, text in row)
        labels = [text for heading, text in row if lacks_key or heading.key in _NUMBERING]
        words = [text for text in labels if _SUMMARY.fullmatch(spelling(text))]
        if words:
            places.append(f"line {record.line} ({words[0]})")
        else:
            measurements.append(record)
    sheet.records = measurements
    return places
