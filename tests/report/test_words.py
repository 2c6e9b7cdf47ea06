"""What the report says, in words and in JSON."""

import pytest

from lab.report.as_json import document
from lab.report.study import Study
from lab.report.text import conditions, tables
from lab.report.text.post_2015 import beside_2015
from lab.results.run import Run
from tests import made_up
from tests.made_up import changed, curve_rows, grid_rows
from tests.report.said import answer
from tests.support import ROOT

LIKE_2015 = {"host": {"caches_kib": {"L2": 256, "L3": 3072}}, "placement": {"guests": [0, 1, 2, 3]}}


@pytest.fixture
def study(tmp_path_factory):
    return lambda rows, **info: Study.of(made_up.run(tmp_path_factory.mktemp("run"), rows, **info))


def said(study):
    return dict([*answer(study), *conditions.in_detail(study)])


def test_too_few_repeats_and_hyperthreading_are_put_in_words(study):
    assert "an interval takes 3" in said(study(curve_rows(repeats=2)))["Speed"]
    words = said(study(curve_rows(lambda _: 1.2, smt="on") + curve_rows(smt="off", seed=1)))
    assert words["Hyperthreading"].startswith("KSM does better with hyperthreading on") and "Speed (SMT off)" in words


def test_a_grids_effects_are_in_the_words_and_the_json(tmp_path):
    study = Study.of(made_up.grid_run(tmp_path, grid_rows(noise=0)))
    assert "one more guest -12.0 MiB (95% interval -12.0 to -12.0)" in said(study)["Effect of kernel arguments nokaslr"]
    assert "from 220 to 152 MiB" in said(study)["Memory used"]
    wanted = {"key": "kernel_args", "level": "nokaslr", "baseline": "", "label": "merged", "measure": "fleet_mib"}
    found = [one for one in document(study)["effects"] if one.items() >= wanted.items()]
    assert [(one["vms"], one["kind"], one["estimate"], one["low"]) for one in found] == [
        (1, "difference", -12, -12),
        (3, "difference", -36, -36),
    ]


def test_cpu_per_request_shows_a_gain_that_capped_throughput_hides(study):
    rows = curve_rows(noise=0.001, guest_cpu_ms_per_request=2, bottleneck="balancer")
    found = study(changed(rows, lambda row: row.label == "merged", guest_cpu_ms_per_request=1.9))
    assert "from 2 to 1.9 ms: -5.0% (95% interval" in said(found)["CPU per request"]
    assert document(found)["guest_cpu"]["high"] == pytest.approx(0.95) and document(found)["verdict"] == "inconclusive"


def test_no_statement_is_lost_to_another_of_its_name(study):
    rows = curve_rows(ksmd_cpu_percent=1)
    rows += [one for name in "ab" for one in changed(rows[1::2], ksm="scanning", label=name)]
    found = study([one for level in ("nokaslr", "", "none") for one in changed(rows, kernel_args=level)])
    assert len(dict(answer(found))) == len(answer(found))
    assert {"Cost of scanning (a)", "Cost of scanning (b)"} <= said(found).keys()
    found = study(found.rows, plan={"vary": {"kernel_args": ["nokaslr", "", "none"]}})
    assert sum(topic.startswith("Speed") for topic in said(found)) == 3


def test_the_pairing_its_reason_and_the_balancer_are_stated(study):
    twins = said(study(changed(grid_rows(), roles_swapped=True), pairing_reason="both pools fit"))["Pairing"]
    assert "KSM had merged the baseline's guests too" in twins
    assert twins.startswith("Twins") and "both pools fit" in twins and "never merged" in twins
    old = said(Study.of(Run.open(ROOT / "tests/samples/run-format-1-sweep")))["Pairing"]
    assert old.startswith("Toggle") and "balancer was merged" in old
    assert "Pairing" not in said(study(curve_rows(), imported=True))


def test_a_withheld_finding_says_why(study):
    rows = curve_rows(lambda _: 1.2)
    found = study(rows + changed([row for row in rows if (row.label, row.vms) == ("merged", 8)], valid=False))
    assert "Withheld: KSM on failed 5 times and KSM off 0 times" in said(found)["Speed"]
    assert "KSM off 0, KSM on 5" in said(found)["Retries"] and any("BIASED" in caveat for caveat in found.caveats)
    assert document(found)["withheld"] and document(found)["retries"]["arms"] == {"off": 0, "merged": 5}


def test_errors_warm_ups_halt_polling_and_multiplexing_are_reported_where_they_occurred(study):
    rows = curve_rows(counts=[1], complete=100_000, errors=0, perf_counted_percent=100)
    topics = {"Tolerated errors", "Multiplexed counters"}
    assert not topics & said(study(rows)).keys()
    odd = {"errors": 3, "warmup_spent_seconds": 7, "warmup_errors": 2, "perf_counted_percent": 40}
    troubled = study(changed(rows[:1], guest_halt_poll_ms_per_request=0.02, **odd) + rows[1:])
    assert "3 of 1,000,000 requests" in said(troubled)["Tolerated errors"]
    assert "40%" in said(troubled)["Multiplexed counters"]
    assert [row[:2] for row in tables.causes(troubled, troubled.lead).rows] == [
        ["Web guests' halt polling, left out of their CPU (ms a request)", "0.02"],
        ["Warm-up (s)", "7"],
        ["Errors in the warm-up", "2"],
    ]


def judged(study, effect=1.2, fields=None, **info):
    rows = curve_rows(lambda _: effect, counts=(1, 2, 6, 10, 12), **fields or {})
    chance, above, below, *_ = beside_2015(study(rows, **LIKE_2015 | {"kernel_args": "quiet nokaslr"} | info))
    return chance.text, above.text, below.text


def test_a_run_like_2015s_can_agree_and_disagree(study):
    chance, above, below = judged(study)
    assert "0.25 MiB a guest at 12 VMs" in chance and above.startswith("Yes") and below.startswith("No:")


@pytest.mark.parametrize(
    "info",
    [
        {"accel": "tcg"},
        {"host": {"caches_kib": {"L3": 32768}}},
        {"host": {}},
        {"placement": {"guests": list(range(16))}},
    ],
    ids=["emulated", "large cache", "unknown cache", "a CPU each"],
)
def test_no_conclusion_is_drawn_where_the_effect_had_no_room(study, info):
    rows = curve_rows(lambda _: 1.2, counts=(1, 2, 6, 10, 12))
    assert [one.topic for one in beside_2015(study(rows, **LIKE_2015 | info))] == ["This run cannot test that"]


def test_only_the_counts_with_room_are_judged(study):
    assert judged(study, host={"caches_kib": {"L3": 8192}})[1].endswith("with 12 VMs.")


@pytest.mark.parametrize("arguments", ["quiet", "x=nokaslr", None])
def test_a_run_with_kaslr_never_disagrees(study, arguments):
    _, above, below = judged(study, 0.8, kernel_args=arguments)
    assert above.startswith("No conclusion, since KASLR") and below.startswith("Yes")


def test_a_grid_is_judged_by_its_fleet_without_kaslr(study):
    fleet = {"image": {}, "placement": {"guests": [0]}, "caches_kib": {"L3": 3072}, "memory_mib": 256}
    fleets = [
        fleet | {"levels": {"kernel_args": level}, "kernel_args": f"quiet {level}", "balancer_merged": False}
        for level in ("", "nokaslr")
    ]
    rows = curve_rows(lambda _: 1.2, kernel_args="") + curve_rows(lambda _: 0.8, kernel_args="nokaslr")
    chance, above, *_ = beside_2015(study(rows, fleets=fleets, kernel_args="quiet"))
    assert "This is with kernel arguments nokaslr" in chance.text and above.text.startswith("No:")
