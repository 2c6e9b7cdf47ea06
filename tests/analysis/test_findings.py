import math
from dataclasses import replace

import pytest
from scipy import stats

from lab.analysis.findings import Crossover, crossover
from lab.analysis.intervals import DESCRIPTIVE, holm
from lab.analysis.retries import Failures, Retries, retries_in
from lab.errors import BadInput
from lab.results.row import REPLACED
from tests.made_up import GRID, analysed, changed, curve_rows, grid_rows


def test_the_interval_is_students_t_on_the_log_scale():
    logs = [0.10, 0.02, 0.07, -0.01]
    reference = stats.ttest_1samp(logs, 0)
    interval = DESCRIPTIVE.mean(logs)
    assert [interval.low, interval.high] == pytest.approx([math.exp(end) for end in reference.confidence_interval()])
    assert interval.p_value == pytest.approx(reference.pvalue)


@pytest.mark.parametrize(
    ("effect", "noise", "verdict"),
    [(1.1, 0.01, "faster"), (0.9, 0.01, "slower"), (1.01, 0.001, "same"), (1, 0, "same"), (1, 0.2, "inconclusive")],
)
def test_verdicts(effect, noise, verdict):
    analysis = analysed(curve_rows(lambda _: effect, noise=noise))
    assert analysis.headline.verdict == verdict
    assert bool(analysis.headline.repeats_to_settle) == (verdict == "inconclusive")


def test_two_repeats_give_no_interval_and_no_finding():
    analysis = analysed(curve_rows(lambda _: 2, repeats=2))
    assert analysis.headline.verdict == "inconclusive"
    assert analysis.headline.ratios["merged"][6].low is None


def test_the_default_contrast_is_above_four_vms_or_else_everything():
    def effect(vms):
        return 1.2 if vms > 4 else 0.5

    assert analysed(curve_rows(effect)).headline.verdict == "faster"
    assert analysed(curve_rows(effect, counts=(1, 4))).headline.verdict == "slower"
    assert analysed(curve_rows(effect), vms="1,2").headline.verdict == "slower"


def test_a_bottleneck_turns_same_into_inconclusive_but_leaves_a_difference():
    assert analysed(curve_rows(noise=0.001, bottleneck="balancer")).headline.verdict == "inconclusive"
    assert analysed(curve_rows(lambda _: 1.2, bottleneck="balancer")).headline.verdict == "faster"


@pytest.mark.parametrize(
    ("repeats", "flagged", "verdict"),
    [(3, 1, "same"), (3, 2, "inconclusive"), (20, 4, "same"), (20, 5, "inconclusive")],
)
def test_a_few_flagged_rows_do_not_veto_same(repeats, flagged, verdict):
    rows = curve_rows(noise=0.001, counts=[6], repeats=repeats)
    finding = analysed(changed(rows[:flagged], bottleneck="balancer") + rows[flagged:]).headline
    assert (finding.verdict, finding.bottleneck.part, finding.bottleneck.flagged) == (verdict, "balancer", flagged)


def test_invalid_rows_count_for_nothing_and_break_their_repeat():
    rows = curve_rows(lambda _: 1.1)
    rows[-1] = rows[-1].model_copy(update={"valid": False, "rps": 1e6})
    effect = analysed(rows).headline.effect
    assert effect.repeats == 4
    assert effect.estimate == pytest.approx(1.1, abs=0.02)


def test_each_smt_state_has_its_own_verdict_and_the_plan_names_the_headline():
    rows = curve_rows(lambda _: 1.2, smt="on") + curve_rows(lambda _: 0.8, smt="off", seed=1)
    assert (analysed(rows).headline.verdict, analysed(rows, smt="off").headline.verdict) == ("faster", "slower")
    assert analysed(rows).smt_effect.low < 1.5 < analysed(rows).smt_effect.high


def test_tools_are_never_pooled():
    analysis = analysed(curve_rows(lambda _: 1.2, tool="ab") + curve_rows(lambda _: 0.8, tool="wrk", repeats=3))
    assert {finding.setting["tool"]: (finding.verdict, finding.effect.repeats) for finding in analysis.findings} == {
        "ab": ("faster", 5),
        "wrk": ("slower", 3),
    }


def test_a_crossover_is_named_only_for_one_clear_change_of_side():
    assert analysed(curve_rows(lambda vms: 1.2 if vms > 4 else 0.8)).headline.crossover == Crossover(2, 6, "faster")
    assert analysed(curve_rows(lambda vms: 1.2 if vms > 4 else 1.0)).headline.crossover is None
    assert analysed(curve_rows(lambda vms: 1.2 if vms in (2, 8) else 0.8)).headline.crossover is None


def test_a_crossover_that_only_uncorrected_tests_show_is_not_named():
    def ratios(p_value):
        return {vms: replace(DESCRIPTIVE.mean([-0.1 if vms < 5 else 0.1]), p_value=p_value) for vms in range(1, 9)}

    assert crossover(ratios(0.04), 0.05) is None
    assert crossover(ratios(0.006), 0.05) == Crossover(4, 5, "faster")


def test_holm_stops_at_the_first_failure():
    assert holm([0.04, 0.001, 0.03], 0.05) == [False, True, False]


def test_no_row_overwrites_another():
    rows = curve_rows()
    with pytest.raises(BadInput, match="both repeat 1 of off at 1 VM,"):
        analysed([*rows, rows[0]])
    with pytest.raises(BadInput, match="stands for two states"):
        analysed(rows + changed(rows[:1], ksm="scanning", repeat=9))


def test_each_setting_of_a_grid_has_its_verdict_and_the_first_levels_lead():
    analysis = analysed(grid_rows(repeats=8, noise=0.002), GRID)
    verdicts = [(*finding.setting.levels(GRID).values(), finding.verdict) for finding in analysis.findings]
    assert verdicts == [(256, "", "same"), (256, "nokaslr", "faster"), (192, "", "same"), (192, "nokaslr", "faster")]
    assert analysis.headline is analysis.findings[0]


def test_another_setting_never_stands_in_for_a_headline_without_data():
    rows = [row for row in grid_rows() if row.kernel_args]
    assert analysed(rows, GRID).headline is None


def test_a_level_that_is_not_set_is_a_level():
    rows = curve_rows(max_page_sharing=None) + curve_rows(lambda _: 1.2, max_page_sharing=512)
    assert analysed(rows, {"max_page_sharing": [512, None]}).headline.verdict == "faster"
    assert analysed(rows, {"max_page_sharing": [None, 512]}).headline.verdict != "faster"


def twins():
    """By the rows alone merged would be ten times slower than off, and scanning as fast as merged."""
    base = changed(curve_rows(noise=0)[::2], pairing="twins", rps=1000)
    merged = changed(base, ksm="merged", label="merged", rps=110, baseline_rps=100)
    return base + merged + changed(base, ksm="scanning", label="scanning", rps=110, baseline_rps=200)


def test_twins_are_divided_by_the_slices_that_they_met():
    assert analysed(twins()).headline.effect.estimate == pytest.approx(1.1)
    assert analysed(twins(), label="scanning", baseline="merged").headline.effect.estimate == pytest.approx(0.5)


def test_twins_need_their_slices_and_a_valid_baseline():
    assert analysed(changed(twins(), baseline_rps=None)).headline.effect is None
    rows = changed(twins(), lambda row: row.label == "off" and row.repeat == 1, valid=False)
    assert analysed(rows).headline.effect.repeats == 4


def failed(label, count, first_block=1, **fields):
    row = changed(curve_rows(counts=[6], repeats=1)[:1], ksm=label, label=label, valid=False, attempt=1, **fields)
    return [changed(row, block=first_block + block)[0] for block in range(count)]


@pytest.mark.parametrize(
    ("merged", "off", "verdict"), [(3, 0, "faster"), (4, 0, "inconclusive"), (0, 4, "inconclusive"), (9, 7, "faster")]
)
def test_lopsided_failures_withhold_the_finding_and_the_crossover(merged, off, verdict):
    finding = analysed(
        curve_rows(lambda vms: 1.2 if vms > 4 else 0.8) + failed("merged", merged) + failed("off", off, 50)
    ).headline
    assert (finding.verdict, bool(finding.crossover), finding.repeats_to_settle) == (verdict, verdict == "faster", None)


def test_a_failure_counts_once_and_against_the_state_at_fault():
    rows = curve_rows() + failed("merged", 5, problems=[REPLACED]) + failed("merged", 6, 10, failed_in="boot")
    rows += failed("merged", 2, 20, failed_in="twin") + failed("off", 2, 20, failed_in="arm")
    rows += failed("scanning", 4, 30, failed_in="twin") + failed("off", 4, 30, failed_in="arm")
    rows += failed("merged", 1, 40, failed_in="arm") + failed("off", 1, 40, failed_in="twin")
    rows += failed("scanning", 3, 50, failed_in="arm") + failed("off", 3, 50, failed_in="arm")
    rows = changed(rows, pairing="twins")
    assert analysed(rows).headline.failures == Failures(state=1, baseline=2)
    assert retries_in(rows, "off") == Retries({"merged": 1, "off": 6}, boots=6, shared=3)


def test_a_failure_of_both_pools_does_not_even_out_the_failures_of_one_state():
    rows = curve_rows(lambda _: 1.2) + failed("merged", 5, failed_in="arm") + failed("off", 1, failed_in="arm")
    finding = analysed(changed(rows, pairing="twins")).headline
    assert finding.failures == Failures(state=4, baseline=0)
    assert finding.failures.lopsided
