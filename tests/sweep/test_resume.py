import json
import shutil

import pytest

from lab.errors import BadInput
from lab.plan.workload import read_workload
from lab.results.run import Run
from lab.sweep import resume
from tests import made_up
from tests.experiments import experiment
from tests.support import ROOT, ksmlab
from tests.sweep.scripted import ScriptedRig, begin, sweep


def resumed(folder, name=None, **flags):
    run = Run.open(folder)
    found = experiment(name, begun=resume.begun(run), **flags)
    resume.require_same_plan(run, found)
    return found


@pytest.fixture
def released(tmp_path):
    """A real run of format 1, with the rows of three of its twelve counts."""
    return shutil.copytree(ROOT / "tests/samples/run-format-1-sweep", tmp_path / "run")


def test_a_released_run_goes_on_toggled_with_a_merged_balancer_and_keeps_its_rows(released):
    before, rig = list(Run.open(released)), ScriptedRig()
    rows, left = sweep(released, resumed(released), rig)
    assert not left and rows[: len(before)] == before
    assert len({(row.repeat, row.vms, row.label) for row in rows if row.valid}) == len(rows) == 216
    assert {(layout.pools, layout.merges_balancer) for _, layout in rig.called("boot")} == {(1, True)}
    with pytest.raises(BadInput, match="pairing was toggle and is twins"):
        resumed(released, pairing="twins")
    with pytest.raises(BadInput, match="vary was"):
        resumed(released, varies=["memory=192,256"])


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
    assert [(c.levels, c.workload[:3]) for c in again.cells] == [(c.levels, c.workload[:3]) for c in first.cells]
    assert {cell.levels["workload"] for cell in again.cells} == {"mine", "mine-2"}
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
def test_a_run_that_cannot_be_resumed_is_blamed_and_not_the_flags(released, damage, named):
    info = json.loads((released / "run.json").read_text())
    damage(info)
    (released / "run.json").write_text(json.dumps(info))
    with pytest.raises(BadInput, match=named) as caught:
        resumed(released)
    assert str(released) in caught.value.message and "the flags" not in caught.value.message


def test_a_dry_run_of_a_resume_shows_what_is_left_and_meets_the_damage(released, tmp_path):
    flags = ("sweep", "--resume", "--dry-run", "--out")
    text = ksmlab(*flags, released).stdout
    assert "18 of 72 blocks are finished" in text and "162 measurements" in text
    (released / "points.jsonl").write_text("{}\n")
    assert "line 1 is damaged" in ksmlab(*flags, released, status=2).stderr
    made_up.run(tmp_path / "imported", [], imported=True)
    assert "was imported" in ksmlab(*flags, tmp_path / "imported", status=2).stderr
