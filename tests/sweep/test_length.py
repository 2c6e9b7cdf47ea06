"""Fitting a run into its minutes, extending it, and what that does to its interval."""

from types import SimpleNamespace

import pytest

from lab.errors import BadInput, Interrupted
from lab.report.as_json import document
from lab.report.study import Study
from lab.results.run import Run
from lab.sweep import length, resume
from tests.experiments import experiment
from tests.sweep.scripted import ScriptedRig, once, sweep

SMALL = {"vms": "1,2", "ksm": "off,on", "seconds": 1, "seed": 1}


@pytest.fixture
def run_it(tmp_path, monkeypatch):
    """Sweeps on a host where a repeat takes `repeat_s`, and returns the report."""

    def go(repeat_s=100, rig=None, **flags):
        rig, stored = rig or ScriptedRig(), Run.open(tmp_path) if (tmp_path / "run.json").exists() else None
        monkeypatch.setattr(length, "time", SimpleNamespace(monotonic=lambda: repeat_s * rig.boots))
        planned = experiment(begun=resume.begun(stored), **flags) if stored else experiment(**SMALL | flags)
        if stored:
            resume.require_same_plan(stored, planned)
        sweep(tmp_path, length.settled(planned, stored, repeat_s=45), rig)
        return document(Study.of(Run.open(tmp_path)))

    return go


def interrupt(_):
    raise Interrupted


@pytest.mark.parametrize(("repeat_s", "repeats"), [(10, 30), (70, 4), (900, 1)])
def test_the_repeats_follow_the_hosts_real_pace(run_it, tmp_path, repeat_s, repeats):
    found, info = run_it(repeat_s, minutes="5"), Run.open(tmp_path).info
    assert found["repeats"] == info.plan["repeats"] == repeats
    assert info.measurements == 4 * repeats
    assert found["finished"]
    assert found["confidence"] == 0.95
    assert "minutes" not in info.plan


def test_an_extended_run_has_the_blocks_of_a_longer_one_and_a_wider_interval(run_it, tmp_path, tmp_path_factory):
    assert run_it(repeats=3)["confidence"] == 0.95
    before = list(Run.open(tmp_path))
    found = run_it(repeats=5)
    assert found["confidence"] == 0.9875
    assert "was extended" in found["summary"]["Note"]
    found = run_it(minutes="4")
    assert (found["repeats"], found["extensions"]) == (7, 2)
    assert found["confidence"] > 0.995
    rows, whole = (
        list(Run.open(tmp_path)),
        sweep(tmp_path_factory.mktemp("whole"), experiment(**SMALL, repeats=7), ScriptedRig())[0],
    )
    assert rows[: len(before)] == before
    assert [(row.block, row.repeat, row.vms, row.label) for row in rows] == [
        (row.block, row.repeat, row.vms, row.label) for row in whole
    ]


def test_extending_a_run_that_had_no_interval_costs_nothing(run_it):
    run_it(repeats=2)
    assert run_it(repeats=6)["confidence"] == 0.95


def test_an_interrupted_run_has_a_wider_interval_until_it_is_finished_and_cannot_be_cut(run_it, tmp_path):
    with pytest.raises(Interrupted):
        run_it(rig=ScriptedRig(before=once(interrupt, "boot", 5)), repeats=6)
    found = document(Study.of(Run.open(tmp_path)))
    assert found["confidence"] == 0.999
    assert "is unfinished" in found["summary"]["Note"]
    with pytest.raises(BadInput, match="cannot be cut to 4"):
        run_it(repeats=4)
    found = run_it(minutes="0.1")
    assert (found["repeats"], found["confidence"]) == (6, 0.95)


def test_minutes_and_repeats_exclude_each_other_but_a_flag_overrides_a_plan():
    with pytest.raises(BadInput, match="both say"):
        experiment(minutes=5, repeats=3)
    assert experiment("curve", minutes="1h").plan.minutes == 60


def test_a_short_warm_up_is_one_step_at_the_last_rate_and_goes_on_below_it(tmp_path):
    def warm_ups(folder, rate):
        sweep(folder, experiment("curve", vms="1,2", repeats=1), rig := ScriptedRig(rate))
        return [load.requests for _, load in rig.called("load") if load.requests and not (load.samples or load.lead_in)]

    assert warm_ups(tmp_path / "steady", lambda rig, pool: 1000) == [250, 250]
    assert warm_ups(tmp_path / "slowed", lambda rig, pool: 1000 / rig.vms) == [250] * 4
