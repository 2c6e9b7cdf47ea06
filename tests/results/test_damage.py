import json
import os
import shutil
import sys

import pytest

from lab.cli.report import export as export_command
from lab.errors import BadInput
from lab.report.as_json import document
from lab.report.study import Study
from lab.results import export
from lab.results.run import Run
from lab.results.timelines import Ramp
from tests.support import ROOT

SAMPLE = ROOT / "tests/samples/run-format-2"
MISSING = object()


def damaged(folder, name, key, value):
    """A copy of the sample with one value changed, in run.json or in the last row, which then lacks its line end."""
    if not folder.exists():
        shutil.copytree(SAMPLE, folder)
    text = (SAMPLE / name).read_text()
    *before, last = [text] if name == "run.json" else text.splitlines(keepends=True)
    whole = json.loads(last)
    table = whole
    *tables, last_key = key.split(".")
    for part in tables:
        table = table[int(part) if isinstance(table, list) else part]
    table[last_key] = value
    if value is MISSING:
        del table[last_key]
    (folder / name).write_text("".join(before) + json.dumps(whole))
    return folder


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        *[("points.jsonl", "ksm", value) for value in ("on", None, MISSING)],
        *[("points.jsonl", "vms", value) for value in (0, True, "5", 10**400)],
        *[("points.jsonl", "rps", value) for value in (-1, 1e308, 1e-320, float("nan"))],
        ("points.jsonl", "memory", [256]),
        ("points.jsonl", "label", "x" * 6000),
        ("points.jsonl", "merge_curve", [[0, 1e300]]),
        ("run.json", "plan.contrast", "merged"),
        ("run.json", "plan.vms", ["5", "8"]),
        ("run.json", "plan.memory", "much"),
        ("run.json", "plan.vary", {"workload": [1, 2]}),
        ("run.json", "host.caches_kib", {"L3": "big"}),
        ("run.json", "host.memory_mib", None),
        ("run.json", "fleets.0.memory_mib", 10**400),
        ("run.json", "contrast.vms", "5-8"),
        ("run.json", "started", "once"),
        ("run.json", "imported", MISSING),
        ("run.json", "format", True),
    ],
    ids=lambda value: "missing" if value is MISSING else ascii(value)[:20],
)
def test_damage_is_named_where_the_run_is_opened(tmp_path, name, key, value):
    with pytest.raises(BadInput) as caught:
        list(Run.open(damaged(tmp_path / "run", name, key, value)))
    where, _, what = caught.value.message.partition(" is damaged: ")
    assert name in where
    assert key.rpartition(".")[2] in what
    assert len(what) < 200


def test_text_that_no_file_can_hold_is_named_by_its_place(tmp_path):
    with pytest.raises(BadInput, match=r"run\.json is damaged: .* column \d+"):
        Run.open(damaged(tmp_path / "run", "run.json", "plan.description", "\ud800"))


def test_a_folder_in_place_of_the_rows_is_refused(tmp_path):
    shutil.copytree(SAMPLE, tmp_path / "run", ignore=shutil.ignore_patterns("points.jsonl"))
    (tmp_path / "run/points.jsonl").mkdir()
    with pytest.raises(BadInput, match=r"points\.jsonl"):
        list(Run.open(tmp_path / "run"))


@pytest.mark.parametrize(("key", "value"), [("vms", "8"), ("saving_mib", 1e300), ("curve", [[-1, 0]])])
def test_a_damaged_ramp_is_named(tmp_path, key, value):
    ramp = json.loads((SAMPLE.parent / "run-format-2-operator/ramps.jsonl").read_text().splitlines()[0])
    (tmp_path / "ramps.jsonl").write_text(json.dumps(ramp | {key: value}))
    with pytest.raises(BadInput, match=rf"ramps\.jsonl is damaged: {key}"):
        Ramp.read(tmp_path)


def test_a_row_with_any_one_value_out_of_bounds_is_refused_or_can_be_analysed(tmp_path):
    for key in json.loads((SAMPLE / "points.jsonl").read_text().splitlines()[0]):
        for value in (None, 10**400, -1):
            try:
                run = Run.open(damaged(tmp_path / "run", "points.jsonl", key, value))
                json.dumps(document(Study.of(run)), allow_nan=False)
            except BadInput as error:
                assert key in error.message


def test_a_plans_unknown_keys_and_other_limits_are_no_damage(tmp_path):
    for key, value in (("plan.later", {"a": [1]}), ("plan.vms", [5, 8, 999]), ("plan.tool", "hey")):
        run = Run.open(damaged(tmp_path / "run", "run.json", key, value))
        assert len(json.loads(export.as_json(export.rows(run)))) == 2


def test_export_ends_quietly_when_its_reader_has_left(monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        export_command([str(SAMPLE)])
        print("Python's last flush must not fail either", flush=True)
