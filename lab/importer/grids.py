"""The cells of a file, be it delimited text, Markdown, HTML or JSON. What they mean is left open."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from bs4 import BeautifulSoup, ParserRejectedMarkup, Tag
from markdown_it import MarkdownIt

from lab.errors import BadInput
from lab.results.export import cell_text

MAX_ROWS = 200_000
MAX_COLUMNS = 1000
# The parsers of documents are slow, and nobody writes a larger one.
MAX_DOCUMENT_CHARS = 1 << 20
_BLOCKS = MarkdownIt("commonmark").enable("table").disable(["inline", "text_join"])
_INLINE = MarkdownIt("commonmark")
_RULE = re.compile(r"[-\u2013\u2014=+:|\s\u2500-\u257f]*")


class Line(NamedTuple):
    number: int
    cells: list[str]


class Grid(NamedTuple):
    lines: Iterable[Line]
    # The heading and the sentence above it.
    title: str = ""
    delimiter: str = ""


class TooLarge(BadInput):
    def __init__(self, name: str, limit: int = MAX_ROWS, of: str = "rows") -> None:
        super().__init__(
            f"{name}: more than the limit of {limit} {of}", "split the file, or leave out what is not needed"
        )


def _unmarked(text: str) -> str:
    """Without emphasis, code marks and links. What is struck through stays so, and is then no number."""
    if len(text) > 2000 or not re.search(r"[*_`\[<\\&]", text):
        return text.strip()
    parts = _INLINE.parseInline(text)[0].children or []
    shown = {"<br": " ", "<del": "~~", "<s>": "~~", "<sup": "^"}
    return "".join(
        next((mark for tag, mark in shown.items() if part.content.startswith(tag)), "")
        if part.type == "html_inline"
        else part.content
        for part in parts
    ).strip()


def delimited(text: str, delimiter: str, name: str, first_line: int = 1) -> Iterator[Line]:
    """Lazily, so that a file of millions of rows is refused at its limit. Empty rows and rules are left out."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    tidy = _unmarked if delimiter == "|" else str.strip
    try:
        for cells in reader:
            if not _RULE.fullmatch("".join(cells)):
                if len(cells) > MAX_COLUMNS and any(cells[MAX_COLUMNS:]):
                    raise TooLarge(name, MAX_COLUMNS, "columns")
                yield Line(first_line - 1 + reader.line_num, list(map(tidy, cells[:MAX_COLUMNS])))
    except csv.Error as error:
        line = first_line - 1 + reader.line_num
        raise BadInput(f"{name}: line {line}: {error}", "look for an unclosed quote") from None


def _lines_of_records(text: str) -> Iterator[int]:
    """In a list of objects that is known to be valid JSON."""
    decoder, line, counted_to, end = json.JSONDecoder(), 1, 0, 0
    while (start := text.find("{", end)) >= 0:
        line, counted_to, end = line + text.count("\n", counted_to, start), start, decoder.raw_decode(text, start)[1]
        yield line


def of_json(text: str, name: str) -> list[Grid]:
    # As copied from a page. The lines keep their numbers.
    text = re.sub(r"(?m)^```\w*$", "", text) if text.lstrip().startswith("```") else text
    if not re.match(r"\s*\[\s*\{", text):
        return []
    objects = itertools.count()

    def counted(record: dict[str, Any]) -> dict[str, Any]:
        if next(objects) > MAX_ROWS:
            raise TooLarge(name)
        return record

    try:
        records = json.loads(text, object_hook=counted)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{name}: not valid JSON: {str(error)[:100]}", "save it again, whole") from None
    if not all(isinstance(record, dict) for record in records):
        return []
    keys = list(dict.fromkeys(itertools.chain.from_iterable(records)))
    if len(keys) > MAX_COLUMNS:
        raise TooLarge(name, MAX_COLUMNS, "columns")
    placed = zip(_lines_of_records(text), records, strict=True)
    rows = (Line(line, [cell_text(one.get(key)) for key in keys]) for line, one in placed)
    return [Grid(itertools.chain([Line(1, keys)], rows), delimiter=",")]


def _split(row: str) -> list[str]:
    return [cell.strip() for cell in re.split(r"(?<!\\)\|", row.lstrip("> \t").removeprefix("|"))]


def _of_markdown(text: str) -> list[Grid]:
    source, heading, sentence = text.split("\n"), "", ""
    found: list[Grid] = []
    lines: list[Line] = []
    tokens = _BLOCKS.parse(text)
    # Without a proper table, the reader of delimited text does better.
    for before, token in itertools.pairwise(
        tokens[-1:] + tokens if any(t.type == "table_open" for t in tokens) else ()
    ):
        first, end = token.map or (0, 0)
        if token.type == "table_open":
            lines = []
        elif token.type == "tr_open":
            lines.append(Line(first + 1, []))
        elif before.type in ("th_open", "td_open"):
            lines[-1].cells.append(_unmarked(token.content))
        elif token.type == "tr_close":
            # Markdown drops the cells that a row has too many, which would hide that the others have shifted.
            lines[-1].cells.extend(filter(None, _split(source[lines[-1].number - 1])[len(lines[-1].cells) :]))
        elif token.type == "table_close":
            found.append(Grid(lines, f"{heading} {sentence}".strip()))
            sentence = ""
        elif before.type == "heading_open":
            heading, sentence = _unmarked(token.content), ""
        elif token.type in ("inline", "fence", "code_block") and token.content.lstrip().startswith("|"):
            # Rows that Markdown shows as text: in a code block, or after a blank line within their table.
            rows = [(at + 1, source[at]) for at in range(first, end) if "|" in source[at]]
            loose = [Line(at, list(map(_unmarked, _split(row)))) for at, row in rows if not _RULE.fullmatch(row)]
            if found and heading + sentence in ("", found[-1].title[: len(heading)]) and token.type == "inline":
                lines += loose
            else:
                found.append(Grid(lines := loose, f"{heading} {sentence}".strip()))
        elif before.type == "paragraph_open":
            sentence = _unmarked(token.content)
    return found


def _span(cell: Tag, way: str) -> int:
    text = str(cell.get(way, ""))
    return int(text) if re.fullmatch(r"[1-9][0-9]{0,2}", text) else 1


def _spread(rows: list[tuple[int, list[Tag]]], texts: dict[int, str]) -> Iterator[Line]:
    """A cell that spans several rows stands in each of them."""
    above: dict[int, tuple[int, str]] = {}
    for place, (number, tags) in enumerate(rows):
        cells = {column: text for column, (last, text) in above.items() if last >= place}
        free = (column for column in range(MAX_COLUMNS) if column not in cells)
        for tag in tags:
            for part, column in enumerate(itertools.islice(free, _span(tag, "colspan"))):
                cells[column] = "" if part else " ".join(texts.get(id(tag), "").split())
                above[column] = (place + _span(tag, "rowspan") - 1, cells[column])
        if any(cells.values()):
            yield Line(number, [cells.get(column, "") for column in range(max(cells) + 1)])


def _of_html(text: str) -> Iterator[Grid]:
    try:
        page = BeautifulSoup(text, "html.parser")
    except ParserRejectedMarkup:
        return
    # In the order of the source, since HTML lets a cell or a row end where the next begins.
    tables: list[tuple[list[str], list[tuple[int, list[Tag]]]]] = []
    texts: dict[int, str] = {}
    owners: dict[int, int | None] = {}
    title = ""
    for node in page.descendants:
        owner = owners.get(id(node.parent))
        if not isinstance(node, Tag):
            if owner and node.get_text():
                texts[owner] = texts.get(owner, "") + str(node)
            continue
        owners[id(node)] = id(node) if node.name in ("td", "th") else None if node.name in ("tr", "sup") else owner
        if owner and node.name in ("br", "s", "del"):
            texts[owner] = texts.get(owner, "") + (" " if node.name == "br" else "~~")
        elif re.fullmatch(r"h[1-6]", node.name):
            title = next(node.stripped_strings, "")
        elif node.name == "table":
            tables.append(([title], []))
        elif tables and node.name == "caption":
            tables[-1][0].append(next(node.stripped_strings, ""))
        elif tables and node.name == "tr":
            tables[-1][1].append((node.sourceline or 0, []))
        elif tables and tables[-1][1] and node.name in ("td", "th"):
            tables[-1][1][-1][1].append(node)
    for titles, rows in tables:
        yield Grid(_spread(rows, texts), " ".join(titles).strip())


def of_document(text: str) -> list[Grid]:
    if len(text) > MAX_DOCUMENT_CHARS:
        return []
    markdown = _of_markdown(text) if "|" in text else ()
    return [*markdown, *(_of_html(text) if "<table" in text.lower() else ())]
