"""Advice is drawn from the verdict's own intervals."""

import pytest

from tests.made_up import changed, operator_rows, operator_run
from tests.report.said import reported

SIZES = [400, 410, 420, 430]


def noisy(**fields):
    """At 95% its loss of speed is clearly under a tenth, and at 98.75% it is not."""
    return [
        row
        for repeat, speed in enumerate((0.935, 0.95, 0.965), 1)
        for row in changed(operator_rows(repeats=1, speed=speed, noise=0, p99_ms=20, **fields), repeat=repeat)
    ]


LOOKS = {
    "unfinished": (noisy(), {"finished": False}),
    "extended": (noisy(), {"finished": True, "extensions": 1}),
    "grid": ([row for mib in SIZES for row in noisy(memory=mib)], {"vary": {"memory": SIZES}}),
}


def test_the_same_rows_get_a_yes_from_a_run_that_ended_as_planned(tmp_path):
    operator_run(tmp_path, noisy(), finished=True)
    assert reported(tmp_path)["advice"]["enable"] == "yes"


@pytest.mark.parametrize("look", LOOKS)
def test_a_wider_verdict_widens_the_advice(tmp_path, look):
    rows, info = LOOKS[look]
    operator_run(tmp_path, rows, **info)
    report = reported(tmp_path)
    advice = report["advice"]
    assert advice["enable"] == "unsure"
    assert (advice["speed"]["low"], advice["speed"]["high"]) == (report["low"], report["high"])
    assert "95% interval" not in " ".join(advice["reasons"])


def test_the_saving_and_the_latency_are_widened_too(tmp_path):
    rows = [
        row.model_copy(update={"repeat": repeat, "p99_ms": 20 + repeat * (row.ksm == "scanning") / 4})
        for repeat in (1, 2, 3)
        for row in operator_rows(repeats=1, shared=90 + 10 * repeat)
    ]
    operator_run(tmp_path, rows, finished=False)
    assert {"saving_unclear", "latency_unclear"} <= set(reported(tmp_path)["advice"]["reason_codes"])
