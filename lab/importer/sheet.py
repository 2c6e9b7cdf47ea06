"""Find the tables of measurements in a file: their headers, their rows, and what stands between them."""

import csv
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from lab.errors import BadInput, nearest
from lab.importer import cells, grids, headings
from lab.importer.grids import MAX_ROWS, Grid, Line, TooLarge
from lab.importer.headings import OWN, Heading, Role

KEY_COLUMNS = ("vms", "ksm", "rps")
# How far into delimited text its header may stand.
MOST_TITLE_CHARS = 100_000
_DELIMITERS = ",;\t|\N{BOX DRAWINGS LIGHT VERTICAL} "
_SIEGE_HEADER = "Date & Time,Trans,Elap Time,Data Trans,Resp Time,Trans Rate,Throughput,Concurrent,OKAY,Failed"
_SIEGE_ROW = re.compile(r"^ *\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:, *(?:[\d.]{1,20}|-?nan|inf)){9} *$", re.MULTILINE)
_FIGURE = re.compile(r"[-+~<]?\.?\d[\d.,' ]*(?:[eE][-+]?\d+)?(?:\s?(?:[mu]?s|k))?")


class Record(NamedTuple):
    line: int
    cells: list[str]
    # The heading, or the remark, under which it stands.
    title: str


@dataclass
class Sheet:
    line: int
    header: list[Heading]
    delimiter: str
    records: list[Record] = field(default_factory=list)

    def has(self, *columns: str) -> bool:
        return set(columns) <= {one.column for one in self.header}

    @property
    def is_export(self) -> bool:
        return self.has("contrast", "vary") or self.has("contrast", "verified")

    @cached_property
    def named_width(self) -> int:
        return max(place for place, one in enumerate(self.header, 1) if one.text)

    def texts(self, column: str) -> list[str]:
        place = next((place for place, one in enumerate(self.header) if one.column == column), None)
        return ["" if place is None else record.cells[place] for record in self.records]


@dataclass
class Found:
    sheets: list[Sheet] = field(default_factory=list)
    # The lines of remarks among the rows, and the headers of other tables.
    remarks: list[Line] = field(default_factory=list)
    others: list[Line] = field(default_factory=list)


def _keys_in(texts: Sequence[str]) -> set[str]:
    return {headings.read(text).column for text in texts if len(text) < 80} & set(KEY_COLUMNS)


def _delimited(text: str, name: str, required: Collection[str]) -> list[Grid]:
    """From the line that looks most like a header."""
    best, start = (0, False, False), 0
    found = None
    for number, line in enumerate(text[:MOST_TITLE_CHARS].split("\n"), 1):
        for delimiter in (mark for mark in _DELIMITERS if mark in line or mark == ","):
            texts = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            keys = _keys_in(texts)
            # "Requests/sec: 643" is a line of some tool's report.
            if len(keys) == 1 and texts[0].endswith(":") and any(map(_FIGURE.match, texts[1:2])):
                continue
            # Spaces part the words of a sentence too.
            if delimiter == " " and (len(keys) < 2 or not keys >= set(required)):
                continue
            if (rank := (len(keys), delimiter != " ", len(texts) > 1)) > best:
                best, found = rank, (start, delimiter, number)
        if best == (len(KEY_COLUMNS), True, True):
            break
        start += len(line) + 1
    if found and best[0] >= min(2, len(required)):
        start, delimiter, number = found
        above = next((line for line in reversed(text[:start].split("\n")) if line.strip(",; \t")), "")
        return [Grid(grids.delimited(text[start:], delimiter, name, number), above.strip(",; \t"), delimiter)]
    # siege writes its log's header once, so the end of a log has none.
    if row := _SIEGE_ROW.search(text, 0, MOST_TITLE_CHARS):
        lines = grids.delimited(f"{_SIEGE_HEADER}\n{text[row.start() :]}", ",", name, text.count("\n", 0, row.start()))
        return [Grid(lines, delimiter=",")]
    return []


def _sheet(line: Line, delimiter: str, name: str) -> Sheet:
    header = headings.read_all(line.cells)
    for column in OWN:
        if len(same := [one.text for one in header if one.column == column]) > 1:
            raise BadInput(
                f"{name}: line {line.number}: two columns mean '{column}': '{same[0][:40]}' and '{same[1][:40]}'",
                "rename or remove one",
            )
    return Sheet(line.number, header, delimiter)


def _is_header(line: Line, sheet: Sheet) -> bool:
    """As where files were joined end to end."""
    same = all(one.text == text for one, text in zip(sheet.header, line.cells, strict=False))
    return same and len(line.cells) >= sheet.named_width and not any(line.cells[len(sheet.header) :])


def _has_data(line: Line, sheet: Sheet) -> bool:
    """A row with a slip in it must be refused, and not passed over as a remark: one figure or arm is enough."""
    if any(_FIGURE.fullmatch(text) for text in line.cells if len(text) < 40):
        return True
    keyed = [(one.column, text) for one, text in zip(sheet.header, line.cells, strict=False) if text.lower() != "ksm"]
    return any(
        (column == "ksm" and cells.is_arm(text) and sum(map(bool, line.cells)) > 1)
        or (column == "rps" and re.match(r"\W{0,3}\d", text))
        for column, text in keyed
    )


def _record(line: Line, sheet: Sheet, title: str, name: str) -> Record:
    width, named, filled = len(sheet.header), sheet.named_width, len(line.cells) - (not line.cells[-1])
    # Digits beyond the last heading are what a decimal comma leaves behind.
    is_split = sheet.delimiter == "," and any(map(str.isdigit, line.cells[named:]))
    if is_split or any(line.cells[width:]) or (sheet.delimiter == " " and filled < named):
        fix = "put quotes round numbers with a decimal comma, or separate the cells with semicolons"
        raise BadInput(
            f"{name}: line {line.number} has {filled} cells, and the header {named}",
            fix if sheet.delimiter == "," else "give each row one cell for each column",
        )
    return Record(line.number, line.cells[:width] + [""] * (width - len(line.cells)), title)


def _read(grids_: Sequence[Grid], name: str, required: Collection[str]) -> Found:
    found, count = Found(), 0
    for grid in grids_:
        sheet, title, previous = None, grid.title, None
        for line, following in itertools.pairwise(itertools.chain(grid.lines, [Line(0, [])])):
            if (count := count + 1) > MAX_ROWS + 1:
                raise TooLarge(name)
            is_first, follows_gap, previous = previous is None, line.number - 1 != previous, line.number
            if sheet and (_is_header(line, sheet) or _is_comment(line, sheet)):
                continue
            if sheet and _has_data(line, sheet):
                sheet.records.append(_record(line, sheet, title, name))
            elif (keys := _keys_in(line.cells)) >= set(required):
                found.sheets.append(sheet := _sheet(line, grid.delimiter, name))
            elif is_first or (sheet and (len(keys) > 1 or (follows_gap and _could_be_header(line, following, sheet)))):
                found.others.append(line)
                sheet = None
            elif sheet:
                found.remarks.append(line)
                title = " ".join(filter(None, line.cells))
    return found


def _is_comment(line: Line, sheet: Sheet) -> bool:
    """But `#1` numbers a row."""
    is_number = sheet.header[0].column == Role.IGNORED and re.fullmatch(r"#\d+", line.cells[0])
    return line.cells[0].startswith(("#", "```")) and not is_number


def _could_be_header(line: Line, following: Line, sheet: Sheet) -> bool:
    """Rather than a remark with a comma in it, after which the sheet goes on."""
    arms = [text for one, text in zip(sheet.header, following.cells, strict=False) if one.column == "ksm"]
    if not _keys_in(line.cells) and any(map(cells.is_arm, arms)):
        return False
    texts = list(filter(None, line.cells))
    return len(texts) > 1 and all(len(text.split()) <= 3 for text in texts) and not texts[-1].endswith(".")


def _lacking(others: Sequence[Line], name: str, required: Collection[str]) -> Iterator[BadInput]:
    for line in sorted(others, key=lambda one: -len(_keys_in(one.cells))):
        if keys := _keys_in(line.cells):
            missing = next(column for column in required if column not in keys)
            unknown = [headings.slug(text) for text in line.cells if headings.read(text).column == Role.IGNORED]
            fix = "add it" if missing == "rps" else f"add it, or give --{missing}; each row is one arm at one count"
            if any(unknown):
                fix += f"; if another column holds it, rename that ({nearest(missing, filter(None, unknown[:20]))})"
            yield BadInput(f"{name}: line {line.number}: the header has no column '{missing}'", fix)


def find(text: str, name: str, required: Collection[str]) -> Found:
    """It has no sheets if nothing in the text looks like a header."""
    found = _read(grids.of_json(text, name) or grids.of_document(text), name, required)
    if not found.sheets:
        others = found.others
        found = _read(_delimited(text, name, required), name, required)
        if not found.sheets and (error := next(_lacking(others + found.others, name, required), None)):
            raise error
    return found
