"""The report on rows as the runner writes them."""

import pytest

from lab.cli.answers import show
from lab.fleet.spec import Slot
from lab.report.as_json import document
from lab.report.study import Study
from lab.results.run import Run
from tests.experiments import experiment
from tests.sweep.scripted import ScriptedRig, once, sweep

SMALL = {"vms": "2", "ksm": "off,merged", "seconds": 1, "seed": 1, "pairing": "twins"}


def reported(folder, rig, **flags):
    sweep(folder, experiment(**SMALL | flags), rig)
    return document(Study.of(Run.open(folder)))


def test_a_gain_at_one_level_is_found_there(tmp_path):
    def rate(rig, pool):
        return 1100 if rig.shares(pool) and rig.setting.plan.kernel_args else 1000

    report = reported(tmp_path, ScriptedRig(rate), repeats=3, varies=["kernel_args=,nokaslr"])
    assert [(entry["kernel_args"], entry["verdict"]) for entry in report["verdicts"]] == [
        ("", "same"),
        ("nokaslr", "faster"),
    ]
    speeds = {entry["label"]: entry["estimate"] for entry in report["effects"] if entry["measure"] == "rps"}
    assert speeds == pytest.approx({"off": 1, "merged": 1.1}, abs=0.002)


@pytest.mark.parametrize(
    ("in_the_state", "blamed"), [(True, {"off": 0, "merged": 1}), (False, {"off": 1, "merged": 0})]
)
def test_a_death_counts_against_the_pool_that_it_was_in(tmp_path, in_the_state, blamed):
    rig = ScriptedRig(before=once(lambda rig: setattr(rig, "dead", Slot(1, rig.pool ^ (not in_the_state))), "observe"))
    report = reported(tmp_path, rig, repeats=1)
    assert report["retries"]["arms"] == blamed
    assert report["verdicts"][0]["failures"] == {"arm": blamed["merged"], "baseline": blamed["off"]}


@pytest.mark.parametrize(("states", "is_said"), [("off,merged", False), ("off,merged,scanning", True)])
def test_the_short_table_says_why_a_change_may_not_match_its_speeds(tmp_path, capsys, states, is_said):
    sweep(tmp_path, experiment(**SMALL | {"ksm": states, "repeats": 1}), ScriptedRig())
    show([Study.of(Run.open(tmp_path))], full=False)
    assert ("took its own turns" in capsys.readouterr().out) == is_said
