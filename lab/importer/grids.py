"""The cells of a file, be it delimited text, Markdown, HTML or JSON. What they mean is left open."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bs4 import BeautifulSoup, ParserRejectedMarkup, Tag
from markdown_it import MarkdownIt

from lab.errors import BadInput
from lab.results.export import cell_text

# Of a whole run. At the curve's pace of a row in 10 s, a sweep takes over four days to store that many.
MAX_ROWS = 40_000
MAX_COLUMNS = 1000
# The parsers of documents are slow, and nobody writes a larger one.
MAX_DOCUMENT_MIB = 1
_INLINE = MarkdownIt("commonmark")
_RULE = re.compile(r"[-\u2013\u2014=+:|\s\u2500-\u257f]*")
_UNDER_A_HEADER = re.compile(r"^(?=.*-)(?=.*\|)[-:|> \t]+$", re.MULTILINE)


class Line(NamedTuple):
    number: int
    cells: list[str]


class Grid(NamedTuple):
    lines: Iterable[Line]
    # The heading and the sentence above it.
    title: str = ""
    delimiter: str = ""


class TooLarge(BadInput):
    def __init__(self, limit: int = MAX_ROWS, of: str = "rows") -> None:
        super().__init__(f"more than the limit of {limit:,} {of}", "split the file, or leave out what is not needed")


def _unmarked(text: str) -> str:
    """Removes emphasis, code marks and links. What is struck through or raised stays marked, and is no number."""
    if len(text) > 2000 or not re.search(r"[*_`\[<\\&]", text):
        return text.strip()
    text = re.sub(r"<(del|s|sup)>", "~~", re.sub(r"<br ?/?>", " ", text))
    parts = _INLINE.parseInline(text)[0].children or []
    return "".join(part.content for part in parts if part.type != "html_inline").strip()


def delimited(text: str, delimiter: str, first_line: int = 1) -> Iterator[Line]:
    """Yields the lines, but for empty ones and rules. It is lazy, so that a huge file is refused at its limit."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if not _RULE.fullmatch("".join(cells)):
                yield Line(first_line - 1 + reader.line_num, list(map(str.strip, cells)))
    except csv.Error as error:
        line = first_line - 1 + reader.line_num
        raise BadInput(f"line {line}: {error}", "look for an unclosed quote") from None


def _lines_of_records(text: str) -> Iterator[int]:
    """Yields the line on which each object starts. The text must be a valid JSON list of objects."""
    line = 1
    counted_to = 0
    end = 0
    while (start := text.find("{", end)) >= 0:
        line += text.count("\n", counted_to, start)
        counted_to = start
        end = json.JSONDecoder().raw_decode(text, start)[1]
        yield line


def of_json(text: str) -> list[Grid]:
    """Reads a JSON list of objects as one grid, whose header is their keys. Any other text gives no grid."""
    # A list that was copied from a page may stand in a fence. The lines keep their numbers.
    text = re.sub(r"(?m)^```\w*$", "", text)
    if not re.match(r"(\s*/[/*].*\n)?\s*\[\s*\{", text):
        return []
    # This is checked before parsing, which takes memory for each object. A row of an export has three.
    if text.count("{") > 4 * MAX_ROWS:
        raise TooLarge
    try:
        records = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"not valid JSON: {str(error)[:100]}", "save it again, whole and without comments") from None
    if not all(isinstance(record, dict) for record in records):
        return []
    keys = list(dict.fromkeys(itertools.chain.from_iterable(records)))
    placed = zip(_lines_of_records(text), records, strict=True)
    rows = (Line(line, [cell_text(record.get(key)) for key in keys]) for line, record in placed)
    return [Grid(itertools.chain([Line(1, keys)], rows), delimiter=",")]


def _of_markdown(text: str) -> list[Grid]:
    """Reads the tables line by line, since a Markdown parser drops surplus cells, and rows after a blank line."""
    tables: list[Grid] = []
    rows: list[Line] = []
    heading = ""
    sentence = ""
    source = [line.lstrip("> \t") for line in text.split("\n")]
    for number, (line, following) in enumerate(itertools.pairwise([*source, ""]), 1):
        if _RULE.fullmatch(line) or line.startswith("```"):
            continue
        if "|" not in line:
            rows = []
            sentence = _unmarked(line.lstrip("#"))
            if line.startswith("#"):
                heading = sentence
                sentence = ""
            continue
        if not rows or (_UNDER_A_HEADER.match(following) and not source[number - 2]):
            rows = []
            tables.append(Grid(rows, f"{heading} {sentence}".strip()))
        cells = re.split(r"(?<!\\)\|", line.rstrip().removeprefix("|").removesuffix("|"))
        rows.append(Line(number, [_unmarked(cell) for cell in cells]))
    return tables


def _span(cell: Tag, attribute: str) -> int:
    text = str(cell.get(attribute, ""))
    return int(text) if re.fullmatch(r"[1-9][0-9]{0,2}", text) else 1


def _html_rows(table: Tag) -> Iterator[Line]:
    """Yields the table's rows. A cell that spans several rows stands in each of them."""
    # For each column, the last row that its latest cell spans, and that cell's text.
    above: dict[int, tuple[int, str]] = {}
    rows = [row for row in table("tr") if row.find_parent("table") is table]
    for place, row in enumerate(rows):
        cells = {column: text for column, (last, text) in above.items() if last >= place}
        free = (column for column in range(MAX_COLUMNS) if column not in cells)
        for tag in row(("td", "th"), recursive=False):
            for part, column in enumerate(itertools.islice(free, _span(tag, "colspan"))):
                cells[column] = "" if part else " ".join(tag.get_text().split())
                above[column] = (place + _span(tag, "rowspan") - 1, cells[column])
        if any(cells.values()):
            yield Line(row.sourceline or 0, [cells.get(column, "") for column in range(max(cells) + 1)])


def _of_html(text: str) -> Iterator[Grid]:
    # HTML may leave out the end tags of cells and rows, but the parser would then put each within the one before.
    text = re.sub(r"(?is)(<(t[dh])\b(?:(?!</?t(?:[dhr]|able)\b).)*)(?=<t[dhr]\b)", r"\1</\2>", text)
    text = re.sub(r"(?is)(<tr\b(?:(?!</?t(?:r|able)\b).)*)(?=<tr\b)", r"\1</tr>", text)
    # A footnote's mark is dropped. What is struck through is marked, and is then no number.
    text = re.sub(r"(?i)<sup\b[^<>]*>.{0,200}?</sup>|<br ?/?>", " ", re.sub(r"(?i)<(s|del)>", "~~", text))
    try:
        page = BeautifulSoup(text, "html.parser")
    except ParserRejectedMarkup:
        return
    heading = ""
    for tag in page(re.compile(r"^(h[1-6]|table)$")):
        if tag.name == "table":
            caption = tag.caption.get_text(strip=True) if tag.caption else ""
            yield Grid(_html_rows(tag), f"{heading} {caption}".strip())
        else:
            heading = next(tag.stripped_strings, "")


def of_document(text: str) -> list[Grid]:
    """Finds the tables in Markdown or HTML."""
    is_markdown = _UNDER_A_HEADER.search(text)
    is_html = "<table" in text.lower()
    if (is_markdown or is_html) and len(text.encode(errors="replace")) > MAX_DOCUMENT_MIB << 20:
        raise TooLarge(MAX_DOCUMENT_MIB, "MiB of Markdown or HTML")
    tables = _of_markdown(text) if is_markdown else []
    if is_html:
        tables += _of_html(text)
    return tables
