"""What the lab prints for a stored run of each format. Review a change before `pytest --snapshot-update` takes it."""

import json

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from lab.report import means
from lab.report.as_json import documents
from lab.report.study import Study
from lab.results import export
from lab.results.run import Run
from tests.support import ROOT

SAMPLES = ROOT / "tests/samples"
each_sample = pytest.mark.parametrize("name", sorted(folder.name for folder in SAMPLES.glob("run-format-*")))


class TextFile(SingleFileSnapshotExtension):
    file_extension = "txt"
    _write_mode = WriteMode.TEXT


@pytest.fixture
def snapshot(snapshot):
    return snapshot.use_extension(TextFile)


def rounded(data):
    """The last digits of a statistic differ between versions of Python and SciPy."""
    return json.loads(json.dumps(data), parse_float=lambda text: float(f"{round(float(text), 8):.7g}"))


def as_csv(rows):
    return export.as_csv(iter(rows))


@each_sample
def test_json(name, snapshot):
    report = documents([Study.of(Run.open(SAMPLES / name))])
    assert json.dumps(rounded(report), indent=1, sort_keys=True) + "\n" == snapshot


@each_sample
def test_export(name, snapshot):
    assert as_csv(export.rows(Run.open(SAMPLES / name))) == snapshot


@each_sample
def test_export_summary(name, snapshot):
    rows = list(means.rows([Run.open(SAMPLES / name)]))
    assert as_csv(rounded(rows)) == snapshot
