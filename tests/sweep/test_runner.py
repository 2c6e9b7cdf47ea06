"""The runner, on a scripted rig."""

import shutil

import pytest

from lab.errors import FleetError, Interrupted, LabError
from lab.fleet.spec import Slot
from lab.results.row import REPLACED
from tests.experiments import experiment
from tests.sweep.scripted import ScriptedRig, once, sweep

both_pairings = pytest.mark.parametrize("pairing", ["toggle", "twins"])


def small(**flags):
    """Under toggle too, one fleet takes all the states."""
    plan = {"vms": "1,2", "ksm": "off,merged", "repeats": 1, "seconds": 1, "seed": 1, "fresh_fleets": False}
    return experiment(**plan | flags)


def valid(rows):
    return sorted((row.repeat, row.vms, row.label) for row in rows if row.valid)


ALL = [(1, vms, label) for vms in (1, 2) for label in ("merged", "off")]


def kill(slot):
    return lambda rig: setattr(rig, "dead", slot)


@both_pairings
def test_every_arm_gets_one_row_at_every_count_as_the_fleet_grows_and_shrinks(tmp_path, pairing):
    rig = ScriptedRig()
    rows, left = sweep(
        tmp_path, small(pairing=pairing, vms="1,2,4", ksm="off,merged,scanning,unmerged", repeats=2), rig
    )
    assert not left
    assert all(row.valid and row.pairing == pairing for row in rows)
    assert len(set(valid(rows))) == len(rows) == 24
    # The last fleet is the ramp's.
    assert rig.called("resize") == [(1,), (2,), (4,), (4,), (2,), (1,), (4,)]
    assert rig.boots == 3
    assert all((row.saved_mib > 0) == (row.ksm in ("merged", "scanning")) for row in rows)


@both_pairings
def test_each_level_is_applied_and_stated_and_only_its_scope_is_redone(tmp_path, pairing):
    rig = ScriptedRig()
    varies = ["kernel_args=,nokaslr", "max_page_sharing=2,256"]
    rows, _ = sweep(tmp_path, small(pairing=pairing, vms="1", varies=varies), rig)
    assert sorted(setting.plan.kernel_args for setting, _ in rig.called("boot")) == ["", "nokaslr"]
    applied = [
        (setting.plan.kernel_args, setting.plan.max_page_sharing)
        for _, setting in rig.called("enter")
        for _ in range(1 + (pairing == "twins"))
    ]
    assert [(row.levels["kernel_args"], row.levels["max_page_sharing"]) for row in rows] == applied
    assert len(set(applied)) == 4


@both_pairings
def test_an_invalid_arm_has_its_whole_block_measured_again(tmp_path, pairing):
    rig = ScriptedRig(before=once(lambda rig: rig.changed.add("run"), "leave", nth=1 if pairing == "twins" else 2))
    rows, left = sweep(tmp_path, small(pairing=pairing), rig)
    assert not left
    assert valid(rows) == ALL
    assert rig.boots == 1
    assert [row.attempt for row in rows] == [1, 1, 2, 2, 1, 1]
    assert rows[1].problems == ["someone changed KSM's settings: run"]
    assert rows[1].failed_in == "shared"
    assert rows[0].problems == ([REPLACED] if pairing == "toggle" else rows[1].problems)


@both_pairings
def test_retries_are_bounded_and_the_sweep_goes_on(tmp_path, pairing):
    rig = ScriptedRig(before=lambda rig, call, *_: rig.changed.add("run") if call == "leave" and rig.vms == 1 else None)
    rows, left = sweep(tmp_path, small(pairing=pairing, attempts=2), rig)
    assert [block.vms for block in left] == [1]
    assert max(row.attempt for row in rows) == 2
    assert valid(rows) == ALL[2:]


@both_pairings
def test_a_guest_that_dies_under_load_leaves_no_figures_and_gets_a_fresh_fleet(tmp_path, pairing):
    rows, left = sweep(tmp_path, small(pairing=pairing), ScriptedRig(before=once(kill(Slot(1)), "load", nth=2)))
    assert not left
    assert valid(rows) == ALL
    assert {row.boot for row in rows if row.valid} == {2}
    assert rows[0].problems == ["web1 died"]
    assert rows[0].rps is rows[0].context_switches_per_request is None
    assert "its last words" in (tmp_path / "raw/consoles-boot1.txt").read_text()


@both_pairings
@pytest.mark.parametrize(("call", "nth"), [("boot", 1), ("resize", 1), ("resize", 2)])
def test_a_failed_boot_is_tried_again_with_a_fresh_fleet(tmp_path, pairing, call, nth):
    def fail(_rig):
        raise FleetError("libvirt could not start web1\n  | a long log")

    rig = ScriptedRig(before=once(fail, call, nth))
    rows, left = sweep(tmp_path, small(pairing=pairing), rig)
    assert not left
    assert valid(rows) == ALL
    assert rig.boots == 2
    assert [(row.failed_in, row.problems) for row in rows if not row.valid] == [
        ("boot", ["libvirt could not start web1"])
    ]


def test_guests_that_never_boot_end_the_sweep_but_one_count_that_does_not_only_costs_its_block(tmp_path):
    def failing_from(count):
        return ScriptedRig(before=lambda rig, *call: kill(Slot(1))(rig) if call == ("resize", count) else None)

    rig = failing_from(1)
    with pytest.raises(FleetError, match="web1 died"):
        sweep(tmp_path / "never", small(), rig)
    assert rig.boots == 3
    rows, left = sweep(tmp_path / "some", small(vms="1,2,3"), failing_from(2))
    assert [block.vms for block in left] == [2]
    assert {row.vms for row in rows if row.valid} == {1, 3}


@both_pairings
@pytest.mark.parametrize("nth", [1, 2, 4, 5, 7])
def test_an_interrupted_sweep_resumes_in_its_order_without_losing_or_doubling_a_row(tmp_path, pairing, nth):
    def interrupt(_rig):
        raise Interrupted

    planned = small(pairing=pairing, ksm="off,merged,scanning", repeats=2)
    with pytest.raises(Interrupted):
        sweep(tmp_path / "cut", planned, ScriptedRig(before=once(interrupt, "enter", nth)))
    resumed, whole = (sweep(tmp_path / name, planned, ScriptedRig())[0] for name in ("cut", "whole"))
    assert [(row.block, row.label) for row in resumed if row.valid] == [(row.block, row.label) for row in whole]
    finished = ScriptedRig()
    assert sweep(tmp_path / "cut", planned, finished) == (resumed, [])
    assert not finished.calls


def test_a_folder_deleted_meanwhile_stops_the_sweep_and_stays_gone(tmp_path):
    rig = ScriptedRig(before=once(lambda _: shutil.rmtree(tmp_path / "run"), "load"))
    with pytest.raises(LabError, match="deleted or moved"):
        sweep(tmp_path / "run", small(), rig)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("levels_at_s", "spent_s", "warned"), [(0, 2, False), (5, 8, False), (999, 20, True)])
def test_the_warm_up_goes_on_until_the_rate_is_level_within_a_bound(
    tmp_path, monkeypatch, levels_at_s, spent_s, warned
):
    monkeypatch.setattr(
        "lab.sweep.measurement.partial_rates", lambda _burst, parts: [1, 2] if levels_at_s and parts == 2 else []
    )
    rig = ScriptedRig(rate=lambda rig, _: 100 * 2 ** min(rig.clock_s, levels_at_s - 1))
    (row,), _ = sweep(tmp_path, small(vms="1", ksm="off"), rig)
    assert row.warmup_spent_seconds == spent_s
    assert row.warmup_rps > 0
    assert row.valid
    assert ("the warm-up ended before the speed was steady" in row.warnings) == warned


def test_errors_in_the_warm_up_count(tmp_path):
    rig = ScriptedRig(before=once(lambda rig: setattr(rig, "errors", 50), "load"))
    (row, _), _ = sweep(tmp_path, small(vms="1", ksm="off"), rig)
    assert row.problems == ["in the warm-up, 50 requests failed or had a wrong reply"]
    assert row.warmup_errors == 50
    assert (tmp_path / "raw/block0001-try1-off.warmup.txt").exists()


@pytest.mark.parametrize(
    ("pairing", "with_guests", "merged"), [("toggle", False, False), ("twins", True, False), ("toggle", True, True)]
)
def test_the_balancer_is_merged_only_as_in_2015(tmp_path, pairing, with_guests, merged):
    rig = ScriptedRig()
    rows, _ = sweep(tmp_path, small(pairing=pairing, balancer_with_guests=with_guests), rig)
    assert {rig.layout.merges_balancer, *(row.balancer_merged for row in rows)} == {merged}


def test_the_console_of_a_users_disk_is_kept_only_after_a_failure_and_for_its_owner_alone(tmp_path):
    (tmp_path / "web.raw").write_bytes(bytes(1 << 20))
    planned = small(disk=str(tmp_path / "web.raw"))
    sweep(tmp_path / "sound", planned, ScriptedRig())
    assert not list(tmp_path.glob("sound/raw/consoles*"))
    sweep(tmp_path / "broken", planned, ScriptedRig(before=once(kill(Slot(1)), "load")))
    (kept,) = tmp_path.glob("broken/raw/consoles*")
    assert kept.stat().st_mode & 0o777 == 0o600
    assert "its last words" in kept.read_text()
