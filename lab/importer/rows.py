"""Make a run of the files given to `import`, or add them to one."""

import os
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

from lab import interrupts
from lab.errors import BadInput, located
from lab.importer import loads, sheet, tables
from lab.importer.grids import MAX_ROWS, TooLarge
from lab.importer.row import Entry, Labels, Note, joined_grid, require_one_contrast
from lab.load.parse import SavedRun, saved_runs
from lab.load.pasted import COLOUR
from lab.plan.factors import Level
from lab.plan.files import read_text, validate
from lab.plan.states import Contrast
from lab.results import files
from lab.results.info import RunInfo
from lab.results.row import Row, environment_of
from lab.results.run import Run, require_unused
from lab.results.settings import KEYS, stated_level
from lab.words import counted, some_of

MAX_FILE_BYTES = 48 << 20
MAX_LINES = 1_200_000
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_FIGURES = attrgetter("vms", "label", "rps", "complete", "seconds")


def _output_entries(runs: Sequence[SavedRun], name: str, labels: Labels) -> list[Entry]:
    if not (labels.vms and labels.ksm):
        raise BadInput(
            f"{name}: {runs[0].reading.tool}'s output does not say how many VMs there were, or what KSM did",
            "label the file, as in --vms 4 --ksm merged",
        )
    entries = []
    for place, run in enumerate(runs, 1):
        where = f"{name}: run {place}"
        if run.side_by_side:
            raise BadInput(f"{where}: its table has several runs side by side", "give each run a table of its own")
        server, path = loads.split_url(run.url or "")
        values = {key: value for key, value in vars(run.reading).items() if key in Row.model_fields}
        values["problems"] = run.reading.problems
        values |= loads.described([path, *run.variant], [server])
        labels.apply(values, where)
        entries.append(Entry(where, values))
    return entries


def _entries(path: Path, labels: Labels, note: Note) -> list[Entry]:
    """Reads a file as tables or as a load tool's saved output, whichever it holds."""
    name = str(path)
    text = COLOUR.sub("", read_text(path, MAX_FILE_BYTES))
    with located(name):
        if text.count("\n") > MAX_LINES:
            raise TooLarge(MAX_LINES, "lines")
        # Notes round a tool's output can hold a table of their own, so a labelled file's whole runs come first.
        runs = saved_runs(text) if labels.vms and labels.ksm else []
        has_whole_runs = any(run.reading.rps and run.reading.complete for run in runs)
        contents = sheet.Contents() if has_whole_runs else sheet.find(text, labels)
    if contents.sheets:
        return tables.entries_of(contents, name, labels, note)
    runs = runs or saved_runs(text)
    if runs:
        return _output_entries(runs, name, labels)
    fix = "give a load tool's saved output, or a table with vms, ksm and rps; --column 'HEADING=KEY' names its columns"
    if path.suffix.lower() in _WORKBOOKS:
        fix = "save the sheet as CSV"
    raise BadInput(f"{name}: holds neither a table nor a run of ab, siege or wrk", fix)


def _as_row(entry: Entry) -> Row:
    defaults = {
        "repeat": 0,
        "label": entry.values["ksm"],
        "environment": environment_of(entry.values.get("accel"), None),
    }
    values = defaults | entry.values | {"valid": not entry.values["problems"], "verified": False}
    return validate(Row, values, lambda key: f"{entry.where}: {key}".removesuffix(": "))


def _numbered_rows(entries: Sequence[Entry], earlier: Sequence[Row]) -> list[Row]:
    """Makes rows of the entries, each with a repeat that no other row of its state, count and setting has.

    Without a repeat column, the nth row of one state at one count pairs with the nth of the other states.
    """
    last_repeat: Counter[object] = Counter()
    taken: dict[object, str] = {}
    states: dict[str, str] = {}

    def admit(row: Row, where: str, *, is_numbered: bool = True) -> Row:
        series = (row.vms, row.label, *(stated_level(row, key) for key in KEYS))
        if not is_numbered:
            row.repeat = last_repeat[series] + 1
        if states.setdefault(row.label, row.ksm) != row.ksm:
            raise BadInput(
                f"{where}: the label '{row.label[:40]}' stands for two states", "give each state its own label"
            )
        if row.valid and (other := taken.setdefault((series, row.repeat), where)) != where:
            raise BadInput(
                f"{where}: repeat {row.repeat} of {row.label[:40]} at {counted(row.vms, 'VM')} is also in {other}",
                "give each its own repeat, or remove the repeat column",
            )
        last_repeat[series] = max(last_repeat[series], row.repeat)
        return row

    for place, row in enumerate(earlier, 1):
        admit(row, f"row {place} of the run")
    return [admit(_as_row(entry), entry.where, is_numbered="repeat" in entry.values) for entry in entries]


def _say_what_is_not_compared(info: RunInfo, rows: Sequence[Row], note: Note) -> None:
    if not info.grid:
        return
    differences = [f"{key} ({some_of(map(_spelt, levels))})" for key, levels in info.grid.items()]
    note(f"the rows differ in {' and '.join(differences)}, and only those that agree are pooled or paired")
    measured = {(info.setting_of(row), row.label) for row in rows if row.valid}
    # The dictionary keeps one label for each setting, so it is smaller only if some setting has two.
    if len(measured) == len(dict(measured)):
        note("no two states were measured under the same setting, so there is no verdict")


def _spelt(level: Level) -> str:
    return "not set" if level in (None, "") else repr(level)[:70]


def _stored(out: Path, *, append: bool) -> Run | None:
    """Opens the run that is appended to, or returns None if a new one is to be made."""
    if not (append and (out / "run.json").exists()):
        require_unused(out)
        return None
    run = Run.open(out)
    if not run.info.imported:
        raise BadInput(f"{out} was measured by the lab, and takes no imported rows", "choose another --out")
    return run


def import_files(
    paths: Sequence[Path], out: Path, labels: Labels, *, append: bool, note: Note = lambda _: None
) -> list[Row]:
    """Stores the files' measurements in the run `out`, and returns the new rows. It writes all or nothing."""
    if not append or out.is_file():
        require_unused(out)
    if twice := [path for path, count in Counter(map(os.path.realpath, paths)).items() if count > 1]:
        raise BadInput(f"{twice[0]} is given twice, so its rows would count twice", "give it once")
    entries: list[Entry] = []
    for path in paths:
        for entry in _entries(path, labels, note):
            entry.values.setdefault("source", path.name.encode(errors="replace").decode())
            entries.append(entry)
    asked = {entry.question.contrast: entry.where for entry in entries if entry.question.contrast}
    grid = joined_grid(entry.question for entry in entries)
    # The repeats are numbered from the rows that are there, so nobody may add any meanwhile.
    with files.held(out):
        run = _stored(out, append=append)
        earlier = list(run or ())
        if len(earlier) + len(entries) > MAX_ROWS:
            with located(out):
                raise TooLarge
        loads.tell_apart(entries, earlier, note)
        rows = _numbered_rows(entries, earlier)
        if run:
            asked[run.info.contrast] = str(out)
        require_one_contrast(asked, [*earlier, *rows])
        with interrupts.shielded():
            if run:
                run.mend_tail()
                run.append(*rows)
            else:
                contrast = next(iter(asked), Contrast())
                info = RunInfo(imported=True, contrast=contrast, plan={"vary": grid} if grid else {})
                run = Run.create(out, info, rows)
    _say_what_is_not_compared(run.info, [*earlier, *rows], note)
    if set(map(_FIGURES, rows)) <= set(map(_FIGURES, earlier)):
        note(
            "the run has rows with just these figures already; if they are the same measurements, they now count twice"
        )
    return rows
