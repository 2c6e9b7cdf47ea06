"""Make a run of the files given to `import`, or add them to one."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lab import interrupts
from lab.analysis.setting import KEYS, Setting
from lab.errors import BadInput
from lab.importer import loads, sheet, tables
from lab.importer.grids import MAX_DOCUMENT_CHARS, MAX_ROWS, TooLarge
from lab.importer.row import Labels, Note, Row, contrast_of, joined_grid, require_same
from lab.load.parse import SavedRun, saved_runs
from lab.load.pasted import COLOUR
from lab.plan.factors import Level
from lab.plan.files import read_text, validate
from lab.results import files
from lab.results.point import Point, environment_of
from lab.results.run import Run, RunInfo, require_unused
from lab.words import counted, some_of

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


def _point(values: dict[str, Any], where: str) -> Point:
    return validate(Point, values, lambda key: f"{where}: {key}".removesuffix(": "))


def _points(rows: Sequence[Row], earlier: Sequence[Point]) -> list[Point]:
    """Without a repeat column, the nth row of one arm at one count pairs with the nth of the other arms."""

    def cell_of(point: Point) -> tuple[Setting, int, str]:
        return Setting.of(point), point.vms, point.label

    last_repeat: Counter[tuple[Setting, int, str]] = Counter()
    taken: dict[tuple[object, int], str] = {}
    arms: dict[str, str] = {}

    def admit(point: Point, where: str) -> Point:
        cell = cell_of(point)
        if arms.setdefault(point.label, point.ksm) != point.ksm:
            raise BadInput(
                f"{where}: the label '{point.label[:40]}' stands for two arms", "give each arm its own label"
            )
        if point.valid and (other := taken.setdefault((cell, point.repeat), where)) != where:
            raise BadInput(
                f"{where}: repeat {point.repeat} of {point.label[:40]} at {counted(point.vms, 'VM')} is also in"
                f" {other}",
                "give each its own repeat, or remove the repeat column",
            )
        last_repeat[cell] = max(last_repeat[cell], point.repeat)
        return point

    for place, point in enumerate(earlier, 1):
        admit(point, f"row {place} of the run")
    points = []
    for row in rows:
        defaults = {
            "repeat": 0,
            "label": row.values["ksm"],
            "environment": environment_of(row.values.get("accel"), None),
        }
        values = defaults | row.values | {"valid": not row.values["problems"], "verified": False}
        point = _point(values, row.where)
        if "repeat" not in row.values:
            point.repeat = last_repeat[cell_of(point)] + 1
        points.append(admit(point, row.where))
    return points


def _spelt(level: Level) -> str:
    return "not set" if level in (None, "") else repr(level)[:70]


def _say_what_is_not_compared(points: Sequence[Point], earlier: Sequence[Point], note: Note) -> None:
    arms = defaultdict(set)
    for point in (*earlier, *points):
        if point.valid:
            arms[Setting.of(point)].add(point.label)
    if len(arms) > 1:
        differing = {key: levels for key in KEYS if len(levels := dict.fromkeys(one[key] for one in arms)) > 1}
        spelt = (f"{key} ({some_of(map(_spelt, levels))})" for key, levels in differing.items())
        note(f"the rows differ in {' and '.join(spelt)}, and only those that agree are pooled or paired")
        if len(set().union(*arms.values())) > 1 and all(len(labels) == 1 for labels in arms.values()):
            note("no two arms were measured under the same setting, so there is no verdict")

    def measured(point: Point) -> tuple[object, ...]:
        return point.vms, point.label, point.rps, point.complete, point.seconds

    if set(map(measured, points)) <= set(map(measured, earlier)):
        note(
            "the run has rows with just these figures already; if they are the same measurements, they now count twice"
        )


def _stored(out: Path, *, append: bool) -> Run | None:
    if not (append and (out / "run.json").exists()):
        require_unused(out)
        return None
    run = Run.open(out)
    if not run.info.imported:
        raise BadInput(f"{out} was measured by the lab, and takes no imported rows", "choose another --out")
    return run


def import_files(
    paths: Sequence[Path], out: Path, labels: Labels, *, append: bool, note: Note = lambda _: None
) -> list[Point]:
    """Nothing is written unless everything can be."""
    if not append or out.is_file():
        require_unused(out)
    if twice := [path for path, count in Counter(map(os.path.realpath, paths)).items() if count > 1]:
        raise BadInput(f"{twice[0]} is given twice, so its rows would count twice", "give it once")
    rows = [row for path in paths for row in read(path, labels, note)]
    asked = {row.question.contrast: row.where for row in rows if row.question.contrast}
    contrast, grid = contrast_of(asked), joined_grid(row.question for row in rows)
    # The repeats are numbered from the rows that are there, so nobody may add any meanwhile.
    with files.held(out):
        run = _stored(out, append=append)
        earlier = list(run or ())
        loads.tell_apart(rows, earlier, note)
        points = _points(rows, earlier)
        if run and asked:
            require_same(run.info.contrast, contrast, [*earlier, *points], asked[contrast])
        with interrupts.shielded():
            if run:
                run.mend_tail()
                run.append(*points)
            else:
                Run.create(out, RunInfo(imported=True, contrast=contrast, plan={"vary": grid} if grid else {}), points)
    _say_what_is_not_compared(points, earlier, note)
    return points
