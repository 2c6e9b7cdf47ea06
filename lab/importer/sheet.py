"""Find the table in a CSV or JSON file: its delimiter, its header, its rows and its decimal mark."""

import csv
import io
import json
import re
from collections.abc import Collection
from dataclasses import dataclass

from lab.errors import BadInput, nearest
from lab.importer import numbers
from lab.plan.factors import FACTORS
from lab.results.export import COLUMNS, cell_text

MOST_TITLE_LINES = 50
_DELIMITERS = ",;\t|"
_ALIASES = {
    **dict.fromkeys(("vm", "vm_count", "web_vms", "guests"), "vms"),
    **dict.fromkeys(("requests_per_second", "requests_sec", "requests_s", "req_s", "req_sec"), "rps"),
    "arm": "ksm",
}


@dataclass(frozen=True)
class Sheet:
    # (line number, cells by column)
    rows: list[tuple[int, dict[str, str]]]
    delimiter: str


def column_name(heading: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", re.sub(r"\([^()]*\)\s*$", "", heading.lower())).strip("_")
    full = re.sub(r"[^a-z0-9]+", "_", heading.lower()).strip("_")
    return full if full in COLUMNS else _ALIASES.get(name, name)


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return [
            column_name(cell)
            for cell in next(csv.reader([line[:20_000]], delimiter=delimiter, skipinitialspace=True), [])
        ]
    except csv.Error:
        return []


def _from_json(text: str) -> Sheet | None:
    try:
        records = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if not (isinstance(records, list) and records and all(isinstance(one, dict) and "rps" in one for one in records)):
        return None

    rows = [{column_name(key): cell_text(value) for key, value in record.items()} for record in records]
    return Sheet(list(enumerate(rows, 1)), ",")


def _rows(text: str, skipped: int, header: list[str], delimiter: str, name: str) -> list[tuple[int, dict[str, str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for raw in reader:
            line, cells = skipped + reader.line_num, [cell.strip() for cell in raw]
            is_rule = all(re.fullmatch(r"(:?-{3,}:?)?", cell) for cell in cells)
            if is_rule or cells[0].startswith(("#", "```")) or [column_name(cell) for cell in cells[:3]] == header[:3]:
                continue
            if any(cells[len(header) :]):
                raise BadInput(
                    f"{name}: line {line} has {len(cells)} cells, and the header {len(header)}",
                    "put quotes round numbers with a decimal comma, or separate the cells with semicolons",
                )
            rows.append((line, dict(zip(header, cells, strict=False))))
    except csv.Error as error:
        raise BadInput(f"{name}: line {skipped + reader.line_num}: {error}", "look for an unclosed quote") from None
    return rows


def find(text: str, name: str, required: Collection[str]) -> Sheet | None:
    """The table, or None if nothing in the text looks like its header."""
    if text.lstrip().startswith("[") and (sheet := _from_json(text)):
        return sheet
    lines = text.split("\n", MOST_TITLE_LINES)
    candidates = [
        (len({"vms", "ksm", "rps"} & set(header)), number, delimiter, header)
        for number, line in enumerate(lines[:MOST_TITLE_LINES], 1)
        for delimiter in _DELIMITERS
        if (header := _split(line, delimiter))
    ]
    known, number, delimiter, header = max(candidates, key=lambda one: one[0], default=(0, 0, ",", []))
    if known < min(2, len(required)):
        return None
    if missing := [column for column in required if column not in header]:
        unknown = [column for column in header if column and column not in COLUMNS]
        hint = (
            f"if one of the other columns holds it, rename that ({nearest(missing[0], unknown)})"
            if unknown
            else "add it"
        )
        raise BadInput(f"{name}: line {number}: the header has no column '{missing[0]}'", hint)
    if twice := [column for column in (*COLUMNS, *FACTORS) if header.count(column) > 1]:
        raise BadInput(f"{name}: line {number}: two columns mean '{twice[0]}'", "rename or remove one")
    while not header[-1]:
        header.pop()
    return Sheet(_rows("\n".join(lines[number:]), number, header, delimiter, name), delimiter)


def decimal_mark(sheet: Sheet, numeric: Collection[str], name: str) -> str:
    cells = [(line, text) for line, row in sheet.rows for column, text in row.items() if column in numeric and text]
    shown = numbers.marks_shown(text for _, text in cells)
    first = {mark: cell for mark, cell in reversed(list(zip(shown, cells, strict=True))) if mark}
    if len(first) == 2:
        (line, text), (other_line, other) = sorted(first.values())
        raise BadInput(
            f"{name}: line {other_line} has {other}, but line {line} has {text}: two decimal marks in one file",
            "write every number with the same mark",
        )
    if first:
        return next(iter(first))
    for line, text in cells:
        # Where commas separate the cells, a point is a decimal point.
        if numbers.is_ambiguous(text) and not (sheet.delimiter == "," and "." in text):
            raise BadInput(
                f"{name}: line {line}: {text} is ambiguous: its mark may start the decimals or separate thousands",
                "say which with --decimal point or --decimal comma",
            )
    return "."
