import itertools
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from lab.plan.model import Plan
from lab.plan.schedule import counterbalanced, schedule

PLANS = st.builds(
    Plan,
    vms=st.lists(st.integers(1, 12), min_size=1, max_size=5),
    ksm=st.lists(st.sampled_from(["off", "merged", "scanning", "again=off"]), min_size=1),
    smt=st.sampled_from([None, "on,off"]),
    concurrency=st.sampled_from(["8", "1,2,4"]),
    repeats=st.integers(1, 6),
    huge_pages=st.booleans(),
    seed=st.integers(0, 1000),
)


@given(PLANS)
def test_every_measurement_is_scheduled_once_and_the_seed_fixes_the_order(plan):
    blocks = schedule(plan)
    cells = [(b.repeat, b.smt, b.vms, b.concurrency, label) for b in blocks for label in b.labels]
    assert len(cells) == len(set(cells)) == plan.measurements
    assert blocks == schedule(plan)


@given(PLANS)
def test_a_fleet_has_one_smt_state_and_grows_or_shrinks_by_turns(plan):
    for _, group in itertools.groupby(schedule(plan), lambda block: block.fleet):
        blocks = list(group)
        sizes = [block.vms for block in blocks]
        assert len({(block.repeat, block.smt) for block in blocks}) == 1
        assert sizes == sorted(sizes, reverse=blocks[0].repeat % 2 == 0)
        labels = {label for block in blocks for label in block.labels}
        assert len(labels) == (1 if plan.huge_pages else len(plan.ksm))


@given(st.integers(2, 6))
def test_every_arm_takes_every_place_and_follows_every_other_equally_often(size):
    orders = [counterbalanced(range(size), turn) for turn in range(2 * size)]
    places = Counter(pair for order in orders for pair in enumerate(order))
    follows = Counter(pair for order in orders for pair in itertools.pairwise(order))
    assert len(places) == size * size and set(places.values()) == {2}
    assert len(follows) == size * (size - 1) and set(follows.values()) == {2}


def test_the_default_plan_tries_all_six_orders_at_each_count_and_smt_alternates():
    blocks = schedule(Plan(seed=3, smt="on,off"))
    assert all(len({b.labels for b in blocks if b.vms == vms}) == 6 for vms in range(1, 13))
    leaders = [next(b.smt for b in blocks if b.repeat == repeat) for repeat in range(1, 7)]
    assert all(a != b for a, b in itertools.pairwise(leaders))
