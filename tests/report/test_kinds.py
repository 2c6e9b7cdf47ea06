"""A run is told as its own kind wherever it appears, and by its own settled levels."""

import xml.etree.ElementTree as ET

import pytest

from lab.cluster import page
from lab.report import means
from lab.report.study import Study
from lab.results.run import Run
from tests import made_up
from tests.made_up import changed, operator_rows, operator_run
from tests.report.said import method, reported
from tests.support import ROOT, ksmlab

DENSITY = ROOT / "tests/samples/run-format-3-density"
CURVE = ROOT / "tests/samples/run-format-1-sweep"
FIT = "4 VMs fit without KSM and 7 with it"


def against(*folders):
    return next(iter(reported(*folders)["summary"].values()))


def test_the_page_of_hosts_gives_a_density_runs_counts_and_no_verdict(tmp_path):
    entry = page.Entry("a", Study.of(Run.open(DENSITY)))
    assert FIT in entry.saved
    assert entry.speed.startswith("This run says nothing about speed")
    assert "<circle" not in page.render(tmp_path, [entry], {})


def test_density_runs_are_compared_by_their_counts():
    assert against(DENSITY, DENSITY).count(FIT) == 2


def test_runs_of_different_kinds_are_not_compared():
    assert "different kinds of experiment" in against(CURVE, DENSITY)


def test_a_plot_draws_each_run_as_its_own_kind(tmp_path):
    ksmlab("plot", CURVE, DENSITY, "--out", tmp_path / "both.svg")
    texts = {element.text for element in ET.parse(tmp_path / "both.svg").iterfind(".//{*}text")}
    assert {"KSM on", "KSM scanning: 7 fit, 6 after a burst"} <= texts


def test_a_density_run_leads_with_each_factors_first_level(tmp_path):
    limited = {"ram_limit": 4096, "fits": True}
    rows = operator_rows(smt="off", counts=[2], **limited) + operator_rows(smt="on", **limited)
    operator_run(tmp_path, rows, plan={"ram_limit": 4096, "smt": ["off", "on"]})
    assert reported(tmp_path)["summary"]["VMs that fit"].startswith("In 4 GiB with hyperthreading off, at least 2 VMs")


def test_the_method_names_the_runs_workload_and_not_the_cached_images(tmp_path):
    image = {"guest": "debian", "release": "12", "kernel": "6.1", "workload": "static"}
    run = made_up.run(tmp_path, made_up.curve_rows(), plan={"workload": "shop"}, image=image)
    assert "served the workload 'shop'" in method(Study.of(run))


def test_the_summary_gives_each_runs_own_level_of_a_key_that_only_one_varies(tmp_path):
    fixed = made_up.run(tmp_path / "b", made_up.curve_rows(), plan={"kernel_args": "nokaslr", "memory": 300})
    rows = means.rows([made_up.grid_run(tmp_path / "a"), fixed])
    assert {(row["kernel_args"], row["memory"]) for row in rows if row["run"] == "b"} == {("nokaslr", 300)}


def test_kernel_arguments_are_not_credited_with_what_they_save_in_the_balancer(tmp_path):
    rows = made_up.curve_rows(counts=[2], kernel_args="", pss_mib=500, per_guest_mib=150)
    rows += changed(rows, kernel_args="nokaslr", pss_mib=461, per_guest_mib=142)
    made_up.run(tmp_path, rows)
    effects = [effect["estimate"] for effect in reported(tmp_path)["effects"] if effect["measure"] == "fleet_mib"]
    assert effects == pytest.approx([-16, -16])
