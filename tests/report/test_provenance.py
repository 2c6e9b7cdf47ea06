import shlex
import shutil

import pytest

from lab.report.study import Study
from lab.report.text import provenance
from lab.results.run import Run
from lab.sweep.record import keep_workloads, shareable
from tests import made_up
from tests.experiments import experiment
from tests.support import ROOT, ksmlab

OLD = ROOT / "tests/samples/run-format-1-sweep"


def differing(*runs):
    return {row[0]: row[1:] for row in provenance.differences([Study.of(run) for run in runs]).rows}


def test_what_differs_has_the_workloads_ram_and_text(tmp_path):
    copy = shutil.copytree(OLD, tmp_path / "copy")
    assert differing(Run.open(OLD), Run.open(copy)) == {}
    (copy / "workload.toml").write_text("memory = 512")
    found = differing(Run.open(OLD), Run.open(copy))
    assert found.keys() == {"guest_ram_mib", "workload.toml"} and found["guest_ram_mib"] == ["256", "512"]


def test_what_differs_has_every_key_of_the_plan_the_host_and_the_rows(tmp_path):
    one = made_up.run(tmp_path / "a", [], plan={"vary": {"kernel_args": ["", "a,b"]}}, host={"cpu": "x", "os": "y"})
    two = made_up.run(tmp_path / "b", made_up.points(cores=4), imported=True, host={"cpu": "z", "os": "y"})
    found = differing(one, two)
    assert found["plan.vary.kernel_args"] == [',"a,b"', "not set"] and found["rows.cores"][1] == "4"
    assert "host.cpu" in found and "host.os" not in found


def test_a_format_1_run_is_repeated_toggled_and_private_settings_are_asked_for():
    run = Run.open(OLD)
    run.info.plan |= dict.fromkeys(("mirror", "load_host", "gpg_key"), "(private)")
    command, notes = provenance.repetition(Study.of(run))
    assert "--pairing toggle" in command and "private" not in command
    assert "--load-host, --mirror, --gpg-key" in notes[-2] and "balancer" in notes[-1]


def test_users_text_stays_one_word_of_the_command(tmp_path):
    run = made_up.run(tmp_path / "$(id) 'x", [], plan={"workload": "mine", "kernel_args": "a; b"})
    (run.folder / "workload.toml").write_text("")
    words = shlex.split(provenance.repetition(Study.of(run)).command)
    assert "./$(id) 'x/workload.toml" in words and "kernel_args=a; b" in words


def experiment_of(command):
    words = shlex.split(command)[3:]
    pairs = list(zip(words[::2], words[1::2], strict=True))
    named = {flag[2:]: value for flag, value in pairs if flag not in ("--set", "--vary")}
    sets, varies = ([value for flag, value in pairs if flag == wanted] for wanted in ("--set", "--vary"))
    return experiment(sets=sets, varies=varies, **named)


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
    run = made_up.run(tmp_path / "my run", [], plan=shareable(first))
    keep_workloads(first, run.folder)
    (tmp_path / "static.toml").unlink()
    again = experiment_of(provenance.repetition(Study.of(run)).command)
    assert shareable(again) == shareable(first) | {"mirror": None, "load_host": None}
    assert [cell.workload.text for cell in again.cells] == [cell.workload.text for cell in first.cells]


def test_the_repeat_command_runs_as_printed():
    run = Run.open(OLD)
    run.info.plan |= {"mirror": "(private)", "vary": {"kernel_args": ["", "nokaslr"]}}
    words = shlex.split(provenance.repetition(Study.of(run)).command)
    assert "432 measurements" in ksmlab(*words[2:], "--dry-run", cwd=OLD.parent).stdout
