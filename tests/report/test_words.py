"""What the report says, in words and in JSON."""

import pytest

from lab.report.as_json import document
from lab.report.study import Study
from lab.report.text import conditions, findings, tables
from lab.report.text.post_2015 import beside_2015
from lab.results.run import Run
from tests import made_up
from tests.made_up import changed, curve_rows, grid_rows
from tests.report.said import answer, summary
from tests.support import ROOT

LIKE_2015 = {"host": {"caches_kib": {"L2": 256, "L3": 3072}}, "placement": {"guests": [0, 1, 2, 3]}}


@pytest.fixture
def study(tmp_path_factory):
    return lambda rows, **info: Study.of(made_up.run(tmp_path_factory.mktemp("run"), rows, **info))


def by_topic(study):
    return dict([*answer(study), *conditions.in_detail(study)])


def test_a_grids_effects_are_in_the_json(tmp_path):
    study = Study.of(made_up.grid_run(tmp_path, grid_rows(noise=0)))

    wanted = {"key": "kernel_args", "level": "nokaslr", "baseline": "", "label": "merged", "measure": "fleet_mib"}
    effects = [effect for effect in document(study)["effects"] if effect.items() >= wanted.items()]
    assert [(effect["vms"], effect["kind"], effect["estimate"], effect["low"]) for effect in effects] == [
        (1, "difference", -12, -12),
        (3, "difference", -36, -36),
    ]


def test_cpu_per_request_shows_a_gain_that_capped_throughput_hides(study):
    rows = curve_rows(noise=0.001, guest_cpu_ms_per_request=2, bottleneck="balancer")
    studied = study(changed(rows, lambda row: row.label == "merged", guest_cpu_ms_per_request=1.9))

    assert document(studied)["guest_cpu"]["high"] == pytest.approx(0.95)
    assert document(studied)["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("limit", "verdict"), [(None, "Hyperthreading does not change"), ("balancer", "This run cannot tell whether")]
)
def test_hyperthreading_is_the_same_only_where_the_vms_were_the_limit(study, limit, verdict):
    rows = curve_rows(noise=0.001, smt="on", bottleneck=limit) + curve_rows(noise=0.001, smt="off", seed=1)
    assert findings.hyperthreading(study(rows)).startswith(verdict)


@pytest.mark.parametrize("sample", ["run-format-2", "run-format-3-density"])
def test_a_warning_at_the_start_is_in_the_report(sample):
    warning = "other programs use 40% of a CPU, which adds noise\n  fix: stop them"
    run = Run.open(ROOT / "tests/samples" / sample)
    run.info.warnings = [warning]
    studied = Study.of(run)
    assert "The lab warned at the start: other programs use 40% of a CPU." in dict(summary(studied))["Note"]
    assert by_topic(studied)["Warned at the start"].endswith("which adds noise; the fix: stop them.")
    assert document(studied)["warnings"] == [warning]


def test_no_statement_is_lost_to_another_of_its_name(study):
    rows = curve_rows(ksmd_cpu_percent=1)
    scanning = changed(rows[1::2], ksm="scanning")
    rows += changed(scanning, label="a") + changed(scanning, label="b")
    studied = study(
        changed(rows, kernel_args="nokaslr") + changed(rows, kernel_args="") + changed(rows, kernel_args="none")
    )
    assert len(dict(answer(studied))) == len(answer(studied))
    studied = study(studied.rows, plan={"vary": {"kernel_args": ["nokaslr", "", "none"]}})
    assert sum(topic.startswith("Speed") for topic in by_topic(studied)) == 3


def test_a_finding_is_withheld_if_one_state_failed_far_more_often(study):
    rows = curve_rows(lambda _: 1.2)
    studied = study(rows + changed([row for row in rows if (row.label, row.vms) == ("merged", 8)], valid=False))

    assert document(studied)["withheld"]
    assert document(studied)["retries"]["arms"] == {"off": 0, "merged": 5}


def test_errors_warm_ups_halt_polling_and_multiplexing_are_reported_where_they_occurred(study):
    rows = curve_rows(counts=[1], complete=100_000, errors=0, perf_counted_percent=100)
    topics = {"Tolerated errors", "Multiplexed counters"}
    assert not topics & by_topic(study(rows)).keys()
    odd = {"errors": 3, "warmup_spent_seconds": 7, "warmup_errors": 2, "perf_counted_percent": 40}
    troubled = study(changed(rows[:1], guest_halt_poll_ms_per_request=0.02, **odd) + rows[1:])

    assert [row[:2] for row in tables.causes(troubled, troubled.lead).rows] == [
        ["Web VMs' halt polling, left out of their CPU (ms a request)", "0.02"],
        ["Warm-up (s)", "7"],
        ["Errors in the warm-up", "2"],
    ]


def test_an_imported_run_claims_no_pairing(study):
    assert "Pairing" not in by_topic(study(curve_rows(), imported=True))


def judged(study, effect=1.2, fields=None, **info):
    rows = curve_rows(lambda _: effect, counts=(1, 2, 6, 10, 12), **fields or {})
    setup, above, below, *_ = beside_2015(study(rows, **LIKE_2015 | {"kernel_args": "quiet nokaslr"} | info))
    return setup.text, above.text, below.text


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
    assert [statement.topic for statement in beside_2015(study(rows, **LIKE_2015 | info))] == [
        "This run cannot test that"
    ]


def test_only_the_counts_with_room_are_judged(study):
    assert judged(study, host={"caches_kib": {"L3": 8192}})[1].endswith("with 12 VMs.")


@pytest.mark.parametrize("arguments", ["quiet", "x=nokaslr", None])
def test_a_run_with_kaslr_never_disagrees(study, arguments):
    _, above, below = judged(study, 0.8, kernel_args=arguments)
    assert above.startswith("No conclusion, since KASLR")
    assert below.startswith("Yes")


def test_a_grid_is_judged_by_its_fleet_without_kaslr(study):
    fleet = {"image": {}, "placement": {"guests": [0]}, "caches_kib": {"L3": 3072}, "memory_mib": 256}
    fleets = [
        fleet | {"levels": {"kernel_args": level}, "kernel_args": f"quiet {level}", "balancer_merged": False}
        for level in ("", "nokaslr")
    ]
    rows = curve_rows(lambda _: 1.2, kernel_args="") + curve_rows(lambda _: 0.8, kernel_args="nokaslr")
    setup, above, *_ = beside_2015(study(rows, fleets=fleets, kernel_args="quiet"))
    assert "This is with kernel arguments nokaslr" in setup.text
    assert above.text.startswith("No:")
