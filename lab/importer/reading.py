"""Read one of the files given to `import`."""

from collections.abc import Sequence
from pathlib import Path

from lab.errors import BadInput
from lab.importer import loads, sheet, tables
from lab.importer.grids import MAX_DOCUMENT_CHARS, MAX_ROWS, TooLarge
from lab.importer.row import Labels, Note, Row
from lab.load.parse import SavedRun, saved_runs
from lab.load.pasted import COLOUR
from lab.plan.files import read_text
from lab.results.point import Point

MAX_FILE_BYTES = 32 << 20
MAX_LINES = 1_200_000
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")


def _output_rows(runs: Sequence[SavedRun], name: str, labels: Labels) -> list[Row]:
    if len(runs) > MAX_ROWS:
        raise TooLarge(name, of="runs")
    if len(labels.given) < 2:
        raise BadInput(
            f"{name}: {runs[0].reading.tool}'s output does not say how many VMs there were, or in which arm",
            "label the file, as in --vms 4 --ksm merged",
        )
    copied, rows = Point.model_fields.keys() & vars(runs[0].reading).keys(), []
    for place, run in enumerate(runs, 1):
        where = f"{name}: run {place}"
        if run.side_by_side:
            raise BadInput(f"{where}: its table has several runs side by side", "give each run a table of its own")
        server, path = loads.split_url(run.url or "")
        values = {key: getattr(run.reading, key) for key in copied} | {"problems": run.reading.problems}
        values |= loads.described(", ".join(filter(None, [path, *run.variant])), server)
        labels.apply(values, where)
        rows.append(Row(where, values))
    return rows


def _rows(path: Path, labels: Labels, note: Note) -> list[Row]:
    name, text = str(path), COLOUR.sub("", read_text(path, MAX_FILE_BYTES))
    if text.count("\n") > MAX_LINES:
        raise TooLarge(name, MAX_LINES, f"lines; a table may have {MAX_ROWS} rows")
    refusal = None
    try:
        found = sheet.find(text, name, [key for key in sheet.KEY_COLUMNS if key not in labels.given])
    except TooLarge:
        raise
    except BadInput as error:
        found, refusal = sheet.Found(), error
    # Notes round a tool's output can hold a table of their own, so a labelled file's whole runs come first.
    runs = saved_runs(text) if len(labels.given) == 2 or not found.sheets else []
    has_rows = any(one.records for one in found.sheets)
    if any(run.reading.rps and run.reading.complete for run in runs) or (runs and not has_rows and not refusal):
        if has_rows:
            note(f"{name}: left out, since the file has a tool's own output: the table at line {found.sheets[0].line}")
        return _output_rows(runs, name, labels)
    if found.sheets:
        return tables.rows_of(found, name, labels, note)
    fix = "give a table whose header has vms, ksm and rps, or a load tool's saved output"
    if path.suffix.lower() in _WORKBOOKS:
        fix = "save the sheet as CSV"
    elif len(text) > MAX_DOCUMENT_CHARS:
        fix += f"; Markdown and HTML may have {MAX_DOCUMENT_CHARS >> 20} MiB"
    raise refusal or BadInput(f"{name}: holds neither a table nor a run of ab, siege or wrk", fix)


def read(path: Path, labels: Labels, note: Note) -> list[Row]:
    rows = _rows(path, labels, note)
    for row in rows:
        row.values.setdefault("source", path.name.encode(errors="replace").decode())
    return rows
