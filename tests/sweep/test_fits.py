"""The rule for "fits", through the real runner and report."""

import json
from dataclasses import replace

import pytest

from lab.errors import BadInput, Interrupted
from lab.fleet.spec import BALANCER, Slot
from lab.host.cgroup import Charge
from lab.plan.costs import ram_needed_mib
from lab.report.as_json import document
from lab.report.study import Study
from lab.results.run import Run
from lab.rig.evidence import Shortage
from lab.rig.shortage import is_thrashing
from tests.experiments import experiment
from tests.support import ksmlab
from tests.sweep.limited import LimitedRig
from tests.sweep.scripted import once, sweep


def limited(*, sets=(), varies=(), **flags):
    flags = {"ram_limit": "900M", "vms": "1-14", "ksm": "off,scanning", "seed": 1} | flags
    return experiment(sets=["ramp_limit_seconds=0", *sets], varies=varies, **flags)


def reported(folder):
    return document(Study.of(Run.open(folder)))


def counts(folder, *keys):
    return {line["label"]: tuple(line[key] for key in keys) for line in reported(folder)["density"]}


def test_each_arm_grows_until_a_guest_is_killed_which_is_a_result_and_is_not_retried(tmp_path):
    rig = LimitedRig()
    rows, unfinished = sweep(tmp_path, limited(), rig)
    assert not unfinished
    assert all(row.valid for row in rows)
    assert rig.boots == 2
    # With KSM, eight take 760 MiB, and a ninth needs 200 more before it can be merged.
    assert counts(tmp_path, "fits", "at_least", "failed_by", "fits_at_once") == {
        "off": (4, False, "killed", 4),
        "scanning": (8, False, "killed", 4),
    }
    assert [(row.vms, row.fits) for row in rows if row.label == "off"] == [(n, n < 5) for n in range(1, 6)]
    report = reported(tmp_path)
    assert report["summary"]["VMs that fit"].startswith(
        "In 900 MiB, 4 VMs fit without KSM and 8 with it; with 9, a VM was killed."
    )
    assert report["retries"] == {"arms": {"off": 0, "scanning": 0}, "boots": 0, "shared": 0}
    assert report["advice"]["fits"].items() >= {"off": 4, "ksm": 8, "host_mib": 900, "measured": True}.items()
    again = LimitedRig()
    assert sweep(tmp_path, limited(), again) == (rows, [])
    assert not again.boots


def test_guests_are_admitted_one_merge_at_a_time_between_the_counts_too(tmp_path):
    rig = LimitedRig()
    sweep(tmp_path, limited(vms="3,8,12", ksm="merged"), rig)
    steps = [call[1] if call[0] == "resize" else call[0] for call in rig.calls if call[0] in ("resize", "enter")]
    assert steps == [*(step for vms in range(1, 9) for step in (vms, "enter")), 9]
    assert counts(tmp_path, "fits", "at_least", "failed_at") == {"merged": (8, True, 12)}


def test_if_no_count_fails_the_answer_is_at_least(tmp_path):
    sweep(tmp_path, limited(vms="1-6"), LimitedRig())
    assert counts(tmp_path, "fits", "at_least", "failed_by")["scanning"] == (6, True, None)
    assert "4 VMs fit without KSM and at least 6 with it" in reported(tmp_path)["summary"]["VMs that fit"]


@pytest.mark.parametrize(("percent", "fits"), [(5, 5), (6, 6), (1, 4)])
def test_guests_that_stall_do_not_fit_and_two_more_counts_show_the_fall(tmp_path, percent, fits):
    rows, _ = sweep(tmp_path, limited(ksm="off", swap="zswap", sets=[f"max_stall_percent={percent}"]), LimitedRig())
    assert [row.failed_by for row in rows] == [None] * fits + ["stalled"] * 3
    assert all(row.rps for row in rows)
    assert [row.memory_stall_percent for row in rows[3:6]] == [0, 2, 6]
    assert counts(tmp_path, "fits", "failed_by") == {"off": (fits, "stalled")}


def test_the_count_is_the_largest_below_the_first_that_fails_in_any_repeat(tmp_path):
    rig = LimitedRig()
    rig.stall_percent = lambda: 9 * (rig.vms == 2 and rig.boots == 2)
    sweep(tmp_path, limited(ksm="off", repeats=3), rig)
    assert counts(tmp_path, "fits", "failed_at") == {"off": (1, 2)}
    assert "In its best repeat, 4 fit." in reported(tmp_path)["summary"]["VMs that fit"]


@pytest.mark.parametrize("victim", [Slot(1), BALANCER])
def test_a_death_with_ram_to_spare_is_a_fault_and_is_retried(tmp_path, victim):
    rig = LimitedRig(before=once(lambda rig: setattr(rig, "dead", victim), "resize", nth=3))
    rows, _ = sweep(tmp_path, limited(ksm="off"), rig)
    assert [(row.vms, row.fits) for row in rows if not row.valid] == [(3, None)]
    assert counts(tmp_path, "fits") == {"off": (4,)}


@pytest.mark.parametrize(("call", "nth", "cause"), [("resize", 3, "no_boot"), ("observe", 5, "no_answer")])
def test_a_fleet_that_breaks_while_it_waits_for_memory_does_not_fit(tmp_path, call, nth, cause):
    def thrash(rig):
        rig.dead, rig.shortage = Slot(3), lambda: Shortage(0, 80, 900)

    sweep(tmp_path, limited(ksm="off"), LimitedRig(before=once(thrash, call, nth)))
    assert counts(tmp_path, "fits", "failed_by") == {"off": (2, cause)}


def test_a_limit_that_holds_no_guest_is_an_answer(tmp_path):
    assert sweep(tmp_path, limited(ram_limit="128M"), LimitedRig())[1] == []
    assert "0 VMs fit without KSM and 0 with it" in " ".join(ksmlab("report", tmp_path).stdout.split())


@pytest.mark.parametrize(
    ("swap", "wrong", "problem"),
    [
        ("off", {"swap_limit_mib": 100}, "allowed 100 MiB of swap"),
        ("host", {"zswap_is_on": True}, "zswap was on"),
        ("zswap", {"swap_mib": 100, "zswap_mib": 0}, "not to zswap"),
        ("zram", {"swap_mib": 100, "zram_mib": 0}, "not to zram"),
        ("off", {"limit_mib": 2000}, "limit was 2000 MiB"),
    ],
)
def test_a_rival_that_the_kernel_does_not_confirm_gives_no_result(tmp_path, swap, wrong, problem):
    rig = LimitedRig()
    rig.charge = lambda: replace(LimitedRig.charge(rig), **wrong)
    rows, unfinished = sweep(tmp_path, limited(ksm="off", vms="1", swap=swap), rig)
    assert unfinished
    assert all(problem in row.problems[0] and row.fits is None for row in rows)


def test_a_guest_that_does_not_report_its_free_pages_gives_no_result(tmp_path):
    rows, unfinished = sweep(tmp_path, limited(ksm="off", vms="1", free_page_reporting=True), LimitedRig())
    assert unfinished
    assert "web1 does not report its free pages" in rows[0].problems[0]


def test_an_interrupted_fleet_is_grown_again_and_goes_on(tmp_path):
    def interrupt(_):
        raise Interrupted

    with pytest.raises(Interrupted):
        sweep(tmp_path, limited(ksm="scanning"), LimitedRig(before=once(interrupt, "resize", nth=7)))
    assert counts(tmp_path, "fits", "at_least") == {"scanning": (6, True)}
    sweep(tmp_path, limited(ksm="scanning"), LimitedRig())
    assert counts(tmp_path, "fits", "at_least") == {"scanning": (8, False)}


def test_a_burst_leaves_as_many_as_survive_it_and_sets_the_advised_reserve(tmp_path):
    planned = limited(ksm="off,merged,scanning", workload="hot-data", burst_mib=60)
    sweep(tmp_path, planned, LimitedRig())
    report = reported(tmp_path)
    bursts = {one["label"]: one["burst"] for one in report["density"]}
    # Each then takes 140 MiB beside the 60 that stay shared.
    assert bursts["off"] is None
    assert bursts["merged"]["seconds_to_recover"] is None
    assert [bursts["scanning"][key] for key in ("vms", "deaths", "fits", "seconds_to_recover")] == [8, 2, 6, 10]
    assert [one["vms"] for one in bursts["merged"]["moments"]] == [8, 6]
    assert (report["advice"]["fits"]["ksm"], report["advice"]["reserve_mib"]) == (6, 360)


def test_with_zswap_a_burst_kills_none_but_fewer_fit(tmp_path):
    sweep(tmp_path, limited(ksm="merged", swap="zswap", workload="hot-data", burst_mib=60), LimitedRig())
    (found,) = reported(tmp_path)["density"]
    assert (found["fits"], found["burst"]["deaths"], found["burst"]["fits"]) == (12, 0, 7)


def test_rivals_are_ranked_and_drawn(tmp_path):
    run, planned = tmp_path / "run", limited(varies=["swap=off,zswap"], workload="hot-data", burst_mib=20, repeats=3)
    sweep(run, planned, LimitedRig(rate=lambda rig, _: 1000 - 100 * rig.swaps))
    report = json.loads(ksmlab("report", run, "--json", "--paper").stdout)

    def ranking(found):
        return [(one["label"], one["swap"], one["fits"], one["side_channel"]) for one in found["density"]]

    assert ranking(report) == [
        ("scanning", "zswap", 12, True),
        ("scanning", "off", 8, True),
        ("off", "zswap", 5, False),
        ("off", "off", 4, False),
    ]
    assert report["density"][0]["speed"]["ratio"] == pytest.approx(0.9)
    assert (run / "burst.png").exists()
    assert "Sharing no pages between VMs, KSM off + zswap holds 5." in report["summary"]["Rivals"]
    assert sum(len(f"{topic} {text}".split()) for topic, text in report["summary"].items()) <= 120
    ksmlab("plot", run, "--out", tmp_path / "slide.svg")
    assert "KSM scanning + zswap: 12 fit" in (tmp_path / "slide.svg").read_text()


def test_every_cell_arm_and_repeat_has_a_fleet_of_its_own_which_only_grows(tmp_path):
    planned = limited(vms="1-3", repeats=2, varies=["pages_to_scan=100,200"], sets=["fresh_fleets=false"])
    fleets = {}
    for row in sweep(tmp_path, planned, LimitedRig())[0]:
        fleets.setdefault(row.boot, []).append(row.vms)
    assert list(fleets.values()) == [[1, 2, 3]] * 8
    assert ram_needed_mib(planned.settings, planned.pools, "kvm") == 900 + 256 + 64 + 512


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"ram_limit": None, "swap": "host"}, "only under a RAM limit"),
        ({"ram_limit": None, "burst_mib": 5}, "only under a RAM limit"),
        ({"ksm": "off,unmerged"}, "unmerging inside"),
        ({"pairing": "twins"}, "limit to itself"),
        ({"burst_mib": 5}, "too little to overwrite"),
        ({"ram_limit": "2"}, "ram-limit"),
        ({"ram_limit": None, "varies": ["ram_limit=,1G"]}, "a level is empty"),
    ],
)
def test_what_cannot_be_measured_is_refused(flags, cause):
    with pytest.raises(BadInput, match=cause):
        limited(**flags)


def test_thrashing_is_waiting_without_gaining_memory():
    first = Charge(0, 900, 900, 880, 0, 0, 0, False, 0, 0)
    stuck = replace(first, at_s=9, stalled_s=6)
    assert is_thrashing(first, stuck)
    for change in ({"swap_mib": 50}, {"stalled_s": 2}, {"at_s": 7}):
        assert not is_thrashing(first, replace(stuck, **change))
