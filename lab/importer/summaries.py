"""Rows that sum up other rows, and so are no measurements."""

import re
from collections.abc import Iterator, Sequence

from lab.importer import cells
from lab.importer.headings import Role, slug
from lab.importer.sheet import Record, Sheet

_SUMS = (
    r"averages?|avg|ave|means?|geomean|median|totals?|subtotal|sum|summary|overall|aggregated?|std|stdev|stddev|sd"
    r"|deviation|variance|mittelwert|durchschnitt|gesamt|summe|moyenne|promedio|media"
)
# In a column of remarks these can describe a measurement.
_DOUBTFUL = r"min|minimum|max|maximum|best|worst|all|range|delta|diff|difference|change|gain|improvement|ratio|speedup"
_FILLER = r"\d+|n|of|the|over|all|runs?|ksm|on|off|merged|scanning|vms?|rps|dev|standard|geo|geometric|grand|trimmed"
_MEASURED = "throughput|rate|requests?|req|sec|second|per|s|results?|values?|trials?|tests?|across|for|three|five|ten"
_NAMES = ("workload", Role.URL, Role.LOAD, Role.SERVER)
_NUMBERS_RUNS = re.compile(r"(run|repeat|rep|trial|round|iteration|test)?(_no|_id|_number)?")
_KEYS = ("vms", "ksm", "repeat")


def _says(text: str, words: str) -> bool:
    found = slug(text).split("_")
    return any(re.fullmatch(words, one) for one in found) and all(
        re.fullmatch(f"{words}|{_FILLER}|{_MEASURED}", one) for one in found
    )


def _labelled(sheet: Sheet) -> Iterator[tuple[Record, str]]:
    for place, heading in enumerate(sheet.header):
        texts = {record.cells[place] for record in sheet.records}
        # A word that stands in every row says how each was measured.
        if len(texts) == 1 or (heading.column in _NAMES and place):
            continue
        names_rows = place == 0 or heading.column in _KEYS or any(map(str.isdigit, texts))
        words = f"{_SUMS}|{_DOUBTFUL}" if names_rows and heading.column not in _NAMES else _SUMS
        found = {text for text in texts if not text[-1:].isdigit() or not text[0].isdigit()}
        found = {text for text in found if text in ("Ø", "⌀", "Σ") or _says(text, words)}
        yield from ((record, record.cells[place]) for record in sheet.records if record.cells[place] in found)


def _sums_up(rate: str, others: Sequence[str]) -> bool:
    for mark in ".,":
        own, total = cells.reading(rate, mark), sum(cells.reading(text, mark) or 0 for text in others)
        if own and any(abs(own - one) <= max(0.5, one / 1000) for one in (total, total / len(others))):
            return True
    return False


def _unlabelled(sheet: Sheet) -> Iterator[tuple[Record, str]]:
    """A row without the number that the rows above it have, whose rate is their mean or their sum."""
    rates = sheet.texts("rps")
    for place, heading in enumerate(sheet.header):
        if place and not _NUMBERS_RUNS.fullmatch(slug(heading.text)):
            continue
        above: list[str] = []
        for record, rate in zip(sheet.records, rates, strict=True):
            if record.cells[place]:
                above.append(rate)
                continue
            if len(above) > 1 and _sums_up(rate, above):
                yield record, rate
            above = []


def take_out(sheet: Sheet) -> list[tuple[int, str]]:
    """Returns their lines, each with the cell that gave it away."""
    if sheet.is_export:
        return []
    # Not by line: a whole HTML table may stand on one.
    found = {id(record): (record.line, text) for record, text in (*_unlabelled(sheet), *_labelled(sheet))}
    sheet.records = [record for record in sheet.records if id(record) not in found]
    return sorted(found.values())
