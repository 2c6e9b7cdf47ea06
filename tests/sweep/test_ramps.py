"""The time to 90% of the saving: when it is measured, and how it is read off."""

import pytest

from lab.fleet.spec import Slot
from lab.results.timelines import Ramp
from lab.rig.evidence import Sample
from lab.sweep.ramp import is_level
from tests.experiments import experiment
from tests.sweep.scripted import ScriptedRig, once, sweep

SMALL = {"vms": "1,3", "repeats": 1, "seconds": 1, "seed": 1, "ksm": "off,scanning"}


def test_each_rate_gets_one_ramp_on_fresh_guests_whatever_the_load(tmp_path):
    grid, rig = experiment(varies=["pages_to_scan=100,900", "concurrency=1,2"], **SMALL), ScriptedRig()
    sweep(tmp_path, grid, rig)
    assert [(ramp.levels, ramp.vms) for ramp in Ramp.read(tmp_path)] == [({"pages_to_scan": n}, 3) for n in (100, 900)]
    assert [call[0] for call in rig.calls[-10:]] == ["boot", "resize", "start_scanning", "leave", "enter"] * 2
    sweep(tmp_path, grid, again := ScriptedRig())
    assert not again.calls


@pytest.mark.parametrize("spoil", [lambda rig: setattr(rig, "dead", Slot(1)), lambda rig: rig.changed.add("run")])
def test_a_ramp_is_tried_again_after_a_death_or_a_disturbance(tmp_path, spoil):
    rig = ScriptedRig(before=once(spoil, "start_scanning"))
    sweep(tmp_path, experiment(**SMALL), rig)
    assert (len(rig.called("start_scanning")), len(Ramp.read(tmp_path))) == (2, 1)


def test_no_ramp_without_a_scanner_or_with_a_limit_of_zero(tmp_path):
    for name, changed in (("merged", {"ksm": "off,merged"}), ("zero", {"ramp_limit_seconds": 0})):
        sweep(tmp_path / name, experiment(**SMALL | changed), ScriptedRig())
        assert not Ramp.read(tmp_path / name)


def test_the_time_is_that_of_the_first_sample_at_nine_tenths_of_the_whole_saving(tmp_path):
    sweep(tmp_path, experiment(**SMALL), ScriptedRig())
    (ramp,) = Ramp.read(tmp_path)
    assert 4.5 <= ramp.seconds_to_90_percent <= 4.5 * 1.03
    assert (ramp.saving_mib, ramp.ksmd_cpu_percent) == (400, pytest.approx(10, abs=0.1))


@pytest.mark.parametrize(("resumes_at_s", "expected"), [(30, pytest.approx(30, abs=1)), (9999, None)])
def test_a_scan_that_levels_off_early_is_done_again_patiently_and_then_believed(tmp_path, resumes_at_s, expected):
    rig = ScriptedRig()
    rig.scanned = lambda seconds: 1 if seconds > resumes_at_s else min(0.5, seconds)
    sweep(tmp_path, experiment(**SMALL), rig)
    assert len(rig.called("start_scanning")) == 2
    assert [ramp.seconds_to_90_percent for ramp in Ramp.read(tmp_path)] == [expected]


def level(freed, pass_s, patient=False, huge=lambda _: 0):
    samples = [Sample(n * pass_s, 1000 - mib, huge(n), n, 0) for n, mib in enumerate([0, *freed])]
    return is_level(samples, patient=patient)


def test_one_level_pass_ends_only_a_slow_and_hasty_scan():
    assert level([0, 99, 100], 30)
    assert not level([0, 99, 100], 30, patient=True)
    assert not level([0], 30)
    assert not level([0, 0], 30)
    assert not level([0, 80, 100], 30)
    assert not level([0, *[80] * 9, 100], 0.5)
    assert level([0, *[100] * 11], 0.5, patient=True)


def test_a_scan_goes_on_while_it_splits_one_huge_page_a_pass():
    assert not level([0, *[900 + n / 2 for n in range(20)]], 30, huge=lambda passes: 100 - 2 * passes)
    assert level([0, *[900] * 20], 30, huge=lambda passes: max(80, 100 - 2 * passes))
