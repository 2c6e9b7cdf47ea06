"""A row has the hyperthreading that the plan set. What was seen is evidence, and a rule checks it."""

import pytest

from lab.errors import FleetError
from lab.results.run import Run
from lab.results.timelines import Burst, GivenUp
from tests.experiments import experiment
from tests.sweep.limited import LimitedRig
from tests.sweep.scripted import FOUND_SMT, ScriptedRig, once, sweep

SMALL = {"vms": "1,2", "ksm": "off,merged", "repeats": 1, "seconds": 1, "seed": 1}
DENSITY = {"ram_limit": "900M", "ksm": "off,merged", "workload": "hot-data", "burst_mib": 60, "seed": 1}


def fail(_rig):
    raise FleetError("libvirt could not start web1")


def switch_off(rig):
    rig.smt = "off"


def test_a_failed_boot_has_the_setting_of_the_other_rows(tmp_path):
    rows, _ = sweep(tmp_path, experiment(**SMALL), ScriptedRig(before=once(fail, "boot")))
    assert not rows[0].valid
    assert {row.smt for row in rows} == {FOUND_SMT}
    assert len(set(map(Run.open(tmp_path).info.setting_of, rows))) == 1


def test_vms_killed_as_they_boot_end_their_own_line_and_the_burst_is_taken(tmp_path):
    rows, _ = sweep(tmp_path, experiment(**DENSITY), LimitedRig())
    assert {row.smt for row in rows if row.failed_by} == {FOUND_SMT}
    assert [burst.vms for burst in Burst.read(tmp_path)] == [8]


@pytest.mark.parametrize("smt", [None, "on"])
def test_a_row_from_after_someone_switched_smt_is_invalid(tmp_path, smt):
    rig = ScriptedRig(before=once(switch_off, "resize", nth=2))
    rows, _ = sweep(tmp_path, experiment(**SMALL, smt=smt, attempts=1), rig)
    assert [row.valid for row in rows] == [True, True, False, False]
    assert rows[-1].problems == ["someone switched hyperthreading: it was off, and the run is measured with it on"]
    assert rows[-1].failed_in == "shared"
    assert rows[-1].smt == "on"


def test_a_burst_during_which_someone_switched_smt_does_not_count(tmp_path):
    sweep(tmp_path, experiment(**DENSITY, attempts=1), LimitedRig(before=once(switch_off, "overwrite")))
    assert Burst.read(tmp_path) == []
    assert "someone switched hyperthreading" in GivenUp.read(tmp_path)[0].problems[0]
