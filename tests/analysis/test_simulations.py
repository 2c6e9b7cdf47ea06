"""How often the statistics are right. All numbers are made up; `pytest -s` prints the rates."""

import math
import random
import statistics

import pytest

from lab.analysis import effects, intervals
from lab.analysis.table import Measure
from tests import made_up
from tests.analysis.simulated import FlawedHost, toggled, twinned
from tests.made_up import analysed

RUNS = 300
FOUND = ("faster", "slower")


def rate(name, outcomes):
    share = statistics.fmean(map(bool, outcomes))
    print(f"\n{name}: {share:.1%}", end="")
    return share


def slack(runs=RUNS):
    """Three standard errors of a 5% rate."""
    return 3 * math.sqrt(0.05 * 0.95 / runs)


def covers(interval, truth):
    return interval.low <= truth <= interval.high


@pytest.mark.parametrize("design", [{"repeats": 3}, {"repeats": 6}, {"fresh_fleets": True}], ids=str)
def test_no_effect_is_rarely_called_one(design):
    findings = [toggled(seed, 1.0, **design) for seed in range(RUNS)]
    assert rate(f"false findings, {design}", (finding.verdict in FOUND for finding in findings)) <= 0.05 + slack()


@pytest.mark.parametrize(("effect", "verdict"), [(1.1, "faster"), (0.9, "slower")])
def test_a_tenth_is_found_and_the_intervals_cover_it(effect, verdict):
    findings = [toggled(seed, effect) for seed in range(RUNS)]
    assert rate(f"{effect} found", (finding.verdict == verdict for finding in findings)) >= 0.9
    for estimates in ([finding.effect for finding in findings], [finding.ratios["merged"][5] for finding in findings]):
        assert rate("covered", (covers(ratio, effect) for ratio in estimates)) == pytest.approx(0.95, abs=slack())


@pytest.mark.parametrize(("repeats", "cold"), [(3, 0.2), (4, 0.2), (4, 0.05)])
def test_twins_rarely_take_an_after_effect_a_cold_pool_or_drift_for_an_effect(repeats, cold):
    hosts = (FlawedHost(seed, cold=cold, after_effect=0.04) for seed in range(RUNS))
    findings = [twinned(seed, host, repeats=repeats) for seed, host in enumerate(hosts)]
    assert rate(f"false findings of twins, {repeats, cold}", (finding.verdict in FOUND for finding in findings)) <= 0.05
    assert statistics.geometric_mean(finding.effect.estimate for finding in findings) == pytest.approx(1, abs=0.004)


@pytest.mark.parametrize("bias", [0, 0.05])
def test_twins_cover_the_truth_whatever_the_pools_differ_by(bias):
    estimates = [twinned(seed, FlawedHost(seed, 1.05, bias=bias)).effect for seed in range(RUNS)]
    assert rate(f"twins covered, bias {bias}", (covers(ratio, 1.05) for ratio in estimates)) >= 0.95 - slack()
    assert statistics.geometric_mean(ratio.estimate for ratio in estimates) == pytest.approx(1.05, abs=0.003)
    # A lasting difference between the pools widens the interval.
    assert (rate("and 1.05 found", (ratio.direction == 1 for ratio in estimates)) > 0.6) == (not bias)


def test_a_grid_of_six_settings_has_any_false_finding_as_rarely_as_one_setting():
    def grid(seed):
        rows = [
            made_up.curve_rows(counts=[6], repeats=4, noise=0.05, seed=6 * seed + n, memory=200 + n) for n in range(6)
        ]
        return analysed([row for setting in rows for row in setting]).findings

    runs = 1000
    false = (any(finding.verdict in FOUND for finding in grid(seed)) for seed in range(runs))
    assert rate("grids with a false finding", false) <= 0.05 + slack(runs)


def is_ever_fooled(seed, looks):
    """Whether any of the looks, each at so many repeats with such a confidence, finds an effect where there is none."""
    rng = random.Random(seed)
    logs = [rng.gauss(0, 0.2) for _ in range(max(repeats for repeats, _ in looks))]
    return any(intervals.verdict(confidence.mean(logs[:repeats])) in FOUND for repeats, confidence in looks)


@pytest.mark.parametrize("sizes", [range(4, 44, 2), [4, 8, 16, 32, 64]], ids=["by two", "doubling"])
def test_a_user_who_keeps_extending_and_interrupting_is_rarely_fooled(sizes):
    def fooled(name, looks):
        return rate(name, (is_ever_fooled(seed, looks) for seed in range(2000)))

    assert fooled("extended, uncorrected", [(size, intervals.DESCRIPTIVE) for size in sizes]) > 0.15
    ends = [(size, intervals.Confidence(1, extensions, finished=True)) for extensions, size in enumerate(sizes)]
    assert fooled("extended", ends) <= 0.075
    early = [
        (repeats, intervals.Confidence(1, sum(size < repeats for size in sizes), finished=False))
        for repeats in range(3, sizes[-1])
    ]
    assert fooled("and interrupted after every repeat", ends + early) <= 0.075


def with_failures(fails):
    return [toggled(seed, 1.0, repeats=6, vms="5,6,8", noise=0.05, fails=fails, attempts=3) for seed in range(RUNS)]


def test_failures_that_follow_one_states_speed_do_not_make_findings():
    findings = with_failures(lambda label, luck: label == "merged" and luck < -0.5)
    unguarded = rate(
        "false findings without the rule", (intervals.verdict(finding.effect) in FOUND for finding in findings)
    )
    assert unguarded >= 0.15
    assert rate("with it", (finding.verdict in FOUND for finding in findings)) <= 0.05 + slack()


@pytest.mark.parametrize("below", [-1.5, -0.8])
def test_even_handed_failures_rarely_withhold_a_finding(below):
    findings = with_failures(lambda _, luck: luck < below)
    assert rate(f"withheld, both fail below {below} sd", (finding.failures.lopsided for finding in findings)) <= 0.1
    assert rate("false findings", (finding.verdict in FOUND for finding in findings)) <= 0.05 + slack()


@pytest.mark.parametrize("effect", [1.0, 1.08], ids=["no effect", "ahead everywhere"])
def test_a_crossover_is_rarely_named_where_there_is_none(effect):
    findings = (toggled(seed, effect, vms="1-8", repeats=4) for seed in range(100))
    assert rate(f"false crossovers at {effect}", (finding.crossover for finding in findings)) <= 0.02


@pytest.mark.parametrize(("step", "least", "most"), [(0.05, 0.9, 1), (0.01, 0, 0.2)])
def test_a_named_crossover_holds_the_true_one_and_a_shallow_one_is_missed(step, least, most):
    crossings = [
        toggled(seed, lambda vms: 1 + step * (vms - 4.5), vms="1-8", repeats=6).crossover for seed in range(50)
    ]
    assert least <= rate(f"crossovers named at {step} a VM", crossings) <= most
    right = [
        crossing.before < 4.5 < crossing.after and crossing.becomes == "faster" for crossing in crossings if crossing
    ]
    assert right.count(False) <= 2


def settled(effect):
    """Whether a new run gives a verdict, for each first run that did not."""
    first = (toggled(seed, effect, repeats=4, noise=0.015, vms="5") for seed in range(120))
    counts = [finding.repeats_to_settle for finding in first if finding.repeats_to_settle]
    again = (toggled(1000 + seed, effect, repeats=count, noise=0.015, vms="5") for seed, count in enumerate(counts))
    return rate(f"settled at {effect}", (finding.verdict != "inconclusive" for finding in again))


@pytest.mark.parametrize("effect", [1.0, 1.01])
def test_the_repeats_to_settle_usually_do_even_for_the_hardest_effects(effect):
    assert settled(effect) >= 0.7


def test_a_levels_intervals_cover_its_effects():
    truths = {Measure.SPEED: 1.05, Measure.P99: 1 / 1.05, Measure.FLEET: -36, Measure.NEXT_GUEST: -12}
    runs = 60
    estimates = [
        effect
        for seed in range(runs)
        for effect in effects.of_levels(analysed(made_up.grid_rows(seed=seed), made_up.GRID))[
            "kernel_args", "nokaslr", ""
        ]
        if effect.leads and effect.comparison == ("kernel_args", "nokaslr", "", "merged") and effect.measure in truths
    ]
    assert len(estimates) == runs * len(truths)
    covered = rate("levels covered", (covers(effect.change, truths[effect.measure]) for effect in estimates))
    assert covered == pytest.approx(0.95, abs=slack(2 * runs))
