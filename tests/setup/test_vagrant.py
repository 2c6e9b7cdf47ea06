import os
import shutil
import subprocess

import pytest

from tests.support import ROOT


@pytest.mark.system
def test_vagrant_accepts_the_vagrantfile(tmp_path):
    shutil.copy(ROOT / "Vagrantfile", tmp_path)
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    env = os.environ | {"VAGRANT_HOME": str(tmp_path / "home"), "VAGRANT_CHECKPOINT_DISABLE": "1"}
    # libvirt's built-in mock, so that the provider's settings are checked without the host's libvirt.
    env |= {"LIBVIRT_DEFAULT_URI": "test:///default", "VAGRANT_DEFAULT_PROVIDER": "libvirt"}
    done = subprocess.run(["vagrant", "validate"], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300)
    assert "validated successfully" in done.stdout, done.stderr
