"""Users' disks, with the real qemu-img and real guests."""

import hashlib
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from lab import paths
from lab.errors import LabError
from lab.image.disk_check import examine
from tests.disks import building
from tests.disks.building import run
from tests.support import COMMAND, JOURNAL, guests, host_state, ksmlab, quick_plan, rows, started, until

pytestmark = [pytest.mark.vm, pytest.mark.needs("mmdebstrap")]
PAGE = ("--port", 8080, "--path", "/index.html")
SMALL = (*PAGE, "--memory", 160)
OVERLAYS = paths.image_cache() / "overlays"


def digest(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@pytest.fixture(scope="module")
def tiny(image, tmp_path_factory):
    """In a folder and with a mode that keep QEMU's user out, and a name that would break an option string."""
    raw = building.tiny(tmp_path_factory.mktemp("private") / "tiny.raw")
    run("qemu-img", "convert", "-O", "qcow2", raw, disk := raw.with_name("my <web>, 'v2'.img"))
    disk.chmod(0o600)
    return disk


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """KSMLAB_TEST_DISKS names a folder in which to keep the slow disks between runs."""
    return Path(os.environ.get("KSMLAB_TEST_DISKS") or tmp_path_factory.mktemp("disks"))


def examined(path):
    with path.open("rb") as file:
        return examine(file.fileno(), path, None)


def test_disks_that_are_cut_short_in_use_or_empty_are_refused(tiny, tmp_path):
    assert (examined(tiny).format, examined(tiny).firmware, examined(tiny).virtual_bytes) == ("qcow2", "bios", 64 << 20)
    for size in (1000, 200_000, tiny.stat().st_size // 2, tiny.stat().st_size - (1 << 17)):
        (tmp_path / "cut").write_bytes(tiny.read_bytes()[:size])
        with pytest.raises(LabError, match="is truncated"):
            examined(tmp_path / "cut")
    raw = building.partitioned(tmp_path / "raw", 64, "label: gpt\n,,U\n")
    assert examined(raw).firmware == "uefi"
    with raw.open("r+b"), pytest.raises(LabError, match=rf"open for writing in .*pid {os.getpid()}"):
        examined(raw)
    os.truncate(raw, 32 << 20)
    with pytest.raises(LabError, match="its partitions reach to"):
        examined(raw)
    run("qemu-img", "create", "-f", "qcow2", tmp_path / "empty", "1G")
    with pytest.raises(LabError, match="cannot boot"):
        examined(tmp_path / "empty")
    for option, cause in ((f"backing_file={raw},backing_fmt=raw", "backing"), (f"data_file={raw}", "external data")):
        run("qemu-img", "create", "-f", "qcow2", "-o", option, tmp_path / "leads-on", "1M")
        with pytest.raises(LabError, match=cause):
            examined(tmp_path / "leads-on")


def test_too_little_room_for_overlays_is_refused(tiny, tmp_path):
    script = 'mount -t tmpfs -o size=100m small "$KSMLAB_CACHE" && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", script, "sh", *COMMAND]
    env = os.environ | {"KSMLAB_CACHE": str(tmp_path)}
    assert "too little disk" in ksmlab("shell", "--disk", tiny, status=1, command=command, env=env).stderr


def test_copies_serve_and_merge_and_kill_9_leaves_the_disk_unwritten_and_no_overlay(tiny, tmp_path):
    before = digest(tiny)
    host_before = host_state()
    flags = ("--disk", tiny, *SMALL, "--vcpus", 2, "--vms", "2,9", "--ksm", "off,merged")
    with started("sweep", quick_plan(tmp_path), *flags, "--out", tmp_path / "run", log=tmp_path / "log") as child:
        until(lambda: sum(row["valid"] for row in rows(tmp_path / "run")) == 2, child=child)
        assert "2,sockets=2,cores=1,threads=1" in guests(child)["web1"].cmdline()
        child.kill()
    until(lambda: not JOURNAL.exists() and host_state() == host_before)
    valid = {row["ksm"]: row for row in rows(tmp_path / "run") if row["valid"]}
    assert valid["off"]["guest_ram_mib"] - valid["merged"]["guest_ram_mib"] > 20
    assert {(row["guest"], row["workload"]) for row in valid.values()} == {("disk", "disk")}
    assert valid["off"]["idle_cpu_percent"] <= 5
    assert valid["off"]["idle_disk_kib_per_s"] == 0
    stored = [file.read_text() for file in (tmp_path / "run").rglob("*.*")]
    assert any(before in text for text in stored)
    assert not any(tiny.parent.name in text for text in stored)
    assert digest(tiny) == before
    assert "cannot boot" in ksmlab("shell", "--disk", building.sparse(tmp_path / "blank", 1), status=2).stderr
    assert not OVERLAYS.exists()


@pytest.mark.long
@pytest.mark.parametrize(
    ("mode", "flags", "cause"),
    [
        ("static", (), "asked for no address"),
        ("serving", ("--port", 81), "has its address, but was not serving .*port 81"),
        ("serving", ("--port", 8080, "--path", "/none"), "/none gives status 404"),
    ],
)
def test_a_guest_that_never_serves_gets_its_own_error_with_its_console(image, tmp_path, mode, flags, cause):
    disk = building.tiny(tmp_path / "disk", mode)
    plan = quick_plan(tmp_path, "boot_timeout_seconds = 45")
    stderr = ksmlab("sweep", plan, "--disk", disk, *flags, "--vms", 1, "--out", tmp_path / "run", status=1).stderr
    assert re.search(cause, stderr)
    assert f"| tiny: {mode}" in stderr
    assert not OVERLAYS.exists()


@pytest.mark.long
def test_restless_guests_are_warned_of_and_a_write_to_the_disk_ends_the_sweep(image, tmp_path):
    disk = building.tiny(tmp_path / "disk", "restless")
    plan = quick_plan(tmp_path, "settle_limit_seconds = 3")
    words = (plan, "--disk", disk, *SMALL, "--vms", 1, "--ksm", "off", "--repeats", 9, "--out", tmp_path / "run")
    with started("sweep", *words, log=tmp_path / "log") as child:
        row = until(lambda: rows(tmp_path / "run"), child=child)[0]
        building.write_at(disk, 60 << 20, b"changed")
        assert child.wait(120) == 1
    assert row["valid"]
    assert sum("restless" in warning for warning in row["warnings"]) == 2
    assert "something else has written" in (tmp_path / "log").read_text()
    assert "has changed" in ksmlab("sweep", "--resume", "--out", tmp_path / "run", status=2).stderr


def sweep_saves(disk, tmp_path, *flags):
    before = digest(disk)
    plan = quick_plan(tmp_path, "boot_timeout_seconds = 600")
    words = ("--disk", disk, *PAGE, "--vms", "1,3", "--vcpus", 2, "--ksm", "off,merged", "--seconds", 2, *flags)
    ksmlab("sweep", plan, *words, "--out", tmp_path / "run")
    used = {(row["vms"], row["ksm"]): row["guest_ram_mib"] for row in rows(tmp_path / "run") if row["valid"]}
    print(f"\n{disk.name}: guests' RAM in MiB: {used}")
    assert used[3, "off"] - used[3, "merged"] > used[1, "off"] - used[1, "merged"] + 50
    assert digest(disk) == before
    assert not OVERLAYS.exists()
    return json.loads((tmp_path / "run/run.json").read_text())["fleets"][0]["disk"]


@pytest.mark.long
def test_an_installed_system_with_one_machine_id_and_a_page_of_varying_length(folder, tmp_path):
    stored_disk = sweep_saves(building.installed(folder)[0], tmp_path, "--set", "interface=ens18")
    assert (stored_disk["format"], stored_disk["firmware"]) == ("raw", "bios")


@pytest.mark.long
def test_a_card_gets_the_name_that_it_has_on_proxmoxs_q35(folder, tmp_path):
    (tmp_path / "own.toml").write_text(f'disk = "{building.installed(folder)[0]}"\ninterface = "enp6s18"\n')
    flags = ("--workload", tmp_path / "own.toml", *PAGE, "--vms", 1, "--accel", "tcg")
    console = ksmlab("shell", *flags, "--", "cat", "/run/lab/console/web1.log", errors="replace").stdout
    assert "enp6s18: renamed from eth0" in console


@pytest.mark.long
def test_an_installed_uefi_system_boots_without_its_nvram(folder):
    flags = ("--disk", building.installed(folder)[1], *PAGE, "--vms", 1, "--accel", "tcg")
    assert ksmlab("shell", *flags, "--", "sh", "-c", "curl -sf $LAB_URL").stdout.strip().isdigit()


@pytest.mark.long
def test_a_cloud_image_gets_an_identity_for_each_guest_and_the_users_data(folder, tmp_path):
    script = "echo I am $(cat /var/lib/cloud/data/instance-id) on $(hostname) | tee /var/www/html/index.html"
    (tmp_path / "data").write_bytes(f"\ufeff#cloud-config\r\nruncmd:\r\n- {script}\r\n".encode())
    flags = ("--disk", building.cloud(folder), "--user-data", tmp_path / "data", *PAGE, "--vms", 2, "--accel", "tcg")
    patient = ("--set", "boot_timeout_seconds=500")
    pages = ksmlab("shell", *flags, *patient, "--", "sh", "-c", "curl -sf $LAB_URL $LAB_URL").stdout
    assert sorted(pages.splitlines()) == [f"I am ksmlab-web{n} on web{n}" for n in (1, 2)]


@pytest.mark.long
def test_the_fleet_lesson_runs_on_a_disk(tiny):
    done = ksmlab("lesson", "fleet", "--disk", tiny, *SMALL, "--accel", "tcg", "--json", stdin=subprocess.DEVNULL)
    assert json.loads(done.stdout)["slides"]
    assert not OVERLAYS.exists()
