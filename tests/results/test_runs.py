import csv
import io
import json
import shutil
import socket
import subprocess
import sys

import pytest

from lab.errors import BadInput, LabError
from lab.plan.files import read_plan
from lab.plan.flags import Flags, make_plan
from lab.plan.workload import read_workload
from lab.report.as_json import document
from lab.report.study import Study
from lab.results import export, files
from lab.results.run import FORMAT, Run, RunInfo
from tests import made_up
from tests.support import ROOT

SAMPLES = ROOT / "tests/samples"


@pytest.mark.parametrize("name", ["run-format-1", "run-format-2", "run-format-2-operator", "run-format-3"])
def test_each_format_opens_whole(name):
    run = Run.open(SAMPLES / name)
    stored = [json.loads(line) for line in (run.folder / "points.jsonl").read_text().splitlines()]
    exported = list(export.rows(run))
    assert len(exported) == len(stored) > 0
    assert all(row.items() >= line.items() for row, line in zip(exported, stored, strict=True))
    opened = run.info.model_dump(mode="json", exclude_unset=True)
    for key, value in json.loads((run.folder / "run.json").read_text()).items():
        assert opened[key] == (opened[key] | value if key in ("plan", "host") else value)
    assert Study.of(run).analysis.headline.effect.estimate > 0
    assert read_workload(str(run.folder / "workload.toml")).spec.path == "/icons/poweredby.png"


def test_a_real_run_with_huge_pages_saves_the_whole_fall_in_ram_and_keeps_its_timing():
    report = document(Study.of(Run.open(SAMPLES / "run-format-2-operator")))
    assert report["saving"]["mib"] == pytest.approx(1007 - 689, abs=1)
    assert report["advice"]["seconds_to_90_percent"] == pytest.approx(4.9, abs=0.05)


def test_a_plan_with_every_key_of_format_1_opens():
    plan = make_plan(*read_plan(str(SAMPLES / "plan-format-1.toml")), Flags())
    assert plan.states == {"off": "off", "again": "off", "merged": "merged"}
    assert plan.contrast.vms == (2, 3)


def test_a_plan_with_the_keys_of_format_2_opens():
    plan = make_plan(*read_plan(str(SAMPLES / "plan-format-2.toml")), Flags())
    assert (plan.pairing, plan.setting_count, plan.advisor_mode) == ("twins", 4, "scan-time")


def test_a_newer_format_is_refused(tmp_path):
    Run.create(tmp_path, RunInfo(format=FORMAT + 1))
    with pytest.raises(BadInput, match="newer"):
        Run.open(tmp_path)


def test_an_existing_run_is_never_overwritten(tmp_path):
    made_up.run(tmp_path, made_up.curve_rows())
    with pytest.raises(BadInput, match="never overwritten"):
        Run.create(tmp_path, RunInfo())
    assert len(list(Run.open(tmp_path))) == 40


@pytest.mark.parametrize(("cut", "kept"), [(1, 4), (2, 3), (300, 3)])
def test_a_torn_last_line_costs_no_whole_row(tmp_path, cut, kept):
    rows = made_up.curve_rows(counts=[1, 2], repeats=1)
    run = made_up.run(tmp_path, rows)
    path = tmp_path / "points.jsonl"
    path.write_bytes(path.read_bytes()[:-cut])
    assert list(run) == rows[:kept]
    run.mend_tail()
    run.append(rows[0])
    assert list(run) == [*rows[:kept], rows[0]]


def test_damage_in_the_middle_is_named(tmp_path):
    run = made_up.run(tmp_path, made_up.curve_rows())
    path = tmp_path / "points.jsonl"
    path.write_text(path.read_text().replace('"vms":2', '"vms":', 1))
    with pytest.raises(BadInput, match="line 3"):
        list(run)


def test_replaced_rows_are_kept_but_not_valid(tmp_path):
    run = made_up.run(
        tmp_path,
        [*made_up.curve_rows(counts=[1], repeats=1, block=1), *made_up.curve_rows(counts=[2], repeats=1, block=2)],
    )
    run.supersede(1)
    assert [row.valid for row in run] == [False, False, True, True]
    assert [bool(row.problems) for row in run] == [True, True, False, False]
    assert all(row.rps > 0 for row in run)


@pytest.mark.kernel
def test_a_full_disk_is_a_clear_error_and_loses_nothing(tmp_path):
    code = """
import sys, pathlib
from lab.errors import LabError
from tests import made_up
run = made_up.run(pathlib.Path(sys.argv[1]) / "run", [])
written = 0
try:
    while written < 1000:
        run.append(made_up.curve_rows()[0])
        written += 1
except LabError as error:
    print(error, len(list(run)) == written > 0, (run.folder / "points.jsonl").read_text().endswith("\\n"))
"""
    script = 'mount -t tmpfs -o size=32k small "$1" && "$2" -c "$3" "$1"'
    argv = ["unshare", "--mount", "sh", "-c", script, "sh", tmp_path, sys.executable, code]
    assert subprocess.check_output(argv, cwd=ROOT, text=True).endswith("No space left on device True True\n")


def test_csv_has_no_formulas_and_no_zeros_for_unknowns(tmp_path):
    rows = made_up.curve_rows(counts=[1], repeats=1, guest="=1+1", problems=["@SUM(A1)"])
    text = export.as_csv(export.rows(made_up.run(tmp_path, rows)))
    row = next(csv.DictReader(io.StringIO(text)))
    assert (row["guest"], row["problems"], row["saved_mib"], row["valid"]) == ("'=1+1", "'@SUM(A1)", "", "true")


def test_names_are_scrubbed(monkeypatch):
    monkeypatch.setenv("SUDO_USER", "someuser")
    monkeypatch.setattr(socket, "gethostname", lambda: "somehost.example")
    assert (
        files.scrub("someuser@somehost: /home/other/x on somehost.example") == "(private)@(private): ~/x on (private)"
    )


def test_a_name_that_is_an_ordinary_word_is_scrubbed_only_where_it_is_a_name(monkeypatch):
    monkeypatch.setenv("SUDO_USER", "requests")
    monkeypatch.setattr(socket, "gethostname", lambda: "server")
    plain = "Complete requests: 9; web1: the server exited"
    assert files.scrub(plain) == plain
    assert files.scrub("requests@server: hostname: server, connect to host server port 22") == (
        "(private)@(private): hostname: (private), connect to host (private) port 22"
    )


def test_keys_that_this_release_does_not_know_outlast_a_rewrite(tmp_path):
    run = made_up.run(tmp_path, made_up.curve_rows(counts=[1], repeats=1, block=1, from_a_later_release=7))
    run.supersede(1)
    assert [row.model_dump()["from_a_later_release"] for row in run] == [7, 7]


def test_a_deleted_folder_is_not_half_made_again(tmp_path):
    run = made_up.run(tmp_path / "run", [])
    shutil.rmtree(run.folder)
    for write in (
        lambda: run.keep_raw("x.txt", "x"),
        lambda: run.append(*made_up.curve_rows()),
        lambda: run.supersede(1),
    ):
        with pytest.raises(LabError, match="deleted or moved") as caught:
            write()
        assert caught.value.exit_status == 1
        assert not run.folder.exists()
