"""Find the tables of measurements in a file: their headers, their rows, and what stands between them."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lab.errors import BadInput
from lab.importer import cells, grids, headings
from lab.importer.grids import MAX_COLUMNS, MAX_ROWS, Grid, Line, TooLarge
from lab.importer.headings import KEY_COLUMNS, OWN, Heading, Role, column_flag
from lab.importer.row import Labels
from lab.plan.model import Plan
from lab.results.export import DERIVED

# How far into delimited text its header may stand.
MOST_TITLE_LINES = 500
MOST_TITLE_CHARS = 100_000
_DELIMITERS = ",;\t|\N{BOX DRAWINGS LIGHT VERTICAL} "
_SIEGE_HEADER = "Date & Time,Trans,Elap Time,Data Trans,Resp Time,Trans Rate,Throughput,Concurrent,OKAY,Failed"
_SIEGE_ROW = re.compile(r"^ *\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:, *(?:[\d.]{1,20}|-?nan|inf)){9} *$", re.MULTILINE)
_FIGURE = re.compile(r"[-+~<]?\.?\d[\d.,' ]*(?:[eE][-+]?\d+)?(?:\s?(?:[mu]?s|k|VMs?|rps|req/s))?")


class Record(NamedTuple):
    line: int
    cells: list[str]
    # The heading, or the remark, under which it stands.
    title: str


@dataclass
class Sheet:
    line: int
    # The header's cells as they stand in the file.
    names: list[str]
    header: list[Heading]
    delimiter: str
    records: list[Record] = field(default_factory=list)

    @property
    def is_from_siege(self) -> bool:
        names = set(map(headings.spelling, self.names))
        return {"trans rate", "concurrent"} <= names or {"transaction rate", "availability"} <= names

    def texts(self, key: str) -> list[str]:
        """That column's cells, which are empty if there is no such column."""
        for place, heading in enumerate(self.header):
            if heading.key == key:
                return [record.cells[place] for record in self.records]
        return [""] * len(self.records)


@dataclass
class Contents:
    sheets: list[Sheet] = field(default_factory=list)
    # The headers of tables that lack a needed column.
    others: list[Line] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def _keys_in(texts: Sequence[str], labels: Labels) -> set[str]:
    """Which of the key columns (vms, ksm and rps) the cells name, if they are read as a header."""
    keys = {headings.read(text, labels.columns).key for text in texts} & set(KEY_COLUMNS)
    # "Requests/sec | 643" is no header, but a line of some tool's report.
    if len(keys) == 1 and any(map(_FIGURE.fullmatch, texts)):
        return set()
    return keys


def _likeness(line: str, delimiter: str, labels: Labels) -> int:
    """How many key columns the line has as a header."""
    keys = _keys_in(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []), labels)
    # Spaces part the words of a sentence too.
    if delimiter == " " and (len(keys) < 2 or labels.required - keys):
        return 0
    return len(keys)


def _delimited(text: str, labels: Labels) -> list[Grid]:
    """The text from the line that looks most like a header, cut at the delimiter that makes it so."""
    lines = text[:MOST_TITLE_CHARS].split("\n")[:MOST_TITLE_LINES]
    likeness = {
        (place, delimiter): _likeness(line, delimiter, labels)
        for delimiter in _DELIMITERS
        for place, line in enumerate(lines)
        if delimiter in line or set(_DELIMITERS.strip()).isdisjoint(line)
    }
    place, delimiter = max(likeness, key=likeness.__getitem__)
    if likeness[place, delimiter] >= min(2, len(labels.required)):
        title = "\n".join(lines[:place]).strip(",; \t\n").rpartition("\n")[2]
        table = text.split("\n", place)[-1]
        return [Grid(grids.delimited(table, delimiter, place + 1), title, delimiter)]
    # siege writes its log's header once, so the end of a log has none.
    if row := _SIEGE_ROW.search(text, 0, MOST_TITLE_CHARS):
        table = f"{_SIEGE_HEADER}\n{text[row.start() :]}"
        return [Grid(grids.delimited(table, ",", text.count("\n", 0, row.start())), delimiter=",")]
    return []


def _sheet(line: Line, delimiter: str, labels: Labels) -> Sheet:
    """Starts a sheet from its header line, and refuses two columns that mean the same."""
    is_export = "contrast" in line.cells and ("vary" in line.cells or "verified" in line.cells)
    header = []
    owners: dict[str, str] = {}
    for place, text in enumerate(line.cells, 1):
        heading = headings.read(text or f"column {place}", labels.columns)
        if is_export and text in (*OWN, *DERIVED, *Plan.model_fields) and not heading.is_settled:
            # Beside the rows' own columns, an export has the plan keys in which its runs differ.
            heading = Heading(text, text if text in OWN else Role.LEFT_OUT, is_settled=True)
        elif place == 1 and not text and not heading.is_settled:
            heading = Heading(heading.text, Role.RUN_NUMBER)
        if heading.key in owners and heading.key in OWN:
            raise BadInput(
                f"line {line.number}: two columns mean '{heading.key}': '{owners[heading.key]}' and '{text}'",
                f"remove one, or leave it out, as with {column_flag(heading.text)}",
            )
        owners[heading.key] = text
        header.append(heading)
    return Sheet(line.number, line.cells, header, delimiter)


def _has_data(line: Line, sheet: Sheet) -> bool:
    """Whether the line is a row. One figure or state is enough, so that a row with a slip is refused, not skipped."""
    if any(map(_FIGURE.fullmatch, line.cells)):
        return True
    return any(
        heading.key == "ksm" and text.lower() != "ksm" and cells.is_state(text)
        for heading, text in zip(sheet.header, line.cells, strict=False)
    )


def _record(line: Line, sheet: Sheet, title: str) -> Record:
    """Pads the line to the header's width, and refuses it if its cells cannot be matched to the columns."""
    width = len(sheet.header)
    named = max(place for place, text in enumerate(sheet.names, 1) if text)
    filled = len(line.cells) - (not line.cells[-1])
    # Digits beyond the last heading are what a decimal comma leaves behind.
    is_split = sheet.delimiter == "," and any(map(str.isdigit, line.cells[named:]))
    if is_split or any(line.cells[width:]) or (sheet.delimiter == " " and filled < named):
        fix = "give each row one cell for each column"
        if sheet.delimiter == ",":
            fix = "put quotes round numbers with a decimal comma, or separate the cells with semicolons"
        raise BadInput(f"line {line.number} has {filled} cells, and the header {named}", fix)
    return Record(line.number, (line.cells + [""] * width)[:width], title)


def _read(file_grids: Sequence[Grid], labels: Labels) -> Contents:
    """Sorts each line of the grids into a header, a row under the latest header, or a remark."""
    contents = Contents()
    for grid in file_grids:
        sheet = None
        title = grid.title
        for place, line in enumerate(grid.lines):
            if place > MAX_ROWS:
                raise TooLarge
            if len(line.cells) > MAX_COLUMNS:
                raise TooLarge(MAX_COLUMNS, "columns")
            # The header comes again where files were joined end to end. "#1" is no comment, but a row's number.
            if sheet and (line.cells == sheet.names or _is_comment(line, sheet)):
                continue
            if sheet and _has_data(line, sheet):
                sheet.records.append(_record(line, sheet, title))
                continue
            keys = _keys_in(line.cells, labels)
            if keys >= labels.required:
                sheet = _sheet(line, grid.delimiter, labels)
                contents.sheets.append(sheet)
            elif place == 0 or len(keys) > 1:
                sheet = None
                contents.others.append(line)
            elif sheet:
                contents.remarks.append(f"line {line.number}")
                title = " ".join(filter(None, line.cells))
    return contents


def _is_comment(line: Line, sheet: Sheet) -> bool:
    is_number = sheet.header[0].key not in OWN and re.fullmatch(r"#\d+", line.cells[0])
    return line.cells[0].startswith(("#", "```")) and not is_number


def _lacking(header: Line, labels: Labels) -> BadInput:
    missing = min(labels.required - _keys_in(header.cells, labels))
    other_way = "with rpm for a rate per minute" if missing == "rps" else f"or give --{missing}"
    return BadInput(
        f"line {header.number}: the header has no column '{missing}'",
        f"add it, or name the column that holds it, as in --column 'HEADING={missing}', {other_way}",
    )


def find(text: str, labels: Labels) -> Contents:
    """Finds the text's tables. The result has no sheets if nothing in the text looks like a header."""
    contents = _read(grids.of_json(text) or grids.of_document(text), labels)
    headers = contents.others
    if not contents.sheets:
        contents = _read(_delimited(text, labels), labels)
    headers = [line for line in contents.others + headers if _keys_in(line.cells, labels)]
    if headers and not contents.sheets:
        raise _lacking(headers[0], labels)
    return contents
