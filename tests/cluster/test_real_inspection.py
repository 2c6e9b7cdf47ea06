"""`hosts inspect` with real Ansible and real sshds."""

import json
import subprocess
import sys

import pytest

from tests.cluster.testbed import DEAD
from tests.support import ksm_settings, ksmlab, mergeable_stranger, quick_plan

pytestmark = pytest.mark.kernel


def test_every_host_is_surveyed_or_listed_with_its_reason_and_nothing_stays_behind(bed):
    first, second = bed.hosts
    odd = "../{{ 7*7 }}\x1bc"
    (bed.folder / "known_hosts").write_text(f"{first.address} {(bed.folder / 'host_key.pub').read_text()}")
    inventory = bed.inventory({"hv1": first, odd: first, "stranger": second, "dead": DEAD})
    with mergeable_stranger() as sharer:
        done = ksmlab("hosts", "inspect", "-i", inventory, "--estimate", "--json", status=1, command=bed.command())
    answer = json.loads(done.stdout)
    assert answer["hosts"].keys() == {"hv1", odd}
    assert answer["same_machine"] == {"hv1": odd}
    assert answer["hosts"]["hv1"].keys() == json.loads(ksmlab("inspect", "--estimate", "--json").stdout).keys()
    assert answer["hosts"]["hv1"]["estimate"]["saving_mib"] == pytest.approx(63 * 4 / 1024, abs=0.05)
    assert ksm_settings()["pages_to_scan"] == answer["hosts"]["hv1"]["settings"]["pages_to_scan"]
    assert sharer.pid in [process["pid"] for process in answer["hosts"]["hv1"]["processes"]]
    # ansible-runner would have turned this check off.
    assert "Host key verification failed" in answer["failed"]["stranger"]
    assert answer["failed"].keys() == {"stranger", "dead"}
    assert "No route to host" in answer["failed"]["dead"]
    assert first.written() == set()


def test_a_host_with_mergeable_memory_refuses_a_sweep_before_anything_is_put_on_it(bed, tmp_path):
    words = ("hosts", "sweep", quick_plan(tmp_path), "-i", bed.inventory({"busy": bed.hosts[0]}))
    with mergeable_stranger() as sharer:
        done = ksmlab(*words, "--out", tmp_path / "out", status=1, command=bed.command())
    assert f"(pid {sharer.pid})" in done.stderr
    assert bed.hosts[0].written() == set()
    assert "KSM is host-wide" in (tmp_path / "out/report.html").read_text()


@pytest.mark.long
def test_plain_ansible_playbook_inspects(bed):
    playbook = f"{ksmlab('hosts', 'playbooks').stdout.strip()}/inspect.yml"
    plain = bed.command(f"{sys.prefix}/bin/ansible-playbook")
    done = ksmlab(playbook, "-i", bed.inventory({"hv1": bed.hosts[0]}), command=plain)
    assert '"pages_sharing"' in done.stdout
    assert "changed=0" in done.stdout
    assert bed.hosts[0].written() == set()


@pytest.mark.long
def test_a_login_without_root_sees_less_until_it_becomes_root_with_passwords_that_are_asked_for(bed, tmp_path):
    host = bed.hosts[0]
    bed.add_visitor(host, root_password="sesame")
    (tmp_path / "key").write_text("hush")
    (tmp_path / "secret.yml").write_text("ansible_become_method: su\n")
    vault = bed.command(f"{sys.prefix}/bin/ansible-vault", "encrypt", "--vault-password-file", tmp_path / "key")
    subprocess.run([*vault, tmp_path / "secret.yml"], check=True, input=b"", capture_output=True)
    login = ("-i", bed.inventory({"hv1": host}), "-u", "visitor")

    assert "add --become" in ksmlab("hosts", "inspect", *login, command=bed.command()).stdout
    refused = ksmlab("hosts", "sweep", *login, "--out", tmp_path / "out", status=1, command=bed.command())
    assert "add --become" in refused.stderr
    words = ("hosts", "inspect", *login, "-b", "-K", "-J", "-e", f"@{tmp_path}/secret.yml", "--json")
    answer = json.loads(ksmlab(*words, input="hush\nsesame\n", command=bed.command()).stdout)
    assert answer["hosts"]["hv1"]["all_processes_visible"]
    assert json.loads(ksmlab(*words, input="hush\nwrong\n", status=1, command=bed.command()).stdout)["failed"]


@pytest.mark.long
def test_a_host_that_hangs_is_given_up(bed, tmp_path):
    (tmp_path / "python").write_text("#!/bin/sh\nexec sleep 100\n")
    (tmp_path / "python").chmod(0o755)
    (tmp_path / "more.ini").write_text(f"slow ansible_python_interpreter={tmp_path}/python ksmlab_timeout_seconds=5\n")
    inventory = bed.inventory({"slow": bed.hosts[0], "quick": bed.hosts[1]})
    words = ("hosts", "inspect", "-i", inventory, "-i", tmp_path / "more.ini", "--json")
    answer = json.loads(ksmlab(*words, status=1, command=bed.command()).stdout)
    assert list(answer["hosts"]) == ["quick"]
    assert "Timed out" in answer["failed"]["slow"]
