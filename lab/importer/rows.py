"""Read the files given to `import`, and make a run of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lab.analysis.setting import Setting
from lab.errors import BadInput, BadValue
from lab.importer import cells, sheet
from lab.importer.question import Question, ignored_columns, joined_grid
from lab.load.parse import parse
from lab.load.reading import Reading, is_tolerable
from lab.plan.arms import Arm
from lab.plan.contrast import Contrast
from lab.plan.files import read_text, validate
from lab.results.point import Point, environment_of
from lab.results.run import Run, RunInfo, require_unused

MAX_FILE_BYTES = 32 << 20
MAX_ROWS = 200_000


@dataclass(frozen=True)
class Labels:
    """What the command line says about files that do not say it themselves."""

    vms: int | None = None
    ksm: Arm | None = None
    decimal_mark: str | None = None

    @property
    def given(self) -> dict[str, Any]:
        return {key: value for key, value in (("vms", self.vms), ("ksm", self.ksm)) if value is not None}


@dataclass(frozen=True)
class Row:
    where: str
    values: dict[str, Any]
    question: Question = field(default_factory=Question)


def _problems(values: dict[str, Any]) -> list[str]:
    stated: list[str] = values.get("problems", [])
    if not values.get("valid", True):
        return stated or ["marked as not valid in the source"]
    counts = {"requests failed": values.get("failed", 0), "replies were not 2xx": values.get("non_2xx", 0)}
    errors = max(values.get("errors", 0), sum(counts.values()))
    # The lab's own rule holds for a row that states its errors as the lab does, and claims to be valid with them.
    if not ("errors" in values and "valid" in values and is_tolerable(errors, values.get("complete", 0) + errors)):
        counts["requests had other errors"] = errors - sum(counts.values())
        stated = stated + [f"{count} {fault}" for fault, count in counts.items() if count]
    return stated + ([] if values.get("rps") else ["the row has no rate"])


def _sheet_rows(found: sheet.Sheet, path: Path, labels: Labels) -> Iterator[Row]:
    if len(found.rows) > MAX_ROWS:
        raise BadInput(f"{path}: more than the limit of {MAX_ROWS} rows", "split the file")
    if not found.rows:
        raise BadInput(f"{path}: the table has a header but no rows", "add the measurements")
    ignored = ignored_columns(found)
    mark = labels.decimal_mark or sheet.decimal_mark(found, cells.NUMERIC - ignored, str(path))
    for line, whole in found.rows:
        where, row = f"{path}: line {line}", {key: text for key, text in whole.items() if key not in ignored}
        try:
            question = Question.read(row.get("contrast", ""), row.get("vary", ""))
            values = cells.values_of(row, mark, question.grid)
        except BadValue as error:
            raise BadInput(f"{where}: {error.message}", error.fix) from None
        if row.get("run"):
            values["run"] = cells.plain(row["run"])
        for key, value in labels.given.items():
            if values.setdefault(key, value) != value:
                raise BadInput(f"{where}: {key} is {values[key]}, but --{key} says {value}", f"leave out --{key}")
        needed = ["vms", "ksm", *(["repeat"] if "repeat" in row else [])]
        if empty := [key for key in needed if key not in values] + ["rps"] * ("rps" not in row):
            raise BadInput(f"{where}: {empty[0]} is empty", "fill it in, or remove the line")
        yield Row(where, values | {"rps": values.get("rps") or None, "problems": _problems(values)}, question)


def _output_rows(readings: Sequence[Reading], path: Path, labels: Labels) -> list[Row]:
    if not readings:
        raise BadInput(
            f"{path}: holds neither a table nor a run of ab, siege or wrk",
            "give a CSV whose header has vms, ksm and rps, or a load tool's saved output",
        )
    if len(labels.given) < 2:
        raise BadInput(
            f"{path}: {readings[0].tool}'s output does not say how many VMs there were, or in which arm",
            "label the file, as in --vms 4 --ksm merged",
        )
    copied = Point.model_fields.keys() & vars(readings[0]).keys()
    return [
        Row(
            f"{path}: run {place}",
            {key: getattr(one, key) for key in copied} | labels.given | {"problems": one.problems},
        )
        for place, one in enumerate(readings, 1)
    ]


def _read(path: Path, labels: Labels) -> list[Row]:
    text = read_text(path, MAX_FILE_BYTES)
    # Notes round a tool's output can hold a table of their own, so a labelled file is searched for runs first.
    readings = parse(text) if len(labels.given) == 2 else []
    required = [key for key in ("vms", "ksm", "rps") if key not in labels.given]
    found = None if any(reading.rps for reading in readings) else sheet.find(text, str(path), required)
    rows = list(_sheet_rows(found, path, labels)) if found else _output_rows(readings or parse(text), path, labels)
    for row in rows:
        row.values.setdefault("source", path.name.encode(errors="replace").decode())
    return rows


def _point(values: dict[str, Any], where: str) -> Point:
    return validate(Point, values, lambda key: f"{where}: {key}")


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
                f"{where}: repeat {point.repeat} of {point.label[:40]} at {point.vms} VMs is also in {other}",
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


def _info(rows: Sequence[Row]) -> RunInfo:
    asked = {row.question.contrast: row.where for row in rows if row.question.contrast}
    if len(asked) > 1:
        raise BadInput(
            f"{list(asked.values())[1]}: the rows come from runs that ask different questions",
            "import each into its own folder and give both to `report`, or empty the contrast column",
        )
    grid = joined_grid(row.question for row in rows)
    return RunInfo(imported=True, contrast=next(iter(asked), Contrast()), plan={"vary": grid} if grid else {})


def import_files(paths: Sequence[Path], out: Path, labels: Labels, *, append: bool) -> list[Point]:
    """Nothing is written unless every file can be read."""
    run = Run.open(out) if append and (out / "run.json").exists() else None
    if run is None:
        require_unused(out)
    elif not run.info.imported:
        raise BadInput(f"{out} was measured by the lab, and takes no imported rows", "choose another --out")
    if twice := [path for path, count in Counter(path.resolve() for path in paths).items() if count > 1]:
        raise BadInput(f"{twice[0]} is given twice, so its rows would count twice", "give it once")
    rows = [row for path in paths for row in _read(path, labels)]
    points = _points(rows, list(run or ()))
    run = run or Run.create(out, _info(rows))
    run.mend_tail()
    run.append(*points)
    return points
