"""Real Ansible, with no host to contact."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT, ksmlab

pytestmark = pytest.mark.system


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ANSIBLE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("LC_ALL", "C.UTF-8")


def test_the_roles_and_playbooks_pass_ansible_lint():
    done = subprocess.run(["ansible-lint", "--strict"], cwd=ROOT / "ansible", input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("inventory", "flags", "cause"),
    [
        ("", (), "the inventory has no hosts"),
        pytest.param("[unclosed\n", (), "failed to parse", marks=pytest.mark.long),
        ("hv1 ansible_connection=none\n", ("--limit", "hv2"), "no hosts to target"),
    ],
)
def test_an_inventory_that_selects_no_host_is_bad_input_and_makes_no_folder(tmp_path, inventory, flags, cause):
    (tmp_path / "hosts.ini").write_text(inventory)
    done = ksmlab("hosts", "sweep", "demo", "-i", "hosts.ini", "--out", "out", *flags, status=2, cwd=tmp_path)
    assert cause in done.stderr
    assert "fix:" in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.long
def test_a_dry_run_lists_the_hosts_of_ansible_cfgs_inventory_and_the_plan(tmp_path):
    (tmp_path / "ansible.cfg").write_text("[defaults]\ninventory = hosts.ini\n")
    (tmp_path / "hosts.ini").write_text("hv[1:2] ansible_connection=none\n")
    printed = ksmlab("hosts", "sweep", "--repeats", 7, "--out", "out", "--dry-run", cwd=tmp_path).stdout
    assert printed == "Hosts (2): hv1, hv2\n\nThe plan that each would get:\nrepeats = 7\n"
    assert not (tmp_path / "out").exists()
