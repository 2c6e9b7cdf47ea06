"""What the README's two scripts and the make targets run, in a checkout whose programs only note their calls."""

import shutil
import subprocess

import pytest

from tests.support import ROOT

NOTING = '#!/bin/sh\necho "${0##*/}" "$@" >>calls\n'
TOOLS = ("ruff", "mypy", "lint-imports", "pytest")
LINT = ["ruff check --no-cache", "ruff format --no-cache --check", "mypy", "lint-imports --no-cache"]
QUICK = "pytest -p no:cacheprovider --quiet --numprocesses auto --maxprocesses 8 -m not (kernel or vm or system)"
REAL = (
    "pytest -p no:cacheprovider -m (kernel or vm or system) and not long"
    " --ignore tests/test_host --ignore tests/test_kernel"
)
DEMO = ["setup.sh", "bench.py sweep demo"]
TEST = ["setup.sh test debian fedora", *LINT, QUICK, REAL]


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "my checkout"
    shutil.copytree(ROOT / "scripts", folder / "scripts")
    shutil.copytree(ROOT / ".ci", folder / ".ci")
    shutil.copy(ROOT / "Makefile", folder)
    (folder / ".venv/bin").mkdir(parents=True)
    for name in ("scripts/setup.sh", "bench.py", *(f".venv/bin/{tool}" for tool in TOOLS)):
        (folder / name).write_text(NOTING)
        (folder / name).chmod(0o755)
    (folder / "calls").touch()
    return folder


def calls(checkout):
    return (checkout / "calls").read_text().splitlines()


@pytest.mark.parametrize(
    ("script", "expected"), [("scripts/demo.sh", DEMO), ("scripts/test.sh", TEST), (".ci/run", TEST)]
)
def test_a_script_runs_from_any_folder_with_nothing_but_a_shell(checkout, tmp_path, script, expected):
    only_programs = tmp_path / "bin"
    only_programs.mkdir()
    shutil.copy(shutil.which("dirname"), only_programs)
    subprocess.run([checkout / script], cwd=tmp_path, env={"PATH": only_programs}, check=True)
    assert calls(checkout) == expected


@pytest.mark.skipif(not shutil.which("make"), reason="make is optional, and not installed")
@pytest.mark.parametrize(
    ("target", "expected"), [("demo", DEMO), ("test", TEST), ("check", ["setup.sh --venv-only test", *LINT, QUICK])]
)
def test_a_make_target_runs_the_same_steps(checkout, target, expected):
    subprocess.run(["make", target], cwd=checkout, check=True)
    assert calls(checkout) == expected


def test_a_failed_step_ends_the_tests(checkout):
    (checkout / ".venv/bin/mypy").write_text(NOTING + "exit 3")
    assert subprocess.run([checkout / "scripts/test.sh"]).returncode == 3
    assert calls(checkout)[-1] == "mypy"


@pytest.mark.parametrize("script", ["scripts/demo.sh", "scripts/test.sh"])
def test_an_argument_is_refused_before_anything_is_installed(checkout, script):
    assert subprocess.run([checkout / script, "--help"]).returncode == 2
    assert calls(checkout) == []
