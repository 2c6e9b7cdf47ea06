import json
import shutil

import pytest

from lab.errors import BadInput, Interrupted
from lab.plan.workload import read_workload
from lab.results.run import Run
from lab.sweep import resume
from tests import made_up
from tests.experiments import experiment
from tests.support import ROOT, ksmlab
from tests.sweep.scripted import ScriptedRig, begin, once, sweep


def resumed(folder, name=None, **flags):
    run = Run.open(folder)
    found = experiment(name, begun=resume.begun(run), **flags)
    resume.require_same_plan(run, found)
    return found


@pytest.fixture
def begun(tmp_path):
    """The default sweep, interrupted after three blocks."""

    def interrupt(_rig):
        raise Interrupted

    with pytest.raises(Interrupted):
        sweep(tmp_path / "run", experiment(), ScriptedRig(before=once(interrupt, "resize", 4)))
    return tmp_path / "run"


@pytest.mark.parametrize("name", ["run-format-1-sweep", "run-format-2", "run-format-3", "run-format-3-density"])
def test_a_run_of_the_older_method_is_refused_and_loses_nothing(tmp_path, name):
    folder = shutil.copytree(ROOT / "tests/samples" / name, tmp_path / "run")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert "older method" in ksmlab("sweep", "--resume", "--out", folder, status=2).stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_changed_plan_is_refused(begun):
    with pytest.raises(BadInput, match="pairing was twins and is toggle"):
        resumed(begun, pairing="toggle")
    with pytest.raises(BadInput, match="vary was"):
        resumed(begun, varies=["memory=192,256"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_workload_that_an_editor_saved_again_is_the_same(begun, encoding):
    copy = begun / "workload.toml"
    copy.write_text("# Größe\n" + copy.read_text(), encoding=encoding, newline="\r\n")
    assert resumed(begun).settings[0].workload.spec == read_workload("static").spec


def test_a_grid_resumes_from_the_runs_own_copies_and_pairing(tmp_path):
    for folder, name in (("a", "static"), ("b", "php")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "mine.toml").write_text(read_workload(name).text)
    varies = [f"workload={tmp_path}/a/mine.toml,{tmp_path}/b/mine.toml", "kernel_args=,nokaslr", "memory=,512"]
    first = experiment(varies=varies, smt="on,off")
    begin(tmp_path / "run", first)
    shutil.rmtree(tmp_path / "a")
    again = resumed(tmp_path / "run")
    assert (again.seed, again.pairing) == (first.seed, "twins")
    assert [(c.levels, c.workload[:3]) for c in again.settings] == [(c.levels, c.workload[:3]) for c in first.settings]
    assert {setting.levels["workload"] for setting in again.settings} == {"mine", "mine-2"}
    assert str(tmp_path) not in (tmp_path / "run/run.json").read_text()


def test_of_the_private_settings_only_the_load_host_must_be_given_again(tmp_path):
    begin(tmp_path, experiment(mirror="http://mirror.example/debian", load_host="me@load.example"))
    assert "example" not in (tmp_path / "run.json").read_text()
    with pytest.raises(BadInput, match="had --load-host"):
        resumed(tmp_path)
    assert resumed(tmp_path, load_host="me@load.example").plan.mirror is None


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda info: info["plan"].update(vms="many"), "plan.vms cannot be 'many'"),
        (lambda info: info["plan"].update(pairing="auto"), "plan.pairing"),
        (lambda info: info.update(plan={}), "lacks its plan"),
        (lambda info: info.update(imported=True), "was imported"),
    ],
)
def test_a_run_that_cannot_be_resumed_is_blamed_and_not_the_flags(begun, damage, named):
    info = json.loads((begun / "run.json").read_text())
    damage(info)
    (begun / "run.json").write_text(json.dumps(info))
    with pytest.raises(BadInput, match=named) as caught:
        resumed(begun)
    assert str(begun) in caught.value.message
    assert "the flags" not in caught.value.message


def test_a_dry_run_of_a_resume_shows_what_is_left_and_meets_the_damage(begun, tmp_path):
    flags = ("sweep", "--resume", "--dry-run", "--out")
    text = ksmlab(*flags, begun).stdout
    assert "3 of 72 blocks are finished" in text
    assert "207 measurements" in text
    (begun / "points.jsonl").write_text("{}\n")
    assert "line 1 is damaged" in ksmlab(*flags, begun, status=2).stderr
    made_up.run(tmp_path / "imported", [], imported=True)
    assert "was imported" in ksmlab(*flags, tmp_path / "imported", status=2).stderr
