"""Runs of format 3 stored the hyperthreading that was seen. They are read by what their plan set."""

import json
import shutil

import pytest

from tests.support import ROOT, ksmlab, rows

CONDITIONS = ("repeat", "block", "vms", "ksm", "label", "concurrency", "clients", "accel", "environment", "guest")
CONDITIONS += ("workload", "tool", "keep_alive", "huge_pages", "pairing", "ram_limit", "swap", "free_page_reporting")


def stored(folder, sample, change, **plan):
    """A copy of the sample, whose rows are those that `change` returns."""
    shutil.copytree(ROOT / "tests/samples" / sample, folder)
    changed = change(rows(folder))
    (folder / "points.jsonl").write_text("".join(json.dumps(row) + "\n" for row in changed))
    info = json.loads((folder / "run.json").read_text())
    info["plan"] |= plan
    (folder / "run.json").write_text(json.dumps(info))
    return folder


def report(folder):
    return json.loads(ksmlab("report", folder, "--json").stdout)


def exported(folder):
    return json.loads(ksmlab("export", folder, "--format", "json").stdout)


def with_smt_on(stored_rows):
    return [row | {"smt": "on"} for row in stored_rows]


def after_a_failed_boot(stored_rows):
    failed = {key: stored_rows[0].get(key) for key in CONDITIONS}
    failed |= {"smt": None, "valid": False, "problems": ["web1 did not boot"], "failed_in": "boot", "attempt": 0}
    return [failed, *with_smt_on(stored_rows)]


@pytest.mark.parametrize("sample", ["run-format-3", "run-format-3-density"])
def test_a_failed_boot_invents_no_factor(tmp_path, sample):
    clean = report(stored(tmp_path / "clean", sample, with_smt_on))
    retried = report(stored(tmp_path / "retried", sample, after_a_failed_boot))
    for field in ("verdict", "confidence", "low", "high", "density", "verdicts", "effects"):
        assert retried[field] == clean[field]
    assert retried["retries"]["boots"] == 1


def test_vms_that_did_not_fit_are_on_their_own_line_though_they_saw_no_smt(tmp_path):
    def as_on_a_host_with_smt(stored_rows):
        return [row | {"smt": "on" if row["rps"] else None} for row in stored_rows]

    lines = report(stored(tmp_path / "run", "run-format-3-density", as_on_a_host_with_smt))["density"]
    assert len(lines) == 4
    assert {(line["label"], line["fits"]) for line in lines if line["swap"] == "off"} == {("off", 4), ("scanning", 7)}


def test_rows_from_after_someone_switched_smt_are_invalid(tmp_path):
    def switched(stored_rows):
        return with_smt_on(stored_rows[:-2]) + [row | {"smt": "off"} for row in stored_rows[-2:]]

    table = exported(stored(tmp_path / "run", "run-format-3", switched))
    assert [row["valid"] for row in table[-3:]] == [True, False, False]
    assert {row["smt"] for row in table} == {"on"}
    assert table[-1]["problems"] == ["someone switched hyperthreading: it was off, and the run is measured with it on"]


def test_where_the_plan_varies_smt_each_fleet_is_held_to_its_own_level(tmp_path):
    def two_fleets(stored_rows):
        first = [row for row in stored_rows if row["boot"] == 1]
        second = [row | {"smt": "off", "boot": 2, "block": row["block"] + 100} for row in first]
        second[-1]["smt"] = "on"
        return with_smt_on(first) + second

    table = exported(stored(tmp_path / "run", "run-format-3", two_fleets, smt=["on", "off"]))
    assert {(row["boot"], row["smt"]) for row in table} == {(1, "on"), (2, "off")}
    assert [row for row in table if not row["valid"]] == table[-1:]
