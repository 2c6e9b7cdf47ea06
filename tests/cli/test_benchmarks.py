import os
import sys

import pytest

from benchmarks import __main__ as benchmarks
from benchmarks import measuring, report_floor
from tests.support import ksmlab


def test_a_missed_target_fails_the_benchmarks(monkeypatch):
    monkeypatch.setattr(benchmarks.interrupts, "install", lambda: None)
    monkeypatch.setattr(measuring, "missed", [])
    monkeypatch.setattr(sys, "argv", ["benchmarks"])
    monkeypatch.setattr(benchmarks, "ROWS", {"met": lambda _: measuring.judge("first", 5, at_least=5)})
    benchmarks.main()
    benchmarks.ROWS["missed"] = lambda _: measuring.judge("second", 4.9, at_least=5)
    with pytest.raises(SystemExit, match=r"MISSED: second$"):
        benchmarks.main()


def test_the_reports_floor_imports_no_library_that_the_report_does_not(tmp_path):
    lines = ksmlab(
        "report", "recorded-sweep", cwd=tmp_path, env=os.environ | {"PYTHONVERBOSE": "1"}
    ).stderr.splitlines()
    assert set(report_floor.LIBRARIES) <= {line.split("'")[1] for line in lines if line.startswith("import '")}
