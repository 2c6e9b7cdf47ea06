"""What `report`, `plot`, `export --summary` and `list` give a user."""

import csv
import io
import json
import os
import re
import xml.etree.ElementTree as ET

import pytest

from lab.cli import answers, listing
from lab.report.kinds import several
from lab.report.study import Study
from lab.results.finding import find_run
from lab.results.run import Run
from tests import made_up
from tests.made_up import curve_rows, operator_rows, operator_run
from tests.support import ROOT, ksmlab

SAMPLES = ROOT / "tests/samples"
RUNS = {
    "recorded": lambda _: Run.open(ROOT / "results/recorded-sweep"),
    "three states": lambda _: Run.open(SAMPLES / "run-format-1-sweep"),
    "operator": lambda _: Run.open(SAMPLES / "run-format-2-operator"),
    "yes": operator_run,
    "rates": made_up.rates_run,
    "grid": made_up.grid_run,
    "noisy": lambda folder: made_up.run(
        folder, curve_rows(noise=0.2, pss_mib=9), finished=True, extensions=1, accel="tcg"
    ),
}


@pytest.mark.parametrize("name", RUNS)
def test_the_default_is_a_picture_one_table_and_few_plain_words(tmp_path, capsys, name):
    answers.show([Study.of(RUNS[name](tmp_path))], full=False)
    picture, table, prose = capsys.readouterr().out.strip("\n").split("\n\n")
    assert "requests a second" in picture
    assert "o KSM off" in picture
    assert "req/s" in table
    assert prose.startswith("Memory")
    # Each varied factor has a line of its own on top of this.
    assert len(re.sub(r"(?m)^Effect of .*", "", prose).split()) <= 115
    assert not {"arm", "arms", "twin", "twins", "slice", "slices", "pool", "block"} & set(prose.lower().split())
    assert max(map(len, f"{picture}\n{table}".splitlines())) <= 80


def test_full_adds_every_finding(tmp_path, capsys):
    answers.show([Study.of(made_up.grid_run(tmp_path))], full=True)
    printed = capsys.readouterr().out
    assert "guest RAM 192 MiB against 256 MiB" in printed
    assert "against KSM off, guest RAM 192 MiB, kernel arguments nokaslr" in printed


@pytest.mark.parametrize(("speed", "verdict"), [(0.98, "No clear difference"), (1.2, "KSM does better for speed: +22")])
def test_a_comparison_says_how_the_results_differ(tmp_path, speed, verdict):
    rows = operator_rows(speed=speed, shared=50)
    runs = [operator_run(tmp_path / "a"), operator_run(tmp_path / "b", rows, plan={"vcpus": 2})]
    words = dict(several.summary([Study.of(run) for run in runs]))
    assert words["b against a"].startswith("With 8 VMs KSM saved 624 MiB instead of 1,024.")
    assert verdict in words["b against a"]
    assert words["They differ in"] == "vcpus."


def test_runs_are_compared_at_the_counts_that_both_have(tmp_path):
    runs = [operator_run(tmp_path / "a", operator_rows(counts=[2, 4])), operator_run(tmp_path / "b")]
    first, other = several.table([Study.of(run) for run in runs]).rows
    assert first[1] == other[1] == "With KSM, 4 VMs and the balancer used 1,048 MiB instead of 1,560."
    assert other[2].startswith("With 4 VMs,")


@pytest.mark.parametrize(("name", "is_found"), [("results/recorded-sweep", True), ("/no/such/recorded-sweep", False)])
def test_a_shipped_run_is_found_only_by_its_own_name(tmp_path, monkeypatch, name, is_found):
    monkeypatch.chdir(tmp_path)
    assert find_run(name).exists() == is_found


def test_the_list_leads_with_the_curve_and_its_question(capsys):
    listing.list_()
    assert capsys.readouterr().out.splitlines()[2].split()[:3] == ["curve", "What", "does"]


def test_runs_are_listed_and_latest_is_the_newest(tmp_path):
    assert "no run under results/" in ksmlab("report", "latest", cwd=tmp_path, status=2).stderr
    for age, name in enumerate(("new", "old")):
        made_up.run(tmp_path / "results" / name, curve_rows())
        os.utime(tmp_path / "results" / name / "points.jsonl", (0, 1000 - age))
    assert "latest, results/new, results/old, recorded-" in ksmlab("report", cwd=tmp_path, status=2).stderr
    assert json.loads(ksmlab("report", "latest", "--json", cwd=tmp_path).stdout)["run"] == "new"
    assert (tmp_path / "results/new/report.html").exists()
    assert {"curve", "php", "new", "recorded-sweep"} <= set(ksmlab("list", cwd=tmp_path).stdout.split())


def test_a_density_run_that_names_no_counts_is_described(tmp_path, monkeypatch, capsys):
    plan = {"ksm": ["off", "merged"], "repeats": 1, "ram_limit": 768}
    made_up.run(tmp_path / "results/wall", curve_rows(), plan=plan)
    monkeypatch.chdir(tmp_path)
    listing.list_()
    assert "KSM off,merged; 1 repeat; RAM limit" in " ".join(capsys.readouterr().out.split())


def test_the_summary_has_the_plotted_numbers_with_their_spread(tmp_path):
    operator_run(tmp_path, operator_rows(memory=400) + operator_rows(memory=800), vary={"memory": [400, 800]})
    rows = list(csv.DictReader(io.StringIO(ksmlab("export", tmp_path, "--summary").stdout)))
    assert len(rows) == 8
    assert rows[0]["ratio"] == ""
    assert [row["ram_saved_mib"] for row in rows[:4]] == ["", "", "512.0", "1024.0"]
    last = rows[-1]
    assert [last[key] for key in ("memory", "label", "vms", "repeats", "fleet_mib")] == [
        "800",
        "scanning",
        "8",
        "3",
        "1896.0",
    ]
    assert float(last["rps_low"]) < float(last["rps"]) < float(last["rps_high"])
    assert float(last["low"]) < 0.98 < float(last["high"])
    row = json.loads(ksmlab("export", tmp_path, "--format", "json").stdout)[-1]
    assert (row["fleet_mib"], row["configured_mib"]) == (1896, 800)


def test_a_plot_keeps_text_as_text_and_draws_only_what_is_asked(tmp_path):
    title = "<b>Ours</b> & $x$"
    out = tmp_path / "new/slide.SVG"
    ksmlab(
        "plot", SAMPLES / "run-format-1-sweep", "--out", out, "--title", title, "--ksm", "off,on", "--show", "latency"
    )
    texts = {element.text for element in ET.parse(out).iterfind(".//{*}text")}
    assert {title, "KSM on", "Latency"} <= texts
    assert not {"KSM scanning", "Memory"} & texts
    assert any(text.startswith("EMULATED") for text in texts)


@pytest.mark.parametrize(
    ("words", "fix"),
    [
        (["plot", "recorded-sweep", "--out", "a.jpg"], "end it in .png"),
        (["plot", "recorded-sweep", "--out", "a.png", "--show", "memroy"], "did you mean 'memory'"),
        (["plot", "recorded-sweep", "--out", "a.png", "--ksm", "scanning"], "no run has 'scanning'"),
        (["sweep", "--hyperthreading", "on"], "did you mean --smt"),
        (["sweep", "--set", "hyperthreading=on"], "did you mean 'smt'"),
        (["sweep", "--limit", "2G"], "did you mean --ram-limit"),
        (["shell", "--set", "boot_timeout_second=600"], "did you mean 'boot_timeout_seconds'"),
    ],
    ids=range(7),
)
def test_a_slip_is_named_and_nothing_is_written(tmp_path, words, fix):
    assert fix in ksmlab(*words, cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())
