"""Runs inside the test host, against its real kernel, with the installed ksmlab."""

import json
import subprocess
from contextlib import contextmanager, suppress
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
warmup_limit_seconds = 1
stall_seconds = 600
guest_warmup_requests = 10
ramp_limit_seconds = 0
boot_timeout_seconds = 1800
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
        if not all(row["valid"] for row in rows(tmp_path / "run")):
            console.writelines(path.read_text() for path in sorted(tmp_path.glob("run/raw/consoles-*")))


class TestKvm:
    def test_this_is_an_ordinary_host(self):
        assert psutil.Process(1).name() == "systemd"
        assert Path("/sys/fs/cgroup/cgroup.controllers").exists()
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
        assert [process["name"] for process in seen["processes"]] == ["someones-vm"]
        assert seen["counters"]["pages_scanned"] is None
        assert "paused" in virsh("domstate", "someones-vm")
        virsh("destroy", "someones-vm")

    def test_auto_picks_kvm_and_guests_merge_unprivileged_on_the_older_interface(self, tmp_path):
        assert not (KSM / "smart_scan").exists()
        # Keeps the system daemon from ending when idle, which would change the list of processes.
        with beside("virsh", "-c", "qemu:///system", "event", "--all", "--loop"):
            libvirt_before, before = system_libvirt(), host_state()
            with sweep(tmp_path, "--vms", "1,2", "--cores", 1) as child:
                until(lambda: counter("pages_sharing") > 2000, 1500, child)
                assert "ksmlab" in run("systemd-inhibit", "--list")
                for qemu in guests(child).values():
                    assert qemu.username() == "libvirt-qemu"
                    assert "kvm" in qemu.cmdline()
                assert len(guests(child)) >= 2
                assert system_libvirt() == libvirt_before
                assert child.wait(1500) == 0
            assert (system_libvirt(), host_state()) == (libvirt_before, before)
        assert "ksmlab" not in run("systemd-inhibit", "--list")
        valid = {(row["vms"], row["ksm"]): row for row in rows(tmp_path / "run") if row["valid"]}
        assert sorted(valid) == [(vms, state) for vms in (1, 2) for state in ("merged", "off", "scanning")]
        assert valid[2, "merged"]["saved_mib"] > valid[1, "merged"]["saved_mib"] > 10
        assert valid[2, "off"]["saved_mib"] == 0
        assert {(row["accel"], row["environment"], row["pages_scanned"]) for row in valid.values()} == {
            ("kvm", "nested", None)
        }
        report = (tmp_path / "run/report.html").read_text()
        assert "NESTED" in report

    def test_with_huge_pages_each_state_has_its_own_kvm_guests(self, tmp_path):
        with sweep(tmp_path, "--vms", 1, "--ksm", "off,merged", "--huge-pages", "--cores", 1) as child:
            assert child.wait(1500) == 0
        valid = {row["ksm"]: row for row in rows(tmp_path / "run") if row["valid"]}
        assert {row["accel"] for row in valid.values()} == {"kvm"}
        assert valid["off"]["boot"] != valid["merged"]["boot"]
        assert valid["off"]["huge_mib"] > valid["merged"]["huge_mib"]

    def test_twins_keep_their_roles_under_kvm_and_halt_polling_is_read(self, tmp_path):
        flags = ("--pairing", "twins", "--vms", 1, "--ksm", "off,merged", "--seconds", 2, "--cores", 1)
        with sweep(tmp_path, *flags) as child:
            assert child.wait(1500) == 0
        valid = {row["ksm"]: row for row in rows(tmp_path / "run") if row["valid"]}
        assert {(row["accel"], row["pairing"], row["roles_swapped"]) for row in valid.values()} == {
            ("kvm", "twins", False)
        }
        assert valid["merged"]["baseline_rps"] == valid["off"]["rps"]
        assert valid["merged"]["saved_mib"] > 10
        assert valid["off"]["saved_mib"] == 0
        for row in valid.values():
            assert row["guest_halt_poll_ms_per_request"] >= 0
            assert row["balancer_halt_poll_ms_per_request"] >= 0


def scopes():
    return sorted(Path("/sys/fs/cgroup").glob("run-*.scope"))


def density_sweep(folder, *flags, **keys):
    """The shipped plan, with the patience that this host needs."""
    keys |= {"stall_seconds": 600, "boot_timeout_seconds": 1800, "kvm_probe_seconds": 600, "guest_warmup_requests": 10}
    sets = [f"--set={key}={value}" for key, value in keys.items()]
    words = ("sweep", "density", "--out", folder / "run", "--concurrency", 2, "--seed", 1, *flags, *sets)
    return support.started(*words, log=folder / "log", command=INSTALLED)


@pytest.fixture
def swap_disk():
    run("mkswap", "/dev/vdb")
    run("swapon", "/dev/vdb")
    yield
    run("swapoff", "/dev/vdb")


class TestLimit:
    FLAGS = ("--ram-limit", "600M", "--vms", 1, "--ksm", "off", "--huge-pages", "--cores", 1)

    def test_a_density_sweep_under_kvm_reaches_its_wall_and_its_burst_in_a_delegated_scope(self, tmp_path):
        """The limit holds one VM of 256 MiB with its QEMU, and hardly a second."""
        run("systemctl", "stop", "ksmtuned", "libvirtd")
        flags = ("--ram-limit", "320M", "--vms", "1-3", "--swap", "off", "--huge-pages", "--burst-mib", 16)
        with density_sweep(tmp_path, *flags) as child:
            (scope,) = until(scopes, 1500, child)
            qemu = until(lambda: guests(child).get("web1"), 1500, child)
            assert Path(f"/proc/{qemu.pid}/cgroup").read_text() == f"0::/{scope.name}/ksmlab-guests\n"
            assert run("systemctl", "show", "--property=Delegate", scope.name) == "Delegate=yes\n"
            run("systemctl", "daemon-reload")
            assert child.wait(2400) == 0
        valid = [row for row in rows(tmp_path / "run") if row["valid"]]
        assert {row["accel"] for row in valid} == {"kvm"}
        assert {row["ksm"] for row in valid if row["fits"]} == {"off", "scanning"}
        assert {row["ksm"] for row in valid if row["failed_by"]} == {"off", "scanning"}
        (alone,) = (row for row in valid if (row["ksm"], row["vms"]) == ("off", 1))
        assert alone["huge_mib"] > 0
        assert alone["charged_mib"] == pytest.approx(alone["per_guest_mib"], abs=25)
        burst = json.loads((tmp_path / "run/bursts.jsonl").read_text())
        assert burst["vms"] == max(row["vms"] for row in valid if row["fits"] and row["ksm"] == "scanning")
        assert burst["seconds_writing"] > 0
        until(lambda: not scopes(), 60)

    def test_a_kvm_guests_reads_from_the_swap_disk_are_counted(self, tmp_path, swap_disk):
        """One VM reads 144 MiB of data in a limit of 140. The rule on waiting is eased, so the reads must tell."""
        flags = ("--ram-limit", "140M", "--vms", 1, "--ksm", "off", "--swap", "host", "--memory", 320)
        flags += ("--no-huge-pages", "--burst-mib", 0)
        with density_sweep(tmp_path, *flags, unique_mib=80, max_stall_percent=50) as child:
            assert child.wait(2400) == 0
        (row,) = (row for row in rows(tmp_path / "run") if row["valid"])
        assert row["accel"] == "kvm"
        assert row["swap_reads"] > 0
        assert row["failed_by"] == "swapping"
        until(lambda: not scopes(), 60)

    def test_kill_9_leaves_no_scope(self, tmp_path):
        with sweep(tmp_path, *self.FLAGS) as child:
            until(lambda: guests(child).get("web1"), 1500, child)
            child.kill()
        until(lambda: not JOURNAL.exists() and not scopes(), 300)


def smt():
    return (CPU / "smt/control").read_text().strip(), (CPU / "online").read_text().strip()


def allowed_cpus(thread):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{thread}/status").read_text().split("Cpus_allowed_list:")[1].split()[0]


def cpus_of_the_web_vm_and_ksmd(child):
    """Taken as soon as the web VM runs: emulated twice over, it would need many minutes to serve."""

    def running():
        qemu = guests(child).get("web1")
        return qemu if qemu and len(qemu.threads()) > 2 else None

    threads = [thread.id for thread in until(running, 900, child).threads()]
    ksmd = next(process.pid for process in psutil.process_iter(["name"]) if process.info["name"] == "ksmd")
    return {allowed_cpus(thread) for thread in (*threads, ksmd)} - {None}


class TestSmt:
    def test_kvm_is_refused_with_the_reason(self):
        run("systemctl", "stop", "ksmtuned", "libvirtd")
        assert "no /dev/kvm" in ksmlab("sweep", "--vms", 1, "--accel", "kvm", status=1).stderr

    def test_a_sweep_measures_both_states_on_the_same_cores(self, tmp_path):
        # Twins would be a third guest. On two real cores, HAProxy then gets so slow that its own watchdog ends it.
        one_fleet = ("--pairing", "toggle", "--no-huge-pages", "--set", "fresh_fleets=false", "--cores", 2)
        before = host_state()
        with sweep(tmp_path, "--vms", 1, "--ksm", "off,merged", "--smt", "on,off", *one_fleet) as child:
            assert child.wait(3000) == 0
        assert smt() == ("on", "0-3")
        assert host_state() == before
        assert {(row["smt"], row["ksm"], row["guest_cpus"]) for row in rows(tmp_path / "run") if row["valid"]} == {
            (smt, state, cpus) for smt, cpus in (("on", "0-3"), ("off", "0,2")) for state in ("off", "merged")
        }
        ksmlab("plot", tmp_path / "run", "--out", tmp_path / "slide.svg")
        drawn = (tmp_path / "slide.svg").read_text()
        # The second serial port leads to a file outside, where the slide can be looked at.
        Path("/dev/ttyS1").write_text(drawn)
        for state in ("off", "on"):
            assert f"KSM {state}, hyperthreading on" in drawn
            assert f"KSM {state}, hyperthreading off" in drawn

    def test_off_takes_the_siblings_offline_and_kill_9_brings_back_the_cpus_that_were_online(self, tmp_path):
        assert smt() == ("on", "0-3")
        (CPU / "cpu1/online").write_text("0")
        before = host_state()
        with sweep(tmp_path, "--vms", 1, "--ksm", "merged", "--smt", "off", "--cores", 1) as child:
            assert cpus_of_the_web_vm_and_ksmd(child) == {"2"}
            assert smt() == ("off", "0,2")
            child.kill()
        until(lambda: not JOURNAL.exists(), 300)
        assert smt() == ("on", "0,2-3")
        until(lambda: host_state() == before, 60)

    def test_on_is_refused_while_every_second_thread_is_offline_by_hand(self):
        for cpu in (1, 3):
            (CPU / f"cpu{cpu}/online").write_text("0")
        assert "has a second thread online" in ksmlab("sweep", "demo", "--smt", "on,off", status=1).stderr
        run("chcpu", "--enable", "1,3")
        assert "would refuse" not in ksmlab("sweep", "demo", "--smt", "on,off", "--vms", 1, "--dry-run").stdout

    def test_on_gives_the_guests_both_threads_of_the_same_core_and_smt_returns_to_off(self, tmp_path):
        (CPU / "smt/control").write_text("off")
        before = host_state()
        with sweep(tmp_path, "--vms", 1, "--ksm", "merged", "--smt", "on", "--cores", 1) as child:
            assert cpus_of_the_web_vm_and_ksmd(child) == {"2-3"}
            assert smt() == ("on", "0-3")
            child.terminate()
            assert child.wait(300) == 130
        assert smt() == ("off", "0,2")
        assert host_state() == before
