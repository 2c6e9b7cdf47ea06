"""Blocks, bursts and ramps are tried equally often, and what is given up is stored and tried again on resuming."""

import pytest

from lab.fleet.spec import Slot
from lab.results.run import Run
from lab.results.timelines import Burst, GivenUp, Ramp
from lab.sweep.runner import kind_of
from tests.experiments import experiment
from tests.sweep.limited import LimitedRig
from tests.sweep.scripted import ScriptedRig, sweep

BURSTING = {"ram_limit": "900M", "ksm": "off,merged", "workload": "hot-data", "burst_mib": 60, "seed": 1, "attempts": 2}
RAMPING = {"vms": "1,3", "repeats": 1, "seconds": 1, "ksm": "off,scanning", "seed": 1, "attempts": 2}
both_timelines = pytest.mark.parametrize(
    ("keys", "rig_type", "call", "result", "stored"),
    [
        (BURSTING, LimitedRig, "overwrite", Burst, ("burst", "merged", 8)),
        (RAMPING, ScriptedRig, "start_scanning", Ramp, ("ramp", "scanning", 3)),
    ],
)


def dying_at(fatal_call):
    def before(rig, call, *_):
        if call == fatal_call:
            rig.dead = Slot(1)

    return before


@both_timelines
def test_a_timeline_that_fails_at_every_attempt_is_stored(tmp_path, keys, rig_type, call, result, stored):
    rig = rig_type(before=dying_at(call))
    sweep(tmp_path, experiment(**keys), rig)
    (given_up,) = GivenUp.read(tmp_path)
    assert (given_up.kind, given_up.label, given_up.vms) == stored
    assert given_up.problems == ["web1 died"] * 2
    assert result.read(tmp_path) == []
    assert "its last words" in (tmp_path / f"raw/consoles-boot{rig.boots}.txt").read_text()


@both_timelines
def test_resuming_takes_only_the_timeline_that_was_given_up(tmp_path, keys, rig_type, call, result, stored):
    planned = experiment(**keys)
    sweep(tmp_path, planned, rig_type(before=dying_at(call)))
    assert len(kind_of(planned).timelines_left(planned, Run.open(tmp_path))) == 1
    rig = rig_type()
    sweep(tmp_path, planned, rig)
    assert rig.boots == 1
    assert [timeline.vms for timeline in result.read(tmp_path)] == [stored[2]]
    assert kind_of(planned).timelines_left(planned, Run.open(tmp_path)) == []


def test_a_count_that_was_given_up_under_a_limit_is_all_that_resuming_measures(tmp_path):
    def disturb(rig, call, *_):
        if call == "leave" and rig.vms == 3:
            rig.changed.add("run")

    planned = experiment(ram_limit="900M", ksm="off", vms="1-8", seed=1)
    before, given_up = sweep(tmp_path, planned, LimitedRig(before=disturb))
    assert [block.vms for block in given_up] == [3]
    after, given_up = sweep(tmp_path, planned, LimitedRig())
    assert [(row.vms, row.attempt, row.fits) for row in after[len(before) :]] == [(3, 4, True)]
    assert given_up == []
