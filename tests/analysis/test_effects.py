import pytest
from scipy import stats

from lab.analysis import effects
from tests import made_up
from tests.made_up import GRID, analysed, changed, grid_rows


def leading(all_effects, key, label="merged"):
    return {
        effect.measure: effect.change
        for effect in all_effects
        if effect.leads and (effect.comparison.key, effect.comparison.label) == (key, label)
    }


def of_levels(rows, grid=GRID):
    return [effect for level in effects.of_levels(analysed(rows, grid)).values() for effect in level]


def sizes(changes):
    return {measure: change.estimate for measure, change in changes.items()}


def test_each_level_gets_the_effect_that_was_planted():
    changes = of_levels(grid_rows(noise=0))
    ratios = {"rps": 1.05, "p99_ms": 1 / 1.05, "guest_cpu_ms_per_request": 1 / 1.05, "rps_ratio": 1.05}
    assert sizes(leading(changes, "kernel_args")) == pytest.approx(ratios | {"fleet_mib": -36, "next_guest_mib": -12})
    assert leading(changes, "kernel_args", "off")["rps"].estimate == pytest.approx(1)
    assert leading(changes, "memory")["rps"].estimate == pytest.approx(0.9)
    assert leading(changes, "kernel_args")["next_guest_mib"].before == pytest.approx(152)


def test_the_users_first_level_is_the_baseline():
    changes = of_levels(grid_rows(noise=0), GRID | {"kernel_args": ["nokaslr", ""]})
    assert leading(changes, "kernel_args")["next_guest_mib"].estimate == pytest.approx(12)


def test_a_difference_has_the_paired_t_interval_over_repeats():
    rows = grid_rows(repeats=4)

    def sizes_at(level):
        chosen = [row for row in rows if (row.label, row.vms, row.kernel_args) == ("merged", 3, level)]
        return [sum(row.pss_mib for row in chosen if row.repeat == repeat) / 2 for repeat in (1, 2, 3, 4)]

    change = leading(of_levels(rows), "kernel_args")["fleet_mib"]
    reference = stats.ttest_rel(sizes_at("nokaslr"), sizes_at("")).confidence_interval()
    assert (change.low, change.high, change.repeats) == pytest.approx((*reference, 4))


def test_a_repeat_that_lacks_a_setting_is_left_out_whole():
    rows = changed(grid_rows(repeats=4), lambda row: (row.repeat, row.memory, row.vms) == (2, 192, 3), valid=False)
    assert {change.repeats for change in leading(of_levels(rows), "kernel_args").values()} == {3}


def test_ksms_own_effects_use_the_twins_slices_and_the_whole_fleet():
    rows = changed(grid_rows(noise=0), lambda row: row.label == "off", p99_ms=1, guest_cpu_ms_per_request=1)
    analysis = analysed(rows, GRID)
    ratios = {"rps": 1.05, "p99_ms": 1 / 1.05, "guest_cpu_ms_per_request": 1 / 1.05}
    changes = leading(effects.of_states(analysis, analysis.findings[1]), "ksm")
    assert sizes(changes) == pytest.approx(ratios | {"fleet_mib": -240, "next_guest_mib": -80})


def test_what_was_not_measured_has_no_effect():
    assert set(leading(of_levels(changed(grid_rows(counts=[3]), p99_ms=None)), "memory")) == {
        "rps",
        "guest_cpu_ms_per_request",
        "rps_ratio",
        "fleet_mib",
    }


def test_a_scan_rate_is_judged_only_where_ksmd_runs():
    rows = made_up.curve_rows(pages_to_scan=100) + made_up.curve_rows(pages_to_scan=1000)
    rows = changed(rows, lambda row: row.label == "merged", ksm="scanning", label="scanning")
    assert {effect.comparison.label for effect in of_levels(rows, {})} == {"scanning"}
