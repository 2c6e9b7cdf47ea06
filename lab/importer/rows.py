"""Make a run of the files given to `import`, or add them to one."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lab import interrupts
from lab.analysis.setting import KEYS, Setting
from lab.errors import BadInput, BadValue
from lab.importer import loads, question
from lab.importer.reading import read
from lab.importer.row import Labels, Note, Row, listed
from lab.plan.factors import Level
from lab.plan.files import validate
from lab.results import damage, files
from lab.results.point import Point, environment_of
from lab.results.run import Run, RunInfo, require_unused


def _point(values: dict[str, Any], where: str) -> Point:
    point = validate(Point, values, lambda key: f"{where}: {key}")
    try:
        damage.check_point(point)
    except BadValue as error:
        raise BadInput(f"{where}: {error.message}", "correct it, or leave it empty if it is unknown") from None
    return point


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


def _spelt(level: Level) -> str:
    return "not set" if level in (None, "") else repr(level)[:70]


def _say_what_is_not_compared(points: Sequence[Point], earlier: Sequence[Point], note: Note) -> None:
    arms = defaultdict(set)
    for point in (*earlier, *points):
        if point.valid:
            arms[Setting.of(point)].add(point.label)
    if len(arms) > 1:
        differing = {key: levels for key in KEYS if len(levels := dict.fromkeys(one[key] for one in arms)) > 1}
        spelt = (f"{key} ({listed(map(_spelt, levels))})" for key, levels in differing.items())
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
    contrast, grid = question.contrast_of(asked), question.joined_grid(row.question for row in rows)
    # The repeats are numbered from the rows that are there, so nobody may add any meanwhile.
    with files.held(out):
        run = _stored(out, append=append)
        earlier = list(run or ())
        loads.tell_apart(rows, earlier, note)
        points = _points(rows, earlier)
        if run and asked:
            question.require_same(run.info.contrast, contrast, [*earlier, *points], asked[contrast])
        with interrupts.shielded():
            if run:
                run.mend_tail()
                run.append(*points)
            else:
                Run.create(out, RunInfo(imported=True, contrast=contrast, plan={"vary": grid} if grid else {}), points)
    _say_what_is_not_compared(points, earlier, note)
    return points
