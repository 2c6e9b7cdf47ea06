"""From a file's tables to entries."""

import re
from collections.abc import Iterator, Mapping, Sequence

from lab.errors import BadInput, located
from lab.importer import cells, columns, failures, loads, summaries
from lab.importer.headings import Heading, Role
from lab.importer.row import Entry, Labels, Note, Question
from lab.importer.sheet import Contents, Sheet
from lab.plan.factors import FACTORS
from lab.results.export import DERIVED
from lab.words import some_of

MOST_NAMED = 100
_REPEAT = re.compile(r"\b(run|trial|repeat|round|attempt|iteration|pass|day|test) ?#?\d+\b", re.IGNORECASE)
_WHAT_WAS_MEASURED = (*FACTORS, "vms", "ksm", "label", "clients", "repeat", "run", "target")


def _figures(sheets: Sequence[Sheet]) -> Iterator[tuple[int, str]]:
    """Yields the digits of every numeric cell with its line, from which the file's decimal mark is told."""
    for sheet in sheets:
        for record in sheet.records:
            for heading, text in zip(sheet.header, record.cells, strict=True):
                if text and (heading.key in cells.NUMERIC or heading.key == Role.SUCCESS_RATE):
                    yield record.line, cells.figure(heading, text)[0]


def _load(row: Sequence[tuple[Heading, str]], workload: str | None) -> Mapping[str, str | None]:
    """What was requested, and of which server. Where a row says what, its workload is named after that later."""
    stated = [(heading, text) for heading, text in row if text.lower() not in cells.UNKNOWN]
    urls = [loads.split_url(text) for heading, text in stated if heading.key == Role.URL]
    servers = [text for heading, text in stated if heading.key == Role.SERVER] + [server for server, _ in urls]
    parts = [path for _, path in urls]
    parts += [f"{heading.text} {text}" for heading, text in stated if heading.key == Role.LOAD]
    if not parts:
        return loads.described([], servers)
    return {**loads.described([workload, *parts], servers), "workload": None}


def _entries(sheet: Sheet, name: str, labels: Labels, mark: str) -> Iterator[Entry]:
    is_from_siege = sheet.is_from_siege
    names_runs = len(set(sheet.texts("run"))) > 1
    # A measured mean has decimals.
    counts_users = all(map(str.isdigit, sheet.texts("concurrency")))
    for record in sheet.records:
        where = f"{name}: line {record.line}"
        row = list(zip(sheet.header, record.cells, strict=True))
        texts = {heading.key: text for heading, text in row}
        with located(where):
            question = Question.read(texts.get("contrast", ""), texts.get("vary", ""))
            values = cells.values_of(row, mark, question.grid)
            values["problems"] = failures.problems(values, row, mark)
        if "fits" in values:
            raise BadInput(
                f"{where}: it says whether VMs fit in a RAM limit. A table lacks that run's burst of writes,"
                " without which too many would seem to fit",
                "give the run's own folder to `report`, `plot` or `export`; a copy of it works on any system",
            )
        if not names_runs:
            values.pop("run", None)
        if is_from_siege:
            values.setdefault("tool", "siege")
        if counts_users and values.get("tool") == "siege" and "verified" not in values:
            values.setdefault("clients", values["concurrency"])
        values |= _load(row, values.get("workload"))
        values["rps"] = values.get("rps") or None
        labels.apply(values, where)
        for key in ("vms", "ksm", "repeat"):
            if key in texts and key not in values:
                raise BadInput(f"{where}: {key} is empty", "fill it in, or remove the line")
        title = " ".join(_REPEAT.sub("", record.title).split()).strip("*#:-. ")
        yield Entry(where, values, question, title)


def _part_by_title(entries: Sequence[Entry], name: str, note: Note) -> None:
    """The same state and count under two headings were measured under two conditions, unless those say "Run 2"."""
    measured = set()
    for entry in entries:
        # siege's concurrency is a measured mean, and so no condition.
        values = entry.values
        if values.get("tool") == "siege":
            values = values | {"concurrency": None}
        measured.add((tuple(map(values.get, _WHAT_WAS_MEASURED)), entry.title))
    # The dictionary keeps one title for each condition, so it is smaller only if some condition has two.
    if len(measured) == len(dict(measured)):
        return
    for entry in entries:
        parts = [entry.values.get("target") or entry.values.get("workload"), entry.title or "untitled"]
        entry.values.update(loads.described(parts, []), workload=None)
    note(f"{name}: rows under different headings are kept apart. If they are repeats, put them in one table")


def _unused_columns(sheet: Sheet) -> Iterator[str]:
    for place, heading in enumerate(sheet.header):
        is_unused = heading.key in (Role.UNKNOWN, Role.LEFT_OUT, Role.RUN_NUMBER) and heading.text not in DERIVED
        if is_unused and any(record.cells[place] for record in sheet.records):
            yield f"'{heading.text[:60]}'"


def entries_of(contents: Contents, name: str, labels: Labels, note: Note) -> list[Entry]:
    """Reads every table of a file, and tells the user what was left out."""
    sums = [place for sheet in contents.sheets for place in summaries.take_out(sheet)]
    sheets = [sheet for sheet in contents.sheets if sheet.records]
    if not sheets:
        raise BadInput(f"{name}: the table has a header but no rows of measurements", "add them")
    with located(name):
        for sheet in sheets:
            columns.settle(sheet)
        mark = labels.decimal_mark or cells.decimal_mark(_figures(sheets), commas_separate=sheets[0].delimiter == ",")
    entries: list[Entry] = []
    for sheet in sheets:
        entries += _entries(sheet, name, labels, mark)
    seen_headings = {heading.text.lower() for sheet in sheets for heading in sheet.header}
    to_say = {
        "left out, as summing up other rows": sums,
        "left out, as remarks": contents.remarks,
        "left out, as tables without the needed columns": [f"from line {line.number}" for line in contents.others],
        "ignored columns": [text for sheet in sheets for text in _unused_columns(sheet)],
        "--column names no heading of this file": sorted(labels.columns.keys() - seen_headings),
    }
    for what, places in to_say.items():
        if places:
            note(f"{name}: {what}: {some_of(places, MOST_NAMED)}")
    _part_by_title(entries, name, note)
    return entries
