"""The search for the wall, and the rule on reads from the swap disk."""

from dataclasses import replace

import pytest

from lab.errors import Interrupted
from lab.host import cgroup
from lab.host.cgroup import Charge
from lab.plan.values import Swap
from lab.results.run import Run
from lab.results.timelines import Burst
from lab.sweep import resume
from tests.experiments import ROOMY, experiment
from tests.sweep.limited import LimitedRig
from tests.sweep.scripted import once, sweep


def searching(name=None, **flags):
    return experiment(name, **{"ram_limit": "900M", "ksm": "off", "seed": 1, "ramp_limit_seconds": 0} | flags)


def tried(rows):
    return [(row.vms, row.failed_by) for row in rows]


def test_counts_that_plainly_fit_are_skipped_and_those_near_the_wall_are_not(tmp_path):
    rows, given_up = sweep(tmp_path, searching(ram_limit="4500M"), LimitedRig())
    assert tried(rows) == [(1, None), (2, None), (4, None), (8, None), (16, None), (22, None), (23, "killed")]
    assert given_up == []


def test_merged_vms_go_on_past_what_the_limit_holds_unmerged(tmp_path):
    rows, _ = sweep(tmp_path, searching(ksm="merged"), LimitedRig())
    assert tried(rows)[-2:] == [(8, None), (9, "killed")]


def test_after_a_leap_past_the_wall_a_fresh_fleet_finds_it(tmp_path):
    class Greedy(LimitedRig):
        @property
        def needed_mib(self):
            return 100 * self.vms if self.vms < 6 else 5000

    rig = Greedy()
    rows, _ = sweep(tmp_path, searching(), rig)
    assert tried(rows)[-4:] == [(4, None), (8, "killed"), (5, None), (6, "killed")]
    assert rig.boots == 2


def test_a_search_ends_at_its_bound(tmp_path):
    rig = LimitedRig()
    rig.cold_mib = 200
    rows, given_up = sweep(tmp_path, searching(swap="host"), rig)
    # 900 MiB hold four VMs of 256 MiB, rounded up, and the bound is eight times that.
    assert tried(rows)[-1] == (32, None)
    assert given_up == []


def test_a_search_stops_at_a_count_that_was_given_up_and_resuming_goes_on_from_it(tmp_path):
    def disturb(rig, call, *_):
        if call == "leave" and rig.vms == 2:
            rig.changed.add("run")

    rows, given_up = sweep(tmp_path, searching(), LimitedRig(before=disturb))
    assert max(row.vms for row in rows) == 2
    assert [block.vms for block in given_up] == [2]
    rows, _ = sweep(tmp_path, searching(), LimitedRig())
    assert tried(rows)[-1] == (5, "killed")


def test_a_run_that_is_resumed_without_its_plan_still_searches(tmp_path):
    def interrupt(_rig):
        raise Interrupted

    with pytest.raises(Interrupted):
        sweep(tmp_path, searching(), LimitedRig(before=once(interrupt, "resize", nth=3)))
    run = Run.open(tmp_path)
    again = experiment(begun=resume.begun(run))
    resume.require_same_plan(run, again)
    assert [row.vms for row in sweep(tmp_path, again, LimitedRig())[0]] == [1, 2, 4, 5]


def test_hot_data_in_swap_does_not_fit_though_nothing_stalls(tmp_path):
    rows, _ = sweep(tmp_path, searching(swap="host"), LimitedRig())
    assert tried(rows)[-2:] == [(4, None), (5, "swapping")]
    assert rows[-1].memory_stall_percent == 0
    assert rows[-1].swap_reads == 10 * rows[-1].complete


def test_cold_data_in_swap_fits(tmp_path):
    rig = LimitedRig()
    rig.cold_mib = 100
    rows, _ = sweep(tmp_path, searching(swap="host"), rig)
    assert tried(rows)[-2:] == [(9, None), (10, "swapping")]
    assert rows[-2].swap_mib == 900


@pytest.mark.parametrize(
    ("percents", "fits"),
    [
        ([1], True),
        ([1.1] * 4, False),
        ([400, 100, 20, 5, 0.5], True),
        # A cold start that at first fades by only a twentieth a load.
        ([400, 380, 361, 343, 300, 200, 50, 1], True),
        ([400, 100, 98, 99, 97], False),
    ],
)
def test_reads_are_judged_once_they_have_stopped_falling(tmp_path, percents, fits):
    rig = LimitedRig()
    # The first load is the warm-up.
    left = [500, *percents]
    rig.reads_for_each_request = lambda: left.pop(0) / 100
    (row,), _ = sweep(tmp_path, searching(swap="host", vms="5"), rig)
    assert left == []
    assert row.fits == fits


def test_slow_vms_are_loaded_for_300_requests(tmp_path):
    rows, _ = sweep(tmp_path, searching(vms="1", seconds=2), LimitedRig(rate=lambda rig, pool: 20))
    assert rows[0].complete >= 300


def test_vms_that_swap_after_a_burst_have_not_survived_it(tmp_path):
    planned = searching(ksm="merged", swap="host", workload="hot-data", burst_mib=60)
    sweep(tmp_path, planned, LimitedRig())
    (burst,) = Burst.read(tmp_path)
    assert (burst.vms, burst.deaths, burst.fits, burst.swap_reads) == (9, 0, 6, 0)


@pytest.mark.parametrize(
    ("free_mib", "levels"),
    [
        ({Swap.HOST: 4000, Swap.ZRAM: 0}, ["off", "host"]),
        ({Swap.HOST: 0, Swap.ZRAM: 8000}, ["off", "zram"]),
        ({Swap.HOST: 500, Swap.ZRAM: 0}, ["off"]),
    ],
)
def test_the_shipped_plan_takes_the_swap_that_the_host_has(free_mib, levels):
    planned = experiment("density", host=replace(ROOMY, swap_mib=free_mib))
    assert [setting.plan.swap for setting in planned.settings] == levels
    assert planned.lacks_swap_disk == ("host" not in levels)


@pytest.mark.parametrize(
    ("stat", "reads"),
    [
        ({"pgmajfault": 50, "pswpin": 400}, 50),
        ({"pgmajfault": 50, "pswpin": 3}, 3),
        ({"pgmajfault": 50, "workingset_refault_anon": 60, "zswpin": 40, "swpin_zero": 15}, 5),
        ({"pgmajfault": 50}, 50),
    ],
)
def test_reads_are_counted_from_what_each_kernel_tells(tmp_path, stat, reads):
    files = {"stat": "".join(f"{key} {value}\n" for key, value in (stat | {"anon": 0}).items())}
    files |= {"events": "oom_kill 0\n", "pressure": "some avg10=0 total=0\n", "swap.current": "4096\n"}
    for name, text in files.items():
        (tmp_path / f"memory.{name}").write_text(text)
    assert cgroup.charge(tmp_path).device_reads(Charge(0, 0, 0, 0, 0, 0, 0, False, 0, 0)) == reads
