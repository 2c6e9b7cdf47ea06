"""The statistics on the lab's real schedule, under drift, boot-to-boot offsets and noise. All numbers are made up."""

import math
import random

import pytest

from lab.analysis.findings import analyse
from lab.plan.contrast import Contrast
from lab.plan.model import Plan
from lab.plan.schedule import schedule
from lab.results.point import Point

RUNS = 600
# Three standard errors of a 5% rate.
SLACK = 3 * math.sqrt(0.05 * 0.95 / RUNS)


def simulate(seed, effect, *, repeats=5, noise=0.03, vms="2,5,8", fresh_fleets=False):
    rng = random.Random(seed)
    plan = Plan(vms=vms, ksm="off,merged", repeats=repeats, seed=seed, fresh_fleets=fresh_fleets)
    slope, drift, boots, points = rng.gauss(0, 0.004), 0.0, {}, []
    for block in schedule(plan):
        # A boot shifts every rate, and also how much that fleet gains from merging.
        offset, gain = boots.setdefault(block.fleet, (rng.gauss(0, 0.1), rng.gauss(0, 0.01)))
        for label in block.labels:
            drift += slope + rng.gauss(0, 0.005)
            log_rate = offset + drift + rng.gauss(0, noise) + (math.log(effect) + gain) * (label == "merged")
            rps = 5000 / block.vms**0.3 * math.exp(log_rate)
            points.append(Point(repeat=block.repeat, vms=block.vms, ksm=label, label=label, rps=rps))
    return analyse(points, Contrast()).headline


@pytest.mark.parametrize("design", [{"repeats": 3}, {"repeats": 6}, {"fresh_fleets": True}], ids=str)
def test_no_effect_is_rarely_called_one(design):
    findings = [simulate(seed, 1.0, **design) for seed in range(RUNS)]
    assert sum(finding.verdict in ("faster", "slower") for finding in findings) / RUNS <= 0.05 + SLACK


@pytest.mark.parametrize(("effect", "verdict"), [(1.1, "faster"), (0.9, "slower")])
def test_a_tenth_is_found_and_the_intervals_cover_it(effect, verdict):
    findings = [simulate(seed, effect) for seed in range(RUNS)]
    assert sum(finding.verdict == verdict for finding in findings) / RUNS >= 0.9
    for estimates in ([f.effect for f in findings], [f.ratios["merged"][5] for f in findings]):
        assert sum(one.low <= effect <= one.high for one in estimates) / RUNS == pytest.approx(0.95, abs=SLACK)


def test_noise_over_twelve_counts_rarely_makes_a_crossover():
    assert sum(simulate(seed, 1.0, vms="1-12").crossover is not None for seed in range(200)) / 200 <= 0.05


def test_the_advised_repeats_usually_settle_it():
    first = [simulate(seed, 1.03, repeats=4, noise=0.04) for seed in range(80)]
    advice = [finding.repeats_needed for finding in first if finding.repeats_needed]
    second = [simulate(1000 + seed, 1.03, repeats=min(count, 200), noise=0.04) for seed, count in enumerate(advice)]
    assert len(second) > 30 and sum(finding.verdict != "inconclusive" for finding in second) / len(second) >= 0.6
