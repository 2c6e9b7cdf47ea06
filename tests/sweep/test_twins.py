"""What makes twins fair, on a scripted rig."""

import itertools
import math
from collections import Counter

import pytest

from lab.analysis.retries import Failures, Retries, failures, retries_in
from lab.fleet.spec import BALANCER, Slot
from lab.plan.schedule import schedule
from lab.results.run import Run
from tests.experiments import experiment
from tests.sweep.scripted import ScriptedRig, once, sweep


def twins(tmp_path, rig, **flags):
    plan = {"vms": "2", "ksm": "off,merged", "repeats": 1, "seconds": 4, "seed": 1, "pairing": "twins"} | flags
    return sweep(tmp_path, experiment(**plan), rig)[0]


def test_an_effect_is_found_at_its_size_under_a_drift_that_toggle_takes_for_one(tmp_path):
    def rate(rig, pool):
        return 1000 * math.exp(-0.02 * rig.clock_s) * (1.05 if rig.shares(pool) else 1)

    merged, off = twins(tmp_path / "twins", ScriptedRig(rate))
    assert merged.rps / merged.baseline_rps == pytest.approx(1.05, abs=0.002)
    assert off.rps == merged.baseline_rps
    toggled = {row.label: row.rps for row in twins(tmp_path / "toggle", ScriptedRig(rate), pairing="toggle")}
    assert abs(toggled["merged"] / toggled["off"] - 1.05) > 0.05


@pytest.mark.parametrize("pairing", ["twins", "toggle"])
def test_an_after_effect_of_merging_never_reaches_the_baseline(tmp_path, pairing):
    rig = ScriptedRig(lambda rig, pool: 960 if rig.was_merged and pool == rig.pool and not rig.shares(pool) else 1000)
    rows = twins(tmp_path, rig, repeats=4, vms="1,2", pairing=pairing)
    assert {row.rps for row in rows} == {1000}
    assert not any(row.roles_swapped for row in rows)


@pytest.mark.parametrize("seed", range(4))
def test_neither_a_pool_nor_the_arm_always_goes_first(tmp_path, seed):
    firsts = {}

    def note(rig, call, *details):
        if call == "load":
            kind = "warm-up" if details[1].seconds else "slice"
            firsts.setdefault((kind, rig.boots), (rig.pool, details[0] == rig.pool))

    twins(tmp_path, ScriptedRig(before=note), repeats=4, seed=seed)
    for kind in ("warm-up", "slice"):
        assert {firsts[kind, boot] for boot in (1, 2, 3, 4)} == set(itertools.product((0, 1), (False, True)))


def test_a_single_repeat_draws_its_order(tmp_path):
    blocks = [schedule(experiment(vms=1, repeats=1, seed=seed))[0] for seed in range(20)]
    assert len({(block.state_pool, block.first_pool) for block in blocks}) == 4


@pytest.mark.parametrize("seed", range(4))
def test_each_arm_has_every_place_once_and_no_slice_starts_on_cold_caches(tmp_path, seed):
    loads = []

    def note(rig, call, *details):
        if call == "load" and (details[1].samples or details[1].lead_in):
            loads.append((details[0] == rig.pool, details[1]))

    twins(tmp_path, ScriptedRig(before=note), seed=seed)
    in_state = [is_state for is_state, load in loads if load.samples]
    assert in_state[:16] == [not is_state for is_state in in_state[16:]]
    assert {tuple(in_state[start : start + 4]) for start in range(0, 32, 4)} == {(0, 1, 1, 0), (1, 0, 0, 1)}
    assert all(load.lead_in or was_state == is_state for (was_state, _), (is_state, load) in itertools.pairwise(loads))
    lead_ins = Counter(is_state for is_state, load in loads if load.lead_in)
    assert abs(lead_ins[True] - lead_ins[False]) <= 1


def test_each_arm_has_its_own_baseline_slices_and_the_baselines_row_covers_them_all(tmp_path):
    rig = ScriptedRig(lambda rig, _: 500 if rig.state == "scanning" else 1000)
    rows = {row.label: row for row in twins(tmp_path, rig, ksm="off,merged,scanning")}
    assert (rows["merged"].baseline_rps, rows["scanning"].baseline_rps, rows["off"].baseline_rps) == (1000, 500, None)
    assert (rows["off"].rps, rows["off"].slices, rows["off"].seconds) == (750, 32, 8)
    # Pooled, not averaged: 60% of the requests took 8 ms.
    assert (rows["off"].p50_ms, rows["off"].p99_ms) == (8, 32)
    assert (rows["merged"].baseline_p99_ms, rows["scanning"].baseline_p99_ms) == (16, 32)
    assert rows["off"].pages_sharing == rows["off"].saved_mib == rows["off"].pages_scanned == 0


@pytest.mark.parametrize(("tool", "slices"), [("ab", 16), ("siege", 4), ("wrk", 4)])
def test_the_slices_add_up_to_the_plans_seconds_with_every_tool(tmp_path, tool, slices):
    assert {(row.seconds, row.slices) for row in twins(tmp_path, ScriptedRig(), tool=tool)} == {(4, slices)}


def test_a_fault_in_the_baselines_slices_invalidates_the_arm_without_being_blamed_on_it(tmp_path):
    def spoil(rig, call, *details):
        if call == "load" and details[0] != rig.pool and details[1].samples:
            rig.errors = 5

    merged, off = twins(tmp_path / "errors", ScriptedRig(before=spoil), attempts=1)
    assert (merged.failed_in, off.failed_in) == ("twin", "arm")
    assert merged.problems[0].startswith("in its twin")
    rig = ScriptedRig(before=once(lambda rig: setattr(rig, "dead", Slot(1, 1 - rig.pool)), "observe"))
    assert [row.failed_in for row in twins(tmp_path / "death", rig, attempts=1)] == ["twin", "arm"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda rig: setattr(rig, "dead", BALANCER),
        lambda rig: rig.changed.add("run"),
        lambda rig: setattr(rig, "complaints", ["the connection was lost"]),
    ],
    ids=["balancer", "settings", "load host"],
)
def test_a_failure_that_both_pools_share_is_neither_arms(tmp_path, spoil):
    twins(tmp_path, ScriptedRig(before=once(spoil, "observe")), attempts=1)
    rows = list(Run.open(tmp_path))
    assert rows[0].failed_in == "shared"
    assert failures(rows, "merged", "off", [2]) == Failures(0, 0)
    assert retries_in(rows, "off") == Retries(Counter(), boots=0, shared=1)


def test_once_the_load_tool_has_failed_the_remaining_slices_are_not_waited_for(tmp_path):
    rig = ScriptedRig(before=once(lambda rig: setattr(rig, "complaints", ["the connection was lost"]), "observe"))
    rows = twins(tmp_path, rig, attempts=1)
    assert [(row.problems[0], row.slices) for row in rows] == [("the connection was lost", 1)] * 2


def test_a_long_load_gets_longer_slices_not_thousands(tmp_path):
    assert {(row.seconds, row.slices) for row in twins(tmp_path, ScriptedRig(), seconds=3600)} == {(3600, 200)}
