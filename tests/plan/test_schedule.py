import itertools
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.plan.schedule import _order, schedule
from tests.experiments import experiment

EXPERIMENTS = st.builds(
    experiment,
    vms=st.lists(st.integers(1, 12), min_size=1, max_size=4),
    ksm=st.lists(st.sampled_from(["off", "merged", "scanning", "again=off"]), min_size=1),
    smt=st.sampled_from([None, "on,off"]),
    concurrency=st.sampled_from(["8", "1,2,4"]),
    repeats=st.integers(1, 5),
    pairing=st.sampled_from(["auto", "toggle"]),
    varies=st.lists(st.sampled_from(["huge_pages=off,on", "keep_alive=off,on"]), unique=True),
    fresh_fleets=st.booleans(),
    seed=st.integers(0, 1000),
)


@settings(max_examples=50)
@given(EXPERIMENTS)
def test_every_measurement_is_scheduled_once_on_a_fleet_that_suits_it(planned):
    blocks = schedule(planned)
    cells = [(b.repeat, b.setting, b.vms, label) for b in blocks for label in b.labels]
    assert len(cells) == len(set(cells)) == planned.plan.measurements
    assert blocks == schedule(planned)
    for _, group in itertools.groupby(blocks, lambda block: block.fleet):
        own = list(group)
        sizes = [block.vms for block in own]
        assert len({(block.repeat, *block.setting.fleet_levels.values()) for block in own}) == 1
        assert sizes == sorted(sizes, reverse=own[0].repeat % 2 == 0)
        alone = own[0].setting.plan.keeps_states_apart and planned.pairing == "toggle"
        assert len({block.state_pool for block in own}) == 1
        assert len({label for block in own for label in block.labels}) == (1 if alone else len(planned.plan.ksm))


@pytest.mark.parametrize("size", range(2, 7))
def test_every_arm_takes_every_place_and_follows_every_other_equally_often(size):
    orders = [_order(range(size), turn) for turn in range(2 * size)]
    places = Counter(pair for order in orders for pair in enumerate(order))
    follows = Counter(pair for order in orders for pair in itertools.pairwise(order))
    assert len(places) == size * size
    assert set(places.values()) == {2}
    assert len(follows) == size * (size - 1)
    assert set(follows.values()) == {2}


def leaders(blocks, vms, what):
    """What came first at that count, in each repeat, with whether the fleet was growing."""
    first = {block.repeat: block for block in reversed(blocks) if block.vms == vms}
    return Counter((repeat % 2, what(block)) for repeat, block in first.items())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("flags", "what", "pairs"),
    [
        ({}, lambda block: block.labels[0], 4),
        ({"ksm": "off,merged,scanning", "repeats": 6}, lambda block: block.labels[0], 6),
        ({"fresh_fleets": True}, lambda block: block.labels[0], 4),
        ({"smt": "on,off"}, lambda block: block.setting, 4),
        ({"varies": ["memory=192,256", "kernel_args=,nokaslr"], "repeats": 8}, lambda block: block.setting, 8),
        ({"concurrency": "4,8"}, lambda block: block.setting, 4),
        ({"concurrency": "4,8"}, lambda block: block.labels[0], 4),
    ],
)
def test_what_goes_first_says_nothing_of_the_fleets_direction(flags, what, pairs, seed):
    plan = {
        "vms": "1-3",
        "ksm": "off,merged",
        "repeats": 4,
        "pairing": "toggle",
        "seed": seed,
        "fresh_fleets": False,
    } | flags
    for vms in (1, 2, 3):
        assert list(leaders(schedule(experiment(**plan)), vms, what).values()) == [1] * pairs


def test_six_repeats_try_all_six_orders_of_three_arms_at_each_count():
    blocks = schedule(experiment(seed=3, pairing="toggle", fresh_fleets=False))
    assert all(len({b.labels for b in blocks if b.vms == vms}) == 6 for vms in range(1, 13))


def test_under_twins_the_arms_take_turns_at_meeting_the_baseline_first():
    orders = Counter(block.labels for block in schedule(experiment(vms="4", seed=3)))
    assert orders == {("merged", "scanning", "off"): 3, ("scanning", "merged", "off"): 3}
