"""Disks in plans, workloads and stored runs."""

import hashlib

import pytest

from lab.errors import BadInput
from lab.results.run import Run
from lab.sweep import resume
from tests.experiments import experiment
from tests.sweep.scripted import begin


@pytest.fixture
def disks(tmp_path, monkeypatch):
    monkeypatch.setenv("KSMLAB_CACHE", str(tmp_path / "cache"))
    (folder := tmp_path / "secret place").mkdir()
    for name in ("alpha", "beta", "greeting"):
        (folder / name).write_text(name)
    (folder / "mine.toml").write_text('disk = "alpha"  # secret\nuser_data = "greeting"\nport = 8080\nmemory = 2048\n')
    return folder


def name_of(text):
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def served(setting):
    spec = setting.workload.spec
    return (
        str(setting.serving.disk.path) if setting.serving.disk else None,
        spec.port,
        spec.path,
        setting.memory_mib,
        spec.variable_length,
    )


def test_a_disk_has_defaults_of_its_own_and_the_plan_overrides_its_workload(disks):
    alpha, beta, mine = (str(disks / name) for name in ("alpha", "beta", "mine.toml"))
    assert served(experiment(disk=alpha).settings[0]) == (alpha, 80, "/", 1024, True)
    assert served(experiment(workload=mine).settings[0]) == (alpha, 8080, "/", 2048, True)
    assert served(experiment(workload=mine, disk=beta, path="/x", port=81).settings[0]) == (beta, 81, "/x", 2048, True)
    assert served(experiment(port=81).settings[0]) == (None, 81, "/icons/poweredby.png", 256, False)


def test_a_plan_finds_its_files_beside_itself(disks):
    (disks / "plan.toml").write_text('user_data = "greeting"\n[vary]\ndisk = ["alpha", "beta"]\n')
    settings = experiment(str(disks / "plan.toml")).settings
    assert [setting.levels for setting in settings] == [{"disk": name_of("alpha")}, {"disk": name_of("beta")}]
    assert {setting.serving.user_data.path for setting in settings} == {disks / "greeting"}


WAYS = {
    "flag": lambda at: {"disk": f"{at}/alpha", "user_data": f"{at}/greeting"},
    "factor": lambda at: {"varies": [f"disk={at}/beta,{at}/alpha"]},
    "workload": lambda at: {"workload": f"{at}/mine.toml"},
    "workloads": lambda at: {"varies": [f"workload=static,{at}/mine.toml"]},
}


@pytest.mark.parametrize("way", WAYS)
def test_a_run_stores_no_path_and_resumes_only_with_the_same_disk(disks, tmp_path, way):
    flags = WAYS[way](disks)
    first = experiment(**flags)
    run = begin(tmp_path / "run", first)
    stored = "".join(file.read_text() for file in run.folder.rglob("*.*"))
    assert name_of("alpha") in stored
    assert not any(word in stored for word in ("secret", "alpha", "greeting"))

    def resumed(**flags):
        again = experiment(begun=resume.begun(Run.open(run.folder)), **flags)
        resume.require_same_plan(run, again)
        return list(map(served, again.settings))

    with pytest.raises(BadInput, match="is not where it last was"):
        resumed()
    for file in filter(
        None, (file for setting in first.settings for file in (setting.serving.disk, setting.serving.user_data))
    ):
        file.remember()
    assert resumed() == resumed(**flags) == list(map(served, first.settings))
    (disks / "alpha").write_text("alphA")
    for given in ({}, flags):
        with pytest.raises(BadInput, match=r"has changed"):
            resumed(**given)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"disk": "none"}, "No such file"),
        ({"disk": "."}, "is not a file"),
        ({"disk": "alpha", "sets": ["kernel_args=nokaslr"]}, "its own boot loader"),
        ({"disk": "alpha", "sets": ["unique_mib=8"]}, "puts no data into a disk"),
        ({"disk": "alpha", "varies": ["workload=static,php"]}, "would replace each"),
        ({"varies": ["disk=alpha,./alpha"]}, "the same content"),
        ({"varies": ["disk=,alpha"]}, "a level is empty"),
        ({"user_data": "greeting"}, "only to a disk"),
        ({"varies": ["unique_mib=0,100"], "sets": ["common_mib=100"]}, "200 MiB of data do not fit"),
    ],
)
def test_what_cannot_work_is_refused_with_the_cause(disks, monkeypatch, flags, cause):
    monkeypatch.chdir(disks)
    with pytest.raises(BadInput, match=cause):
        experiment(**flags)
