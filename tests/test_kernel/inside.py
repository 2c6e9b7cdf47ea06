"""Runs inside the private kernel, whose cgroups, swap and zswap may be changed."""

import json
import platform
import subprocess
import time
from pathlib import Path

import pytest

from lab.control.limit import Limit
from lab.host import cgroup
from lab.process import repeating
from lab.rig import shortage
from tests.support import COMMAND, JOURNAL, KSM, guests, host_state, ksmlab, rows, started, until

assert "ksmlab-private" in platform.release(), "these tests change the kernel's swap"
GROUP, ZSWAP = Path("/sys/fs/cgroup/ksmlab-guests"), Path("/sys/module/zswap/parameters/enabled")
ZRAM = Path("/sys/block/zram0")
QUICK = ("--guest", "debian", "--seconds", 2, "--set", "warmup_seconds=1", "--set", "warmup_limit_seconds=1")
QUICK += ("--set", "guest_warmup_requests=30", "--set", "ramp_limit_seconds=0")


@pytest.fixture(autouse=True)
def left_as_found():
    def state():
        return (
            host_state(),
            ZSWAP.read_text(),
            sorted(GROUP.parent.iterdir()),
            Path("/proc/swaps").read_text().count("\n"),
        )

    before = state()
    yield
    until(lambda: state() == before, 60)


def read(name):
    try:
        return (GROUP / name).read_text()
    except OSError:
        return ""


def pss_mib(process):
    return int(Path(f"/proc/{process.pid}/smaps_rollup").read_text().partition("\nPss:")[2].split()[0]) / 1024


def test_a_limit_that_the_host_cannot_spare_and_swap_that_it_lacks_are_refused(tmp_path):
    assert "lower --ram-limit" in ksmlab("sweep", "--ram-limit", "1000G", "--out", tmp_path, status=1).stderr
    subprocess.run(["swapoff", "/dev/ubdb"], check=True)
    try:
        assert "swapon" in ksmlab("sweep", "--ram-limit", "1G", "--swap", "host", "--out", tmp_path, status=1).stderr
    finally:
        subprocess.run(["swapon", "/dev/ubdb"], check=True)


@pytest.mark.parametrize("ending", ["kill -9", "an error"])
def test_the_group_goes_and_zswap_returns(tmp_path, ending):
    flags = ("--ram-limit", "500M", "--swap", "zswap", "--vms", 1, "--out", tmp_path / "run")
    flags += ("--set", "attempts=1", "--set", f"boot_timeout_seconds={1 if ending == 'an error' else 180}")
    with started("sweep", *QUICK, *flags, log=tmp_path / "log") as child:
        until(lambda: ZSWAP.read_text() == "Y\n", child=child)
        assert json.loads(JOURNAL.read_text())["zswap"] == "N"
        assert 0 < int(read("memory.swap.max")) <= 512 << 20
        if ending == "kill -9":
            until(lambda: read("cgroup.procs"), child=child)
            child.kill()
        assert child.wait(300) == (1 if ending == "an error" else -9)


def test_a_process_that_thrashes_is_ended_within_seconds(monkeypatch):
    """It writes round and round more memory than its limit, of which this kernel counts a few percent as waiting."""
    monkeypatch.setattr(shortage, "THRASHING_PERCENT", 1)
    GROUP.mkdir()
    try:
        (GROUP / "memory.max").write_text("48M")
        reader = (
            "import mmap; m = mmap.mmap(-1, 160 << 20, flags=mmap.MAP_PRIVATE)\n"
            "while True:\n for at in range(0, len(m), 4096): m[at] = 1"
        )
        argv = ["sh", "-c", f'echo $$ >{GROUP}/cgroup.procs; exec "$@"', "sh", COMMAND[0], "-c", reader]
        watch = shortage.Watch(Limit(GROUP, 48))
        with repeating(watch.look, shortage.EVERY_S), subprocess.Popen(argv) as child:
            try:
                assert child.wait(60) == -9
            finally:
                child.kill()
            assert watch.shortage().stall_percent >= 1
            assert not cgroup.charge(GROUP).kills
    finally:
        GROUP.rmdir()


def test_more_vms_fit_with_ksm_all_inside_the_limit_and_nothing_else_is_killed(tmp_path):
    run, inside, checked, modes = tmp_path / "run", set(), [], set()
    flags = ("--ram-limit", "520M", "--vms", "1-10", "--ksm", "off,scanning", "--out", run)
    stranger = [COMMAND[0], "-c", "import sys; held = b'x' * (600 << 20); sys.stdin.read()"]
    with (
        subprocess.Popen(stranger, stdin=subprocess.PIPE) as larger,
        started("sweep", *QUICK, *flags, log=tmp_path / "log") as child,
    ):
        seen_rows = 0
        while child.poll() is None:
            time.sleep(0.5)
            if read("cgroup.procs"):
                modes.add((KSM / "run").read_text().strip())
            lines = (tmp_path / "log").read_text().splitlines()
            if lines and lines[-1].endswith("measuring") and len(lines) != seen_rows:
                seen_rows, running = len(lines), guests(child)
                web = [qemu for name, qemu in running.items() if name != "balancer"]
                inside.add({qemu.pid for qemu in web} == set(map(int, read("cgroup.procs").split())))
                if (KSM / "pages_sharing").read_text() == "0\n" and (KSM / "run").read_text() == "0\n":
                    checked.append((int(read("memory.current")) / 2**20, sum(map(pss_mib, web))))
        assert child.returncode == 0
        assert larger.poll() is None
    report = json.loads(ksmlab("report", run, "--json").stdout)
    print(report["summary"], checked)
    fits = {one["label"]: one["fits"] for one in report["density"]}
    assert fits["scanning"] > fits["off"] > 0
    assert report["private_kernel"]
    assert "2" not in modes
    assert inside == {True}
    # Pss also has a share of QEMU's code, which is cached outside the limit.
    measured = [(row["charged_mib"], row["per_guest_mib"] * row["vms"]) for row in rows(run) if row["fits"]]
    assert checked
    assert all(charged == pytest.approx(pss, abs=25) for charged, pss in checked + measured)


def test_zswap_takes_what_does_not_fit_and_a_burst_splits_merged_data(tmp_path):
    flags = ("--ram-limit", "420M", "--vms", 2, "--ksm", "merged", "--swap", "zswap", "--workload", "hot-data")
    ksmlab("sweep", *QUICK, *flags, "--burst-mib", 32, "--set", "max_stall_percent=50", "--out", tmp_path / "run")
    assert [row["problems"] for row in rows(tmp_path / "run")] == [[]]
    (row,) = rows(tmp_path / "run")
    burst = json.loads((tmp_path / "run/bursts.jsonl").read_text())
    assert 0 < row["zswap_mib"] < row["swap_mib"]
    assert row["charged_mib"] <= 420
    first, last = burst["moments"][0], burst["moments"][-1]
    assert first["saved_mib"] - last["saved_mib"] > 16
    assert (burst["deaths"], burst["seconds_to_recover"]) == (0, None)


@pytest.mark.parametrize(("workload", "failed_by"), [("static", None), ("hot-data", "swapping")])
def test_a_vm_fits_with_cold_data_in_swap_and_not_with_hot_data(tmp_path, workload, failed_by):
    """Both hold the same 224 MiB of data, more than the limit, but only hot-data's requests read it."""
    flags = (
        "--ram-limit",
        "200M",
        "--memory",
        384,
        "--vms",
        1,
        "--ksm",
        "off",
        "--swap",
        "host",
        "--workload",
        workload,
    )
    ksmlab("sweep", *QUICK, *flags, "--set", "common_mib=208", "--set", "unique_mib=16", "--out", tmp_path / "run")
    row = rows(tmp_path / "run")[-1]
    print({key: row[key] for key in ("swap_mib", "swap_reads", "complete", "swapped_pages", "memory_stall_percent")})
    assert row["swap_mib"] > 64
    assert row["complete"] >= 300
    assert row["failed_by"] == failed_by
    # The group's own count is held to the whole kernel's, which also has the pages read ahead and those written.
    # The group is read later, so it also has the reads of the requests that ab left unanswered: one for each client.
    unanswered_reads = row["concurrency"] * row["swap_reads"] / row["complete"]
    assert row["swap_reads"] <= row["swapped_pages"] + unanswered_reads + 3


@pytest.fixture
def zram():
    """As Fedora sets it up: ahead of any disk."""
    (ZRAM / "disksize").write_text("2G")
    subprocess.run("mkswap --quiet /dev/zram0 && swapon -p 100 /dev/zram0", shell=True, check=True)
    yield
    until(lambda: not GROUP.exists(), 60)
    subprocess.run(["swapoff", "/dev/zram0"], check=True)
    (ZRAM / "reset").write_text("1")


def zram_pool_mib():
    return int((ZRAM / "mm_stat").read_text().split()[2]) / 2**20


def test_zrams_pool_counts_against_the_limit_and_a_kill_under_load_leaves_nothing(tmp_path, zram):
    run = tmp_path / "run"
    flags = ("--ram-limit", "200M", "--ksm", "off", "--swap", "auto", "--workload", "hot-data", "--out", run)
    with started("sweep", *QUICK, *flags, log=tmp_path / "log") as child:
        until(lambda: (tmp_path / "log").read_text().rstrip().endswith("measuring"), child=child)
        time.sleep(4)
        pool_mib = zram_pool_mib()
        group_mib = int(read("memory.max")) / 2**20
        # The pool shrinks and grows under load, so the row is held to its size as the row is stored.
        until(lambda: rows(run), child=child)
        last_pool_mib = zram_pool_mib()
        until(lambda: read("cgroup.procs").count("\n") == 2, child=child)
        child.kill()
    row = rows(run)[0]
    print(pool_mib, group_mib, last_pool_mib, {key: row[key] for key in ("swap_mib", "set_aside_mib", "fits")})
    assert row["swap"] == "zram"
    assert pool_mib > 10
    assert group_mib + pool_mib == pytest.approx(200, abs=5)
    assert row["set_aside_mib"] == pytest.approx(last_pool_mib, abs=10)
    assert row["swap_reads"] == 0
