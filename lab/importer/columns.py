"""What a sheet's cells say about its columns. A guess may ask what a column is, but never decides it."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from lab.errors import BadInput
from lab.importer import cells, failures
from lab.importer.headings import Heading, Role, column_flag, spelling
from lab.importer.sheet import Sheet
from lab.plan.factors import FACTORS

# No verdict on speed rests on these, so they are left out unless every cell is clear.
_OPTIONAL = ("complete", "seconds", "p50_ms", "p90_ms", "p99_ms")
# These factors share their names with what the VMs used.
_PERHAPS_MEASURED = ("memory", "swap")
_CONDITIONS = {*FACTORS, "vms", "ksm", "label", "clients", "run", Role.URL, Role.SERVER, Role.LOAD}
_SPEAKS_OF_FAILURES = re.compile(
    r"fail|err(or|eur)|fehler|succe|\b(errs?|time ?outs?|timed|non ?2\w+|[2-5]xx|drop\w*|refused|rejected|resets?|lost"
    r"|loss|aborted|exceptions?|bad|ko|ok|passed|incomplete|invalid|status)\b|^((http|code) )?[45]\d\ds?$"
)
_SPEAKS_OF_A_RATE = re.compile(r"\b(r|rates?|k?[rqt]p[sm]|throughput|speed|offered|per (s|m|min|h|day))\b")


def _splits(sheet: Sheet, heading: Heading, texts: Sequence[str]) -> bool:
    """Whether the texts, one for each row, differ between rows that the other columns put under one condition."""
    keys = _CONDITIONS - {heading.key, *_PERHAPS_MEASURED}
    if sheet.is_from_siege:
        # Its concurrency is a measured mean, which differs in every row.
        keys.remove("concurrency")
    places = [place for place, other in enumerate(sheet.header) if other.key in keys]
    first_texts: dict[tuple[str, ...], str] = {}
    for record, text in zip(sheet.records, texts, strict=True):
        condition = tuple(record.cells[place].lower() for place in places)
        if first_texts.setdefault(condition, text) != text:
            return True
    return False


def _is_a_factor(sheet: Sheet, heading: Heading, texts: Sequence[str]) -> bool:
    """Whether the column is a condition under which states are compared, and not something that follows the state.

    It is if most of its values occur in several states, or if it parts rows that are otherwise alike.
    """
    states = defaultdict(set)
    for text, *state in zip(texts, sheet.texts("ksm"), sheet.texts("label"), strict=True):
        states[text].add(tuple(state))
    shared_levels = sum(len(seen) > 1 for seen in states.values())
    return shared_levels * 2 > len(states) or (heading.key not in _PERHAPS_MEASURED and _splits(sheet, heading, texts))


def _checked(sheet: Sheet, heading: Heading, texts: Sequence[str]) -> Heading:
    """Returns the heading as it is, or with a lesser role if its cells do not bear it out."""
    stated = [text for text in texts if text.lower() not in cells.UNKNOWN]
    if heading.key in (*cells.EXTRA_FACTORS, "swap") and not _is_a_factor(sheet, heading, texts):
        return Heading(heading.text, Role.UNKNOWN)
    if heading.key in _OPTIONAL and not all(cells.figure(heading, text)[1] for text in stated):
        return Heading(heading.text, Role.LEFT_OUT)
    if heading.key in ("failed", "non_2xx", "errors") and not all(map(str.isdigit, stated)):
        return Heading(heading.text, Role.FAILURES)
    return heading


def _doubt(sheet: Sheet, heading: Heading, texts: Sequence[str]) -> tuple[str, str] | None:
    """Why leaving the column out might change the result, and what else the user can say of it."""
    name = heading.text
    if heading.key == Role.RUN_NUMBER and _splits(sheet, heading, [re.sub(r"\d+", "1", text) for text in texts]):
        return "does not number all its rows", "remove the rows that are no measurements"
    stated = Counter(text.lower() for text in texts if text.lower() not in cells.UNKNOWN)
    if heading.key != Role.UNKNOWN or not stated:
        return None
    if _SPEAKS_OF_FAILURES.search(spelling(name)) or any(map(failures.WENT_WRONG.fullmatch, stated)):
        return "is not known, and may tell of failures", f"if it counts them, give {column_flag(name, 'failures')}"
    if _SPEAKS_OF_A_RATE.search(spelling(name)) and not sheet.is_from_siege:
        return "is not known, and may be a rate", f"if the load was held to it, give {column_flag(name, 'target rps')}"
    # Measured figures seldom recur, and the levels of a setting do.
    holds_labels = min(stated.values()) > 1 or not all(re.match(r"\W*\d", text) for text in stated)
    if holds_labels and _splits(sheet, heading, texts):
        keep_apart = f"to keep them apart, give {column_flag(name, 'scenario')}"
        return "is not known, and splits rows that are otherwise alike", keep_apart
    return None


def settle(sheet: Sheet) -> None:
    """Checks each heading against its cells. Raises BadInput for an unknown column that might change the result."""
    columns = list(zip(*(record.cells for record in sheet.records), strict=True))
    for place, heading in enumerate(sheet.header):
        if not heading.is_settled:
            sheet.header[place] = _checked(sheet, heading, columns[place])
    for heading, texts in zip(sheet.header, columns, strict=True):
        if not heading.is_settled and (doubt := _doubt(sheet, heading, texts)):
            cause, fix = doubt
            raise BadInput(
                f"line {sheet.line}: the column '{heading.text}' {cause}",
                f"{fix}; to leave the column out, give {column_flag(heading.text)}",
            )
