"""What a sweep shows while it runs."""

import base64
import itertools
import re
from types import SimpleNamespace

import pytest

from lab.cli import progress
from lab.results.run import Run, RunInfo
from lab.sweep import hazards, runner
from lab.sweep.progress import Step
from lab.words import duration
from tests import made_up
from tests.experiments import experiment
from tests.sweep.scripted import ScriptedRig, begin


@pytest.mark.parametrize(
    ("ended_at_s", "now_s", "left_s"),
    [([], 0, 600), ([], 30, 570), ([], 300, 2700), ([30], 40, 260), ([60], 240, 960)],
    ids=["start", "on time", "first block overruns", "faster than thought", "later block overruns"],
)
def test_time_left_follows_the_hosts_pace(tmp_path, monkeypatch, capsys, ended_at_s, now_s, left_s):
    clock = iter([0, 0, *ended_at_s, now_s])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(progress.SweepProgress, "_draw", lambda _: None)
    with progress.showing(tmp_path) as shown:
        shown.expect([60] * 10)
        for _ in ended_at_s:
            shown.block_done()
        shown.step(Step(1, {}, 1), "booting")
    assert f"about {duration(left_s)} left" in capsys.readouterr().err


def test_the_page_grows_between_the_loads_and_shows_no_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "DRAWING_SHARE", 1)
    planned = experiment("curve", vms="1", repeats=5)
    page = tmp_path / "report.html"
    seen = []

    def look(rig, call, *_):
        if page.exists():
            seen.append((call, page.read_text()))

    with progress.showing(tmp_path) as shown:
        rig = ScriptedRig(lambda rig, pool: 2000 if rig.shares(pool) else 1000, before=look)
        runner.sweep(planned, rig, begin(tmp_path, planned), shown)
    changed_before = {call for (_, old), (call, new) in itertools.pairwise(seen) if old != new}
    assert changed_before == {"boot"}
    assert "has 8 of its 10 measurements" in seen[-1][1]
    pictures = [base64.b64decode(data).decode() for data in re.findall('base64,([^"]+)', seen[-1][1])]
    assert len(pictures) == 2
    assert not re.search("faster|interval", " ".join([*pictures, seen[-1][1]]))
    assert Run.open(tmp_path).info.finished


def test_a_resumed_run_shows_its_rows_before_it_measures(tmp_path):
    made_up.run(tmp_path, made_up.curve_rows(repeats=1), measurements=40)
    with progress.showing(tmp_path) as shown:
        shown.expect([60])
    assert "has 8 of its 40 measurements" in (tmp_path / "report.html").read_text()


def test_the_page_of_a_search_gives_no_total(tmp_path):
    made_up.run(tmp_path, made_up.curve_rows(repeats=1), measurements=None)
    with progress.showing(tmp_path) as shown:
        shown.expect([60])
    assert "has 8 measurements." in (tmp_path / "report.html").read_text()


def test_a_bottleneck_is_named_at_its_first_row_with_the_remedy(tmp_path, caplog):
    with progress.showing(tmp_path) as shown:
        for row in made_up.curve_rows(bottleneck="load generator", pss_mib=100):
            shown.measured(row)
    assert len(caplog.messages) == 1
    assert "fix: use --tool wrk" in caplog.messages[0]


@pytest.mark.parametrize(
    ("governor", "busy", "remedy"),
    [("powersave", 0, "scaling_governor"), ("performance", 0.9, "`top`"), ("performance", 0.05, None), (None, 0, None)],
)
def test_a_host_that_would_spoil_the_run_is_named_with_the_remedy(governor, busy, remedy):
    warnings = list(hazards.of_the_host(RunInfo(host={"governor": governor}), busy))
    assert [remedy in text for text in warnings] == ([True] if remedy else [])
