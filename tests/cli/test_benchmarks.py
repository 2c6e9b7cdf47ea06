import sys

import pytest

from benchmarks import __main__ as benchmarks
from benchmarks import measuring


def test_a_missed_target_fails_the_benchmarks(monkeypatch):
    monkeypatch.setattr(benchmarks.interrupts, "install", lambda: None)
    monkeypatch.setattr(measuring, "missed", [])
    monkeypatch.setattr(sys, "argv", ["benchmarks"])
    monkeypatch.setattr(benchmarks, "ROWS", {"met": lambda _: measuring.judge("first", 5, at_least=5)})
    benchmarks.main()
    benchmarks.ROWS["missed"] = lambda _: measuring.judge("second", 4.9, at_least=5)
    with pytest.raises(SystemExit, match=r"MISSED: second$"):
        benchmarks.main()
