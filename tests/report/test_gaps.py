"""What was planned and has no result is shown, and never counts in favour."""

import json
import shutil

import pytest

from tests import made_up
from tests.made_up import changed, operator_rows, operator_run
from tests.report.said import reported
from tests.support import ROOT, ksmlab


@pytest.fixture
def density(tmp_path):
    """4 VMs fit without KSM, 7 with it, and 6 after the burst."""
    return shutil.copytree(ROOT / "tests/samples/run-format-3-density", tmp_path / "run")


def give_up(folder, **fields):
    with (folder / "given-up.jsonl").open("a") as file:
        print(json.dumps({"label": "scanning", "vms": 7, "problems": ["libvirtd died"]} | fields), file=file)


def test_a_lost_burst_advises_no_more_than_fit_without_ksm(density):
    (density / "bursts.jsonl").unlink()
    report = json.loads(ksmlab("report", density, "--json").stdout)
    advice = report["advice"]
    assert advice["fits"]["ksm"] == 4
    assert advice["fits_at_least"] == ["ksm"]
    assert (advice["reserve_mib"], advice["reserve_vms"]) == (4 * 48, 4)
    assert [gap["kind"] for gap in report["without_result"]] == ["burst", "burst"]
    assert report["summary"]["After a burst of writes"].startswith("Not known")
    assert "the planned burst has no result" in (density / "report.html").read_text()


def test_a_burst_that_was_given_up_is_shown_with_its_cause(density):
    (density / "bursts.jsonl").unlink()
    give_up(density, kind="burst", levels={"swap": "off"})
    assert "(7 VMs, KSM scanning, swap off): libvirtd died." in reported(density)["answer"]["Without a result"]


def test_a_burst_that_a_resumed_run_measured_counts(density):
    give_up(density, kind="burst", levels={"swap": "off"})
    report = reported(density)
    assert report["without_result"] == []
    assert report["advice"]["fits"]["ksm"] == 6


@pytest.mark.parametrize(("burst_mib", "enable"), [(0, "yes"), (48, "unsure")])
def test_a_missing_burst_alone_keeps_the_advice_from_yes(tmp_path, burst_mib, enable):
    operator_run(tmp_path, operator_rows(ram_limit=4096, fits=True), plan={"ram_limit": 4096, "burst_mib": burst_mib})
    assert reported(tmp_path)["advice"]["enable"] == enable


def test_a_count_that_was_given_up_is_not_skipped(tmp_path):
    rows = operator_rows(counts=(2, 4, 8), ram_limit=4096, fits=True)
    lost = {"valid": False, "fits": None, "problems": ["libvirtd died"]}
    rows = changed(rows, lambda row: (row.label, row.vms, row.repeat) == ("scanning", 4, 2), **lost)
    operator_run(tmp_path, rows, plan={"ram_limit": 4096})
    report = reported(tmp_path)
    assert {line["label"]: line["fits"] for line in report["density"]} == {"off": 8, "scanning": 2}
    assert "at least 2 with it; with 4, there is no valid result" in report["summary"]["VMs that fit"]
    assert report["advice"]["enable"] == "unsure"


def test_a_limited_run_without_a_valid_row_says_so(tmp_path):
    rows = changed(operator_rows(ram_limit=4096), valid=False, problems=["libvirtd died"])
    operator_run(tmp_path, rows, plan={"ram_limit": 4096})
    assert "No number of VMs has a valid result" in ksmlab("report", tmp_path).stdout


@pytest.mark.parametrize(("ramps", "kinds"), [([], ["ramp"]), ([made_up.ramp(20)], [])])
def test_a_ramp_that_was_given_up_is_shown_until_it_is_measured(tmp_path, ramps, kinds):
    operator_run(tmp_path, None, ramps)
    give_up(tmp_path, kind="ramp", levels={})
    report = reported(tmp_path)
    assert ("no valid result for 1 timed scan" in report["summary"].get("Note", "")) == bool(kinds)
    assert [gap["kind"] for gap in report["without_result"]] == kinds


def test_only_a_measurement_that_no_attempt_made_good_is_a_gap(tmp_path):
    rows = made_up.curve_rows()
    made_up.run(tmp_path, changed(rows[:2], valid=False, problems=["timed out"]) + rows[1:])
    report = reported(tmp_path)
    assert report["summary"]["Note"] == "There is no valid result for 1 measurement."
    assert report["without_result"] == [
        {"kind": "measurement", "levels": {}, "label": "off", "vms": 1, "problems": ["timed out"]}
    ]
