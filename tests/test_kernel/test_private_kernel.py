"""scripts/private-kernel.sh, and what only kernels of our own can show."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.cluster import testbed
from tests.support import ROOT, ksm_settings, ksmlab, quick_plan, rows, until

pytestmark = [pytest.mark.vm, pytest.mark.needs("mmdebstrap")]
SCRIPT = str(ROOT / "scripts/private-kernel.sh")


def private(*command, **options):
    return subprocess.run([SCRIPT, *map(str, command)], capture_output=True, text=True, timeout=1800, **options)


def test_a_command_gets_its_words_its_folder_and_its_own_ksm_and_gives_its_status(tmp_path):
    folder, outside = tmp_path / "a b,'c", Path("/etc/written-from-inside")
    folder.mkdir()
    script = f'echo 4321 >/sys/kernel/mm/ksm/pages_to_scan; echo "$1" | tee here; touch {outside}; exit 7'
    done = private("sh", "-c", script, "sh", "two\n'$words'", cwd=folder)
    assert (done.returncode, done.stdout) == (7, "two\n'$words'\n")
    assert "Read-only" in done.stderr
    assert (folder / "here").read_text() == done.stdout
    assert not outside.exists()
    assert ksm_settings()["pages_to_scan"] != "4321"


def test_a_run_that_was_made_in_tmp_is_not_lost(tmp_path):
    done = private("sh", "-c", "mkdir /var/tmp/my-run; echo kept >/var/tmp/my-run/run.json", cwd=tmp_path)
    (saved,) = tmp_path.glob("results/my-run-*/run.json")
    assert saved.read_text() == "kept\n"
    assert saved.parent.name in done.stderr


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 3), (signal.SIGKILL, -9)])
def test_no_process_stays_behind(tmp_path, number, status):
    command = [SCRIPT, "sh", "-c", "trap 'exit 3' TERM; setsid sleep 600 & touch ready; sleep 600"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.DEVNULL) as child:
        until((tmp_path / "ready").exists, 900, child)
        family = psutil.Process(child.pid).children(recursive=True)
        child.send_signal(number)
        assert child.wait(60) == status
        assert len(family) > 3

    def is_gone(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    until(lambda: all(map(is_gone, family)), 30)


def test_limits_and_swap(image):
    ksmlab("image", "build", "--guest", "debian", "--accel", "tcg", "--workload", "hot-data")
    pytest_words = ("-m", "pytest", "-p", "no:cacheprovider", "-v", "-s", "--tb=short", "--basetemp=/dev/shm/tests")
    assert (
        subprocess.run(
            [SCRIPT, sys.executable, "-B", *pytest_words, "tests/test_kernel/inside.py"], cwd=ROOT
        ).returncode
        == 0
    )


@contextlib.contextmanager
def kernel_host(bed, number):
    """A private kernel with an sshd, on the bridge in the controller's own network namespace."""
    address, tap = f"{testbed.SUBNET}.{10 + number}", f"tap{number}"
    for words in (f"tuntap add {tap} mode tap", f"link set {tap} master lan up"):
        subprocess.run(bed.controller.inside("ip", *words.split()), check=True)
    with (bed.folder / "known_hosts").open("a") as known:
        known.write(f"{address} {(bed.folder / 'host_key.pub').read_text()}")
    script = (
        f"ip link set vec0 address 52:54:00:ca:00:0{number} up; ip address add {address}/24 dev vec0; mkdir /run/sshd;"
        f" exec /usr/sbin/sshd -D -f {bed.folder}/sshd_config -o UsePAM=no -E {bed.folder}/{tap}.log"
    )
    cpus = sorted(os.sched_getaffinity(0))
    argv = bed.controller.inside("taskset", "-c", cpus[number % len(cpus)], SCRIPT, "sh", "-ec", script)
    env = os.environ | {"KSMLAB_KERNEL_TAP": tap, "KSMLAB_KERNEL_MIB": "2560"}
    with subprocess.Popen(argv, cwd=bed.folder, env=env, stdin=subprocess.DEVNULL) as child:
        try:
            log = bed.folder / f"{tap}.log"
            until(lambda: log.exists() and "listening" in log.read_text(), 120, child)
            yield address
        finally:
            child.terminate()


def test_two_kernels_sweep_at_once(image, tmp_path):
    with testbed.bed(0) as bed, kernel_host(bed, 0) as one, kernel_host(bed, 1) as other:
        variables = {"ksmlab_python": sys.executable, "ksmlab_home": "/dev/shm/ksmlab", "ksmlab_poll_seconds": 5}
        inventory = bed.inventory({"one": one, "other": other}, **variables)
        flags = ("--vms", 1, "--cores", 1, "--ksm", "off,merged", "--out", tmp_path / "out", "--json")
        done = ksmlab("hosts", "sweep", quick_plan(tmp_path), "-i", inventory, *flags, command=bed.command())
        seen = json.loads(ksmlab("hosts", "inspect", "-i", inventory, "--json", command=bed.command()).stdout)
    found = json.loads(done.stdout)
    assert not found["failed"]
    assert all(found["hosts"][name]["saving"]["mib"] > 10 for name in ("one", "other"))
    began = [json.loads((tmp_path / "out" / name / "run.json").read_text())["started"] for name in found["hosts"]]
    assert max(began) < min(rows(tmp_path / "out" / name)[0]["time"] for name in found["hosts"])
    assert not seen["same_machine"]
    assert {host["state"] for host in seen["hosts"].values()} == {"stopped"}
