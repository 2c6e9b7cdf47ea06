"""What release 1 printed for its own runs. Later releases add to it, and take away only what the changelog names."""

import csv
import io
import json

import pytest

from lab.report.as_json import document
from lab.report.study import Study
from lab.results.run import Run
from tests.support import ROOT, ksmlab

SAMPLES = ROOT / "tests/samples"
RELEASED = SAMPLES / "released-1"
REMOVED = {"memory", "repeats_needed"}


def assert_kept(old, new, where="the top"):
    if isinstance(old, dict):
        for key in old.keys() - REMOVED:
            assert key in new, f"{key} is gone from {where}"
            assert_kept(old[key], new[key], f"{where}.{key}")
    elif isinstance(old, list):
        assert len(old) == len(new), where
        for place, pair in enumerate(zip(old, new, strict=True)):
            assert_kept(*pair, f"{where}[{place}]")
    else:
        assert new == (pytest.approx(old) if isinstance(old, float) else old), where


@pytest.mark.parametrize("name", ["run-format-1", "run-format-1-sweep"])
def test_the_reports_json_keeps_every_field_and_value(name):
    old = json.loads((RELEASED / f"{name}.report.json").read_text())
    del old["answer"], old["run"]
    assert_kept(old, json.loads(json.dumps(document(Study.of(Run.open(SAMPLES / name))))))


def test_export_keeps_every_column_in_its_place():
    old = list(csv.reader(io.StringIO((RELEASED / "run-format-1.csv").read_text())))
    new = list(csv.reader(io.StringIO(ksmlab("export", SAMPLES / "run-format-1").stdout)))
    assert [row[: len(old[0])] for row in new] == old
