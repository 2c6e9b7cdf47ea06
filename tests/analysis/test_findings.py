import math

import pytest
from scipy import stats

from lab.analysis.capacity import saving
from lab.analysis.findings import Crossover, analyse
from lab.analysis.intervals import estimate, holm
from lab.plan.contrast import Contrast
from tests.made_up import points


def of(rows, **contrast):
    return analyse(rows, Contrast(**contrast))


def test_the_interval_is_students_t_on_the_log_scale():
    logs = [0.10, 0.02, 0.07, -0.01]
    reference, found = stats.ttest_1samp(logs, 0), estimate(logs)
    assert [found.low, found.high] == pytest.approx([math.exp(end) for end in reference.confidence_interval()])
    assert found.p_value == pytest.approx(reference.pvalue)


@pytest.mark.parametrize(
    ("effect", "noise", "verdict"),
    [(1.1, 0.01, "faster"), (0.9, 0.01, "slower"), (1.01, 0.001, "same"), (1, 0, "same"), (1, 0.2, "inconclusive")],
)
def test_verdicts(effect, noise, verdict):
    analysis = of(points(lambda _: effect, noise=noise))
    assert analysis.verdict == verdict
    assert bool(analysis.headline.repeats_needed) == (verdict == "inconclusive")


def test_two_repeats_give_no_interval_and_no_finding():
    analysis = of(points(lambda _: 2, repeats=2))
    assert analysis.verdict == "inconclusive" and analysis.headline.ratios["merged"][6].low is None


def test_the_default_contrast_is_above_four_vms_or_else_everything():
    def effect(vms):
        return 1.2 if vms > 4 else 0.5

    assert of(points(effect)).verdict == "faster"
    assert of(points(effect, counts=(1, 4))).verdict == "slower"
    assert of(points(effect), vms="1,2").verdict == "slower"


def test_a_bottleneck_turns_same_into_inconclusive_but_leaves_a_difference():
    assert of(points(noise=0.001, bottleneck="balancer")).verdict == "inconclusive"
    assert of(points(lambda _: 1.2, bottleneck="balancer")).verdict == "faster"


def test_invalid_points_count_for_nothing_and_break_their_repeat():
    rows = points(lambda _: 1.1)
    rows[-1] = rows[-1].model_copy(update={"valid": False, "rps": 1e6})
    effect = of(rows).headline.effect
    assert effect.repeats == 4 and effect.ratio == pytest.approx(1.1, abs=0.02)


def test_each_smt_state_has_its_own_verdict_and_the_plan_names_the_headline():
    rows = points(lambda _: 1.2, smt="on") + points(lambda _: 0.8, smt="off", seed=1)
    assert (of(rows).verdict, of(rows, smt="off").verdict) == ("faster", "slower")
    assert of(rows).smt_effect.low < 1.5 < of(rows).smt_effect.high


def test_tools_are_never_pooled():
    analysis = of(points(lambda _: 1.2, tool="ab") + points(lambda _: 0.8, tool="wrk", repeats=3))
    assert {f.setting.tool: (f.verdict, f.effect.repeats) for f in analysis.findings} == {
        "ab": ("faster", 5),
        "wrk": ("slower", 3),
    }


def test_a_crossover_is_named_only_for_one_clear_change_of_side():
    assert of(points(lambda vms: 1.2 if vms > 4 else 0.8)).headline.crossover == Crossover(2, 6, "faster")
    assert of(points(lambda vms: 1.2 if vms > 4 else 1.0)).headline.crossover is None
    assert of(points(lambda vms: 1.2 if vms in (2, 8) else 0.8)).headline.crossover is None


def test_holm_stops_at_the_first_failure():
    assert holm([0.04, 0.001, 0.03]) == [False, True, False]


def test_room_for_more_divides_the_saving_by_what_a_merged_guest_adds():
    rows = [p.model_copy(update={"saved_mib": 100.0 * p.vms, "pss_mib": 200.0 + 50 * p.vms}) for p in points()]
    found = saving(of(rows))
    assert (found.vms, found.saved_mib, found.more_guests) == (8, 800, 16)
