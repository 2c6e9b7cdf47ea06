"""From a file's tables to rows."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from lab.errors import BadInput, BadValue
from lab.importer import cells, columns, failures, loads, summaries
from lab.importer.grids import MAX_COLUMNS
from lab.importer.headings import Heading, Role
from lab.importer.row import Labels, Note, Question, Row
from lab.importer.sheet import Found, Record, Sheet
from lab.plan.factors import FACTORS
from lab.results.export import DERIVED
from lab.words import some_of

_REPEAT = re.compile(r"\b(run|trial|repeat|round|attempt|iteration|pass|day|test) ?#?\d+\b", re.IGNORECASE)
_WHAT_WAS_MEASURED = (*FACTORS, "vms", "ksm", "label", "clients", "repeat", "run", "target")


def _figures(sheets: Sequence[Sheet]) -> Iterator[tuple[int, str]]:
    for sheet in sheets:
        numeric = [(place, one) for place, one in enumerate(sheet.header) if one.column in cells.NUMERIC]
        for record in sheet.records:
            yield from ((record.line, cells.figure(one, record.cells[place])[0]) for place, one in numeric)


def _load(row: Sequence[tuple[Heading, str]], workload: str | None) -> dict[str, str]:
    stated = [(one, text) for one, text in row if text.lower() not in cells.UNKNOWN]
    urls = [loads.split_url(text) for one, text in stated if one.column == Role.URL]
    servers = [text for one, text in stated if one.column == Role.SERVER] + [server for server, _ in urls]
    parts = [path for _, path in urls] + [f"{one.text} {text}" for one, text in stated if one.column == Role.LOAD]
    return loads.described(
        ", ".join(filter(None, [workload, *parts])) if parts else "", " ".join(filter(None, servers))
    )


def _rows(sheet: Sheet, name: str, labels: Labels, mark: str) -> Iterator[tuple[Record, Row]]:
    is_export, is_from_siege = sheet.is_export, columns.is_from_siege(sheet)
    names_runs = len(set(sheet.texts("run"))) > 1
    # A measured mean has decimals.
    counts_users = not is_export and all(text.isdigit() for text in sheet.texts("concurrency"))
    needed = ["vms", "ksm", *(["repeat"] if sheet.has("repeat") else [])]
    for record in sheet.records:
        where, row = f"{name}: line {record.line}", list(zip(sheet.header, record.cells, strict=True))
        texts = {heading.column: text for heading, text in row}
        try:
            question = Question.read(texts.get("contrast", ""), texts.get("vary", ""))
            values = cells.values_of(row, mark, question.grid)
        except BadValue as error:
            raise BadInput(f"{where}: {error.message}", error.fix) from None
        for key in ("run",) * names_runs + ("target", "server"):
            if texts.get(key):
                values[key] = cells.plain(texts[key])[: cells.MAX_NAME_CHARS]
        if is_from_siege:
            values.setdefault("tool", "siege")
        if counts_users and values.get("tool") == "siege":
            values.setdefault("clients", values["concurrency"])
        if load := _load(row, values.get("workload")):
            values |= load | ({"workload": None} if "target" in load else {})
        labels.apply(values, where)
        if empty := [key for key in needed if key not in values]:
            raise BadInput(f"{where}: {empty[0]} is empty", "fill it in, or remove the line")
        values |= {"rps": values.get("rps") or None, "problems": failures.problems(values, row, mark)}
        yield record, Row(where, values, question)


def _part_by_title(rows: Sequence[tuple[Record, Row]], name: str, note: Note) -> None:
    """The same arm and count under two headings were measured under two conditions, unless those say "Run 2"."""
    titles = {text: " ".join(_REPEAT.sub("", text).split()).strip("*#:-. ") for text in {one.title for one, _ in rows}}
    if len(set(titles.values())) < 2:
        return
    seen = defaultdict(set)
    for record, row in rows:
        keys = (key for key in _WHAT_WAS_MEASURED if key != "concurrency" or row.values.get("tool") != "siege")
        seen[tuple(map(row.values.get, keys))].add(titles[record.title])
    if all(len(found) == 1 for found in seen.values()):
        return
    for record, row in rows:
        parts = (row.values.get("target") or row.values.get("workload"), titles[record.title] or "untitled")
        row.values.update(loads.described(", ".join(filter(None, parts)), ""), workload=None)
    note(f"{name}: rows under different headings are kept apart. If they are repeats, put them in one table")


def _say_what_is_left_out(found: Found, sums: Sequence[tuple[int, str]], name: str, note: Note) -> None:
    left_out = {
        "left out, as summing up other rows": [f"line {line} ({text[:40]})" for line, text in sums],
        "left out, as remarks": [f"line {line.number}" for line in found.remarks],
        "left out, as tables without the needed columns": [f"from line {line.number}" for line in found.others],
    }
    for what, places in left_out.items():
        if places:
            note(f"{name}: {what}: {some_of(places)}")
    if ignored := [
        f"'{text[:40]}'" for sheet in found.sheets for text in columns.ignored(sheet) if text not in DERIVED
    ]:
        note(f"{name}: ignored columns: {some_of(ignored, MAX_COLUMNS)}")
        if not all(sheet.is_export or columns.is_from_siege(sheet) for sheet in found.sheets):
            note("  If one of them counts failures, call it `failed`; if it tells loads apart, `workload`.")


def rows_of(found: Found, name: str, labels: Labels, note: Note) -> list[Row]:
    sums = [one for sheet in found.sheets for one in summaries.take_out(sheet)]
    sheets = [sheet for sheet in found.sheets if sheet.records]
    if not sheets:
        only = f", only summaries such as line {sums[0][0]} ({sums[0][1][:40]})" if sums else ""
        raise BadInput(f"{name}: the table has a header but no rows{only}", "add the measurements")
    for sheet in sheets:
        columns.settle(sheet)
    mark = labels.decimal_mark or cells.decimal_mark(_figures(sheets), name, commas_separate=sheets[0].delimiter == ",")
    rows = [pair for sheet in sheets for pair in _rows(sheet, name, labels, mark)]
    _say_what_is_left_out(found, sums, name, note)
    _part_by_title(rows, name, note)
    return [row for _, row in rows]
