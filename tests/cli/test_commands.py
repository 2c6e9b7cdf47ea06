import os
import re
import shlex
import subprocess
import sys

import pytest

from lab import __version__
from lab.plan.model import Plan
from lab.results.row import Row
from tests.support import COMMAND, ROOT, ksmlab

# Only the answer of geteuid is changed, since another user may be unable to read this checkout.
WITHOUT_ROOT = [sys.executable, "-c", "import os; os.geteuid = lambda: 1000; from lab.cli.main import main; main()"]


def test_version_help_and_completion():
    assert ksmlab("--version").stdout == f"ksmlab {__version__}\n"
    assert "sudo ksmlab sweep --resume" in ksmlab("sweep", "--help").stdout
    env = os.environ | {"_KSMLAB_COMPLETE": "complete_bash", "COMP_WORDS": "ksmlab sw", "COMP_CWORD": "1"}
    assert ksmlab(env=env).stdout.split() == ["sweep"]


def test_dry_run_needs_no_root_and_gives_schedule_ram_and_time():
    text = ksmlab("sweep", "original-2015", "--dry-run", "--vms", "1-3", command=WITHOUT_ROOT, cwd=ROOT).stdout
    assert "36 measurements of 100000 requests" in text
    assert "RAM needed" in text
    assert "estimated time" in text
    assert "differs" in text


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


def test_dry_run_shows_the_grid_and_warns_of_too_little_ram():
    text = ksmlab(
        "sweep", "--dry-run", "--vms", 250, "--vary", "kernel_args=,nokaslr", "--vary", "memory=192,65536"
    ).stdout
    assert "The grid has 4 settings" in text
    assert "guest RAM 192 MiB, kernel arguments none" in text
    assert "warning: that is more RAM" in text
    assert "Pairing: toggle, because twins would need" in text


def test_dry_run_says_what_would_refuse_the_sweep_here():
    assert "would refuse it: the VMs are to share 1024 cores" in ksmlab("sweep", "--dry-run", "--cores", 1024).stdout


def test_dry_run_names_a_lack_of_ram_as_a_refusal():
    assert "would refuse it: too little RAM" in ksmlab("sweep", "--dry-run", "--vms", 250, "--memory", 65536).stdout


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
