"""Runs inside the test host, against its real kernel, with the installed ksmlab."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests import support
from tests.support import JOURNAL, KSM, counter, guests, host_state, rows, until

INSTALLED = ["/opt/ksmlab/bin/ksmlab"]
CPU = Path("/sys/devices/system/cpu")
# Everything here is emulated once or twice over, so it is slow.
PLAN = """
repeats = 1
requests = 20
concurrency = 2
warmup_seconds = 1
guest_warmup_requests = 10
boot_timeout_seconds = 900
kvm_probe_seconds = 600
seed = 1
"""
DOMAIN = """<domain type='kvm'><name>someones-vm</name><memory unit='MiB'>64</memory>
<os><type arch='x86_64' machine='pc'>hvm</type></os></domain>"""


def ksmlab(*words, **options):
    return support.ksmlab(*words, command=INSTALLED, **options)


def sweep(folder, *flags):
    (folder / "plan.toml").write_text(PLAN)
    words = ("sweep", folder / "plan.toml", "--out", folder / "run", *flags)
    return support.started(*words, log=folder / "log", command=INSTALLED)


def run(*argv):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout


@contextmanager
def beside(*argv, **options):
    with subprocess.Popen(argv, **options) as child:
        try:
            yield
        finally:
            child.kill()


def virsh(*words):
    return run("virsh", "--connect", "qemu:///system", *map(str, words))


def system_libvirt():
    return virsh("list --all; net-list --all; net-dumpxml default; pool-list --all"), run("iptables", "-S")


@pytest.fixture(autouse=True)
def show_log(tmp_path):
    """A sweep in here takes minutes, so its progress goes to the console as it comes."""
    (tmp_path / "log").touch()
    with (
        Path("/dev/ttyS0").open("w") as console,
        beside("tail", "-f", tmp_path / "log", stdout=console),
    ):
        yield


class TestKvm:
    def test_this_is_an_ordinary_host(self):
        assert psutil.Process(1).name() == "systemd" and Path("/sys/fs/cgroup/cgroup.controllers").exists()
        assert "libvirtd (enforce)" in Path("/sys/kernel/security/apparmor/profiles").read_text()
        virsh("net-start", "default")
        assert "virbr0" in psutil.net_if_stats()

    def test_the_real_ksmtuned_is_refused(self):
        run("systemctl", "start", "ksmtuned")
        assert "systemctl stop ksmtuned" in ksmlab("sweep", "demo", status=1).stderr
        run("systemctl", "stop", "ksmtuned")

    def test_a_foreign_vm_is_refused_and_can_be_inspected(self, tmp_path):
        (tmp_path / "vm.xml").write_text(DOMAIN)
        virsh("define", tmp_path / "vm.xml")
        virsh("start", "someones-vm", "--paused")
        assert "VM someones-vm" in ksmlab("sweep", "demo", status=1).stderr
        seen = json.loads(ksmlab("inspect", "--json").stdout)
        assert [one["name"] for one in seen["processes"]] == ["someones-vm"] and seen["counters"][
            "pages_scanned"
        ] is None
        assert "paused" in virsh("domstate", "someones-vm")
        virsh("destroy", "someones-vm")

    def test_auto_picks_kvm_and_guests_merge_unprivileged_on_the_older_interface(self, tmp_path):
        assert not (KSM / "smart_scan").exists()
        # Keeps the system daemon from ending when idle, which would change the list of processes.
        with beside("virsh", "-c", "qemu:///system", "event", "--all", "--loop"):
            libvirt_before, before = system_libvirt(), host_state()
            with sweep(tmp_path, "--vms", 1) as child:
                until(lambda: counter("pages_sharing") > 10_000, 1500, child)
                for qemu in guests(child).values():
                    assert qemu.username() == "libvirt-qemu" and "kvm" in qemu.cmdline()
                assert len(guests(child)) == 2 and system_libvirt() == libvirt_before
                assert child.wait(1500) == 0
            assert (system_libvirt(), host_state()) == (libvirt_before, before)
        valid = {row["ksm"]: row for row in rows(tmp_path / "run") if row["valid"]}
        assert sorted(valid) == ["merged", "off", "scanning"] and valid["merged"]["saved_mib"] > 40
        assert {(row["accel"], row["environment"], row["pages_scanned"]) for row in valid.values()} == {
            ("kvm", "nested", None)
        }
        report = (tmp_path / "run/report.html").read_text()
        assert "NESTED" in report and "not available" in report


def smt():
    return (CPU / "smt/control").read_text().strip(), (CPU / "online").read_text().strip()


class TestSmt:
    def test_kvm_is_refused_with_the_reason(self):
        run("systemctl", "stop", "ksmtuned")
        assert "no /dev/kvm" in ksmlab("sweep", "--vms", 1, "--accel", "kvm", status=1).stderr

    def test_guests_follow_the_siblings_and_smt_returns(self, tmp_path):
        assert smt() == ("on", "0-3")
        seen = {}
        with sweep(tmp_path, "--vms", 1, "--ksm", "merged", "--smt", "on,off", "--cores", 1) as child:
            for done in (0, 1):
                until(lambda done=done: sum(r["valid"] for r in rows(tmp_path / "run")) == done, 1500, child)
                until(
                    lambda: smt() not in seen and counter("pages_sharing") > 10_000 and len(guests(child)) == 2,
                    1500,
                    child,
                )
                threads = [thread.id for qemu in guests(child).values() for thread in qemu.threads()]
                ksmd = next(one.pid for one in psutil.process_iter(["name"]) if one.info["name"] == "ksmd")
                seen[smt()] = {tuple(sorted(os.sched_getaffinity(thread))) for thread in (*threads, ksmd)}
            assert child.wait(1500) == 0
        assert seen == {("on", "0-3"): {(2, 3)}, ("off", "0,2"): {(2,)}}
        assert {(row["smt"], row["guest_cpus"]) for row in rows(tmp_path / "run") if row["valid"]} == {
            ("on", "2,3"),
            ("off", "2"),
        }
        assert smt() == ("on", "0-3") and os.sched_getaffinity(ksmd) == {0, 1, 2, 3}

    def test_smt_returns_after_kill_9_down_to_the_online_cpus(self, tmp_path):
        (CPU / "cpu1/online").write_text("0")
        with sweep(tmp_path, "--vms", 1, "--ksm", "off", "--smt", "off", "--cores", 1) as child:
            until(lambda: smt() == ("off", "0,2") and guests(child), 900, child)
            qemu = next(iter(guests(child).values()))
            child.kill()
        until(lambda: not JOURNAL.exists(), 300)
        assert smt() == ("on", "0,2-3") and not qemu.is_running()
