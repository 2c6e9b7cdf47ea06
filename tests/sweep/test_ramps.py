"""The time to 90% of the saving: when it is measured, and how it is read off."""

from lab.fleet.spec import Seat
from lab.results.ramp import read_ramps
from lab.rig.ramping import Pass, Sample, first_at_share, is_level
from tests.experiments import experiment
from tests.sweep.scripted import ScriptedRig, once, sweep

SMALL = {"vms": "1,3", "repeats": 1, "seconds": 1, "seed": 1, "ksm": "off,scanning"}


def test_each_rate_gets_one_ramp_on_fresh_guests_whatever_the_load(tmp_path):
    grid, rig = experiment(varies=["pages_to_scan=100,900", "concurrency=1,2"], **SMALL), ScriptedRig()
    sweep(tmp_path, grid, rig)
    assert [(ramp.levels, ramp.vms) for ramp in read_ramps(tmp_path)] == [({"pages_to_scan": n}, 3) for n in (100, 900)]
    assert [call[0] for call in rig.calls[-6:]] == ["boot", "resize", "ramp"] * 2
    sweep(tmp_path, grid, again := ScriptedRig())
    assert not again.calls


def test_a_ramp_is_tried_again_after_a_mishap(tmp_path):
    rig = ScriptedRig(before=once(lambda rig: setattr(rig, "dead", Seat(1)), "ramp"))
    sweep(tmp_path, experiment(**SMALL), rig)
    assert (len(rig.called("ramp")), len(read_ramps(tmp_path))) == (2, 1)


def test_no_ramp_without_a_scanner_or_with_a_limit_of_zero(tmp_path):
    for name, changed in (("merged", {"ksm": "off,merged"}), ("zero", {"ramp_limit_seconds": 0})):
        sweep(tmp_path / name, experiment(**SMALL | changed), ScriptedRig())
        assert not read_ramps(tmp_path / name)


def test_the_time_is_that_of_the_first_sample_at_nine_tenths_of_the_whole_saving():
    samples = [Sample(seconds, mib, 0) for seconds, mib in enumerate([0, 0, 89, 90, 95])]
    assert first_at_share(samples, 100).seconds == 3
    assert first_at_share(samples, 200) is None and first_at_share(samples, 0) is None


def test_a_scan_that_levels_off_early_is_done_again_patiently_and_then_believed(tmp_path):
    rig = ScriptedRig()
    rig.ramp_s = None
    sweep(tmp_path, experiment(**SMALL), rig)
    assert rig.called("ramp") == [(False,), (True,)]
    assert [ramp.seconds_to_90_percent for ramp in read_ramps(tmp_path)] == [None]


def test_one_level_pass_ends_only_a_slow_and_hasty_scan():
    def level(saved, pass_s, patient=False):
        return is_level([Pass(n, n * pass_s, pages) for n, pages in enumerate([0, *saved])], patient=patient)

    assert level([0, 99, 100], 30) and not level([0, 99, 100], 30, patient=True)
    assert not level([0], 30) and not level([0, 0], 30) and not level([0, 80, 100], 30)
    assert not level([0, *[80] * 9, 100], 0.5) and level([0, *[100] * 11], 0.5, patient=True)
