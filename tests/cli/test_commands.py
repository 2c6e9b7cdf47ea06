import os
import re
import shlex
import subprocess
import sys

import pytest

from lab import __version__
from lab.cli.sweep import sweep
from lab.plan.model import Plan
from lab.results.row import Row
from lab.rig import preparation, requirements
from tests.host.pretend import CPU, pretend_host
from tests.support import COMMAND, ROOT, ksmlab

# Only the answer of geteuid is changed, since another user may be unable to read this checkout.
WITHOUT_ROOT = [sys.executable, "-c", "import os; os.geteuid = lambda: 1000; from lab.cli.main import main; main()"]
SHORT = {"vms": "2", "repeats": "1"}


def test_version_help_and_completion():
    assert ksmlab("--version").stdout == f"ksmlab {__version__}\n"
    assert "sudo ksmlab sweep --resume" in ksmlab("sweep", "--help").stdout
    env = os.environ | {"_KSMLAB_COMPLETE": "complete_bash", "COMP_WORDS": "ksmlab sw", "COMP_CWORD": "1"}
    assert ksmlab(env=env).stdout.split() == ["sweep"]


def test_a_dry_run_needs_no_root():
    text = ksmlab("sweep", "original-2015", "--dry-run", "--vms", "1-3", command=WITHOUT_ROOT, cwd=ROOT).stdout
    assert "36 measurements of 100000 requests" in text


@pytest.mark.parametrize(
    ("changes", "arguments"),
    [
        pytest.param({}, SHORT | {"requests": "100000"}, id="requests"),
        pytest.param({}, SHORT | {"vms": "250", "varies": ["kernel_args=,nokaslr", "memory=192,65536"]}, id="grid"),
        pytest.param({}, SHORT | {"cores": "1024"}, id="too-few-cores"),
        pytest.param({}, SHORT | {"smt": "on,off"}, id="smt"),
        pytest.param({f"sys/{CPU}/smt/control": "notsupported"}, SHORT | {"smt": "on,off"}, id="no-smt"),
    ],
)
def test_what_a_dry_run_prints(tmp_path, monkeypatch, capsys, snapshot, changes, arguments):
    """The host is a pretend one, and the checks that would ask this machine are left out."""
    host = pretend_host(tmp_path / "root", changes)
    unmet = requirements.unmet
    monkeypatch.setattr(preparation, "current_host", lambda: host)
    monkeypatch.setattr(requirements, "unmet", lambda table: unmet(check for check in table if not check.is_live))
    monkeypatch.setenv("KSMLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("COLUMNS", "120")
    sweep(**arguments, seed="1", out=tmp_path / "run", dry_run=True)
    assert capsys.readouterr().out == snapshot


@pytest.mark.parametrize("words", [["sweep"], ["restore"], ["shell"], ["image", "build"], ["lesson", "pages"]], ids=str)
def test_what_needs_root_says_so(words):
    assert "needs root" in ksmlab(*words, command=WITHOUT_ROOT, cwd=ROOT, status=1).stderr


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["sweep", "--ksm", "off,mergd"], "did you mean 'merged'"),
        (["sweep", "--vms", "1-251"], "1 to 250"),
        (["sweep", "--repeets", "3"], "--repeats"),
        (["sweep", "--seconds", "soon"], "--seconds"),
        (["sweep", "hyperthreadin"], "did you mean 'hyperthreading'"),
        (["sweep", "--resume"], "--out"),
        (["sweep", "--vary", "seconds=1,2"], "seconds cannot vary"),
        (["shell", "--set", "concurrency=4"], "--set concurrency: that key says how a sweep loads"),
        (["shell", "--set", "pages_to_scan=500"], "add --ksm scanning"),
        (["report", "nowhere"], "is not a run"),
        (["export", "recorded-sweep", "--format", "jsn"], "did you mean 'json'"),
        (["import", "/dev/zero", "--out", "x"], "larger than the limit"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_input_exits_2_before_anything_starts(tmp_path, words, advice):
    assert advice in ksmlab(*words, cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_the_docs_name_every_plan_key_and_every_column():
    for page, model in (("reference.md", Plan), ("run-format.md", Row)):
        documented = set(re.findall(r"`\[?(\w+)\]?`", (ROOT / "docs" / page).read_text()))
        assert set(model.model_fields) <= documented


@pytest.mark.parametrize("closing", [">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_closed_stream_changes_nothing_else(closing):
    script = f"{shlex.join(COMMAND)} sweep demo --dry-run {closing}"
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0
    assert not done.stderr
    assert ("estimated time" in done.stdout) == (closing == "2>&-")


def test_debug_shows_each_command_that_is_run():
    then_run = "import atexit; from lab import process; atexit.register(process.run, ['echo', 'a b'])"
    command = [sys.executable, "-c", f"{then_run}; from lab.cli.main import main; main()"]
    assert "echo 'a b'" in ksmlab("--debug", "hosts", "playbooks", command=command).stderr
    assert ksmlab("hosts", "playbooks", command=command).stderr == ""
