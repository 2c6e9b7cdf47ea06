"""The facts of a run, how they differ from another's, and the command that repeats it."""

import json
import shlex
import shutil

import pytest

from lab.plan import forms
from lab.plan.states import Contrast
from lab.report.study import Study
from lab.report.text import provenance
from lab.results.info import RunInfo
from lab.results.run import Run
from lab.sweep.record import keep_workloads
from tests import made_up
from tests.experiments import experiment
from tests.plan.test_forms import experiment_of
from tests.support import ROOT, ksmlab

OLD = ROOT / "tests/samples/run-format-1-sweep"


def differing(*runs):
    return {row[0]: row[1:] for row in provenance.differences([Study.of(run) for run in runs]).rows}


def test_what_differs_has_the_workloads_ram_and_text(tmp_path):
    copy = shutil.copytree(OLD, tmp_path / "copy")
    assert differing(Run.open(OLD), Run.open(copy)) == {}
    (copy / "workload.toml").write_text("memory = 512")
    differences = differing(Run.open(OLD), Run.open(copy))
    assert differences["plan.memory"] == ["256", "512"]
    assert "workload.toml" in differences


@pytest.mark.parametrize(
    "key", ["memory", "path", "port", "unique_mib", "common_mib", "release", "max_page_sharing", "smt", "accel"]
)
def test_a_value_that_one_run_set_and_another_was_left_is_no_difference(tmp_path, key):
    used = {"memory": 256, "path": "/", "port": 80, "unique_mib": 0, "common_mib": 0, "release": "bookworm"}
    used |= {"max_page_sharing": 256, "smt": ["off"], "accel": "tcg"}
    source = ROOT / "tests/samples/run-format-3-density"
    runs = []
    for name, value in (("left", "auto" if key == "accel" else None), ("set", used[key])):
        folder = shutil.copytree(source, tmp_path / name)
        info = json.loads((folder / "run.json").read_text())
        info["plan"][key] = value
        info["host"]["smt"] = "off"

        info["ksm_found"]["max_page_sharing"] = "256"
        for fleet in info["fleets"]:
            fleet["memory_mib"] = 256
            fleet["image"]["release"] = "bookworm"
        (folder / "run.json").write_text(json.dumps(info))
        (folder / "workload.toml").write_text("")
        runs.append(Run.open(folder))
    assert differing(*runs) == {}


def test_the_levels_stand_once_among_the_facts(tmp_path):
    facts = provenance.facts(Study.of(made_up.grid_run(tmp_path)))
    assert facts["plan.vary.memory"] == "256,192"
    assert not [key for key in facts if key.startswith(("grid.", "fixed."))]


def test_what_differs_has_every_key_of_the_plan_the_host_and_the_rows(tmp_path):
    measured = made_up.run(
        tmp_path / "a", [], plan={"vary": {"kernel_args": ["", "a,b"]}}, host={"cpu": "x", "os": "y"}
    )
    imported = Run.create(
        tmp_path / "b", RunInfo(imported=True, host={"cpu": "z", "os": "y"}), made_up.curve_rows(cores=4)
    )
    differences = differing(measured, imported)
    assert differences["plan.vary.kernel_args"] == [',"a,b"', "not set"]
    assert differences["rows.cores"][1] == "4"
    assert "host.cpu" in differences
    assert "host.os" not in differences


def test_a_format_1_run_is_repeated_toggled_and_private_settings_are_asked_for():
    run = Run.open(OLD)
    run.info.plan |= dict.fromkeys(("mirror", "load_host", "gpg_key"), "(private)")
    command, notes = provenance.repetition(Study.of(run))
    assert "--pairing toggle" in command
    assert "private" not in command
    assert "--load-host, --mirror, --gpg-key" in notes[-2]
    assert "balancer" in notes[-1]


def test_users_text_stays_one_word_of_the_command(tmp_path):
    run = made_up.run(tmp_path / "$(id) 'x", [], plan={"workload": "mine", "kernel_args": "a; b"})
    (run.folder / "workload.toml").write_text("")
    words = shlex.split(provenance.repetition(Study.of(run)).command)
    assert "./$(id) 'x/workload.toml" in words
    assert "kernel_args=a; b" in words


@pytest.mark.parametrize(
    "given",
    [
        {
            "vms": "1-3,8",
            "ksm": "off,b=off",
            "smt": "on,off",
            "sets": ["perf=false", "contrast.label=b", "contrast.vms=1,8"],
        },
        {"requests": 500, "huge_pages": True, "seed": 0, "sets": ["kernel_args=nokaslr a=b,c", "min_retained=0"]},
        {
            "varies": [
                'kernel_args=,nokaslr,"a=1,2 b"',
                "max_page_sharing=,512",
                "keep_alive=true,false",
                "concurrency=1,4",
            ]
        },
        {"varies": ["workload=php,static.toml", "memory=256,"], "mirror": "file:///mirror", "load_host": "me@there"},
    ],
    ids=["contrast", "requests", "levels", "workloads and private keys"],
)
def test_the_repeat_command_gives_the_same_experiment(tmp_path, monkeypatch, given):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "static.toml").write_text((OLD / "workload.toml").read_text() + "# edited")
    first = experiment(**given)
    run = made_up.run(tmp_path / "my run", [], plan=forms.stored(first))
    keep_workloads(first, run)
    (tmp_path / "static.toml").unlink()
    again = experiment_of(shlex.split(provenance.repetition(Study.of(run)).command)[3:])
    assert forms.stored(again) == forms.stored(first) | {"mirror": None, "load_host": None}
    assert [setting.workload.text for setting in again.settings] == [
        setting.workload.text for setting in first.settings
    ]


def test_the_repeat_command_runs_as_printed():
    run = Run.open(OLD)
    run.info.plan |= {"mirror": "(private)", "vary": {"kernel_args": ["", "nokaslr"]}}
    words = shlex.split(provenance.repetition(Study.of(run)).command)
    assert "432 measurements" in ksmlab(*words[2:], "--dry-run", cwd=OLD.parent).stdout


def test_the_repeat_command_keeps_a_headline_that_is_not_the_first_level(tmp_path):
    run = made_up.run(tmp_path, [], plan=forms.stored(experiment(concurrency="1,8")), contrast=Contrast(concurrency=8))
    assert experiment_of(shlex.split(provenance.repetition(Study.of(run)).command)[3:]).contrast.concurrency == 8
