"""What `make test-distro` refuses. Building a root takes too long for this suite."""

import os
import subprocess

import pytest

from tests.support import ROOT

SCRIPT = ROOT / "scripts/test-distro.sh"


@pytest.mark.parametrize(("suite", "cause"), [("", "no SUITE"), ("buster", "'buster', which is neither")])
def test_a_missing_or_unknown_suite_is_refused(suite, cause):
    done = subprocess.run([SCRIPT, suite], capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert cause in done.stderr
    assert "fix: sudo scripts/test-distro.sh trixie" in done.stderr


def test_a_folder_with_other_contents_is_not_taken_for_a_root(tmp_path, programs):
    folder = programs({"id": "echo 0", "mmdebstrap": "exit 1"})
    env = os.environ | {"KSMLAB_DISTRO_ROOT": str(tmp_path)}
    done = subprocess.run([SCRIPT, "sid"], env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert "neither empty nor a finished root" in done.stderr
    assert list(tmp_path.iterdir()) == [folder]
