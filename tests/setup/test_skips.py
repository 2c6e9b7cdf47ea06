"""Which tests the suite skips on a family, when skips are forbidden. The suite's own hooks judge a few samples."""

import os
import re
import subprocess
import sys

import pytest

from tests.setup.families import host_of
from tests.support import ROOT

CONFTEST = """
import pathlib
import tests.conftest
from lab.host.record import read_host
from tests.conftest import pytest_configure, pytest_runtest_makereport, pytest_runtest_setup

tests.conftest._this_host = lambda: read_host(pathlib.Path("root"))
# Without KSM, a privileged test that its family does not excuse is skipped for that, which is forbidden.
tests.conftest.KSM = pathlib.Path("no-ksm")
"""
SAMPLES = """
import pytest

@pytest.fixture
def image(): ...

def test_plain(): ...

@pytest.mark.needs("vagrant")
def test_vagrant(): ...

@pytest.mark.vm
@pytest.mark.needs("wrk")
def test_wrk(): ...

@pytest.mark.vm
def test_debian_guest(image): ...
"""


@pytest.mark.parametrize(
    ("system", "outcomes", "reason"),
    [
        ("ubuntu", ["PASSED", "SKIPPED", "ERROR", "ERROR"], "Ubuntu has no package of vagrant"),
        ("fedora", ["PASSED", "PASSED", "SKIPPED", "SKIPPED"], "Fedora has no package of mmdebstrap"),
        ("alma", ["PASSED", "SKIPPED", "SKIPPED", "SKIPPED"], "sweeps are not supported on Enterprise Linux"),
    ],
)
def test_only_what_the_family_lacks_excuses_a_test(tmp_path, system, outcomes, reason):
    host_of(system, tmp_path / "root", without=["mmdebstrap"])
    (tmp_path / "conftest.py").write_text(CONFTEST)
    (tmp_path / "test_samples.py").write_text(SAMPLES)
    env = os.environ | {"KSMLAB_NO_SKIPS": "1", "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    argv = [sys.executable, "-m", "pytest", "--verbose", "-rs", "test_samples.py"]
    output = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120).stdout
    assert re.findall(r"^test_samples.py::\w+ ([A-Z]+)", output, re.MULTILINE) == outcomes, output
    assert reason in output
