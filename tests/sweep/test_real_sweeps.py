"""Sweeps with real guests, watched from outside."""

import json
import os
import re
import shlex
import signal
import sys
import time
from contextlib import suppress

import psutil
import pytest

from tests.support import (
    COMMAND,
    JOURNAL,
    KSM,
    counter,
    descendants,
    guests,
    host_state,
    is_mergeable,
    ksmlab,
    quick_plan,
    rows,
    started,
    terminal,
    until,
)

pytestmark = [pytest.mark.vm, pytest.mark.usefixtures("image", "odd_settings")]


def is_measuring(child):
    """In these plans only a measurement lasts two seconds."""
    return any("-t" in words and words[words.index("-t") + 1] == "2" for _, words in descendants(child, "ab"))


def test_a_sweep_agrees_with_the_kernels_own_counters(tmp_path):
    before, out, seen = host_state(), tmp_path / "run", {}
    flags = ("--vms", "1,2", "--seconds", 2, "--out", out)
    env = os.environ | {"SUDO_UID": "1234", "SUDO_GID": "1234"}
    with started("sweep", quick_plan(tmp_path), *flags, log=tmp_path / "log", env=env) as child:
        while child.poll() is None:
            done = len(rows(out))
            sample = counter("run"), counter("pages_sharing"), counter("full_scans")
            running = {name: one.uids().real for name, one in guests(child).items()} if is_measuring(child) else None
            if running and sample[0] == counter("run") and is_measuring(child) and done == len(rows(out)):
                seen.setdefault(done, []).append(
                    (counter("run"), counter("pages_sharing"), counter("full_scans"), running)
                )
            time.sleep(0.2)
    assert child.returncode == 0, (tmp_path / "log").read_text()
    assert host_state() == before

    valid = [(place, row) for place, row in enumerate(rows(out)) if row["valid"]]
    assert sorted((row["vms"], row["ksm"]) for _, row in valid) == [
        (n, state) for n in (1, 2) for state in ("merged", "off", "scanning")
    ]
    for place, row in valid:
        run, sharing, scans, running = seen[place][0]
        assert run == (row["ksm"] == "scanning")
        assert sorted(running) == ["balancer", *(f"web{n + 1}" for n in range(row["vms"]))]
        assert 0 not in running.values()
        assert row["pages_sharing"] == pytest.approx(sharing, rel=0.05 * run)
        assert row["saved_mib"] == pytest.approx(sharing / 256, rel=0.1)
        assert (sharing > 2000 and scans >= 3) if row["ksm"] != "off" else sharing == scans == 0
        assert row["ksm"] == "off" or 0 < row["zero_mib"] < row["saved_mib"]
        assert (row["ksmd_cpu_percent"] > 0.1) == (row["ksm"] == "scanning")
        assert row["environment"] == "emulated"
        assert row["huge_mib"] == 0
        assert row["page_faults_per_request"] is not None
        raw = out / f"raw/block{row['block']:04}-try{row['attempt']}-{row['label']}.txt"
        assert f"Requests per second:    {row['rps']:.2f}" in raw.read_text()

    assert "EMULATED" in (tmp_path / "log").read_text()
    assert "\x1b" not in (tmp_path / "log").read_text()
    assert {"report.html", "throughput.png", "memory.png", "ratio.svg"} <= {path.name for path in out.iterdir()}
    for path in (out, *out.rglob("*")):
        assert path.stat().st_uid == 1234
        assert path.is_dir() or str(tmp_path).encode() not in path.read_bytes()


def test_a_killed_sweep_resumes_without_losing_or_doubling_a_row(tmp_path):
    before, out = host_state(), tmp_path / "run"
    flags = (quick_plan(tmp_path), "--vms", "1", "--concurrency", "4,8", "--ksm", "off,merged", "--out", out)
    with started("sweep", *flags, log=tmp_path / "log") as child:
        until(lambda: sum(row["valid"] for row in rows(out)) == 3, child=child)
        child.kill()
    until(lambda: not JOURNAL.exists(), 60)
    until(lambda: host_state() == before, 10)
    kept = rows(out)
    with (out / "points.jsonl").open("a") as file:
        file.write('{"repeat":1,"blo')

    assert "never overwritten" in ksmlab("sweep", *flags, status=2).stderr
    assert "seconds was 1 and is 2" in ksmlab("sweep", "--resume", "--seconds", 2, "--out", out, status=2).stderr
    original = (out / "run.json").read_text()
    for section, key, refusal in (("image", "digest", "image has changed"), ("host", "kernel", "host has changed")):
        info = json.loads(original)
        info[section][key] = "another"
        (out / "run.json").write_text(json.dumps(info))
        assert refusal in ksmlab("sweep", "--resume", "--out", out, status=1).stderr
    (out / "run.json").write_text(original)

    ksmlab("sweep", "--resume", "--out", out)
    after = rows(out)
    assert [row["rps"] for row in after[: len(kept)]] == [row["rps"] for row in kept]
    assert after[0] == kept[0]
    assert "replaced" in after[len(kept) - 1]["problems"][0]
    assert sorted((row["concurrency"], row["ksm"]) for row in after if row["valid"]) == [
        (c, state) for c in (4, 8) for state in ("merged", "off")
    ]
    assert host_state() == before


def test_the_curve_grows_on_a_terminal_and_ctrl_c_gives_the_report_so_far(tmp_path):
    before, out = host_state(), tmp_path / "run"
    words = [*COMMAND, "sweep", "curve", "--guest=debian", "--accel=tcg", "--seconds=1s", "--out", out]
    with terminal(tmp_path, shlex.join(map(str, words))) as (screen, press):
        until(lambda: "o KSM off" in screen(), 120)
        assert "The curves so far" in (out / "report.html").read_text()
        assert "Speed: " not in screen()
        press("C-c")
        until(lambda: "status=130" in screen(), 60)
        assert "Speed: " in screen()
        assert "--resume" in screen()
    assert "and the balancer used" in (out / "report.html").read_text()
    assert host_state() == before


def test_twins_keep_one_pool_and_the_balancer_out_of_ksms_reach(tmp_path):
    before, out, seen = host_state(), tmp_path / "run", set()
    flags = ("--pairing", "auto", "--vms", 2, "--seconds", 2, "--out", out)

    def loads(child):
        return {(one.pid, ":81/" in words[-1]) for one, words in descendants(child, "ab") if "-g" in words}

    with started("sweep", quick_plan(tmp_path), *flags, log=tmp_path / "log") as child:
        while child.poll() is None:
            with suppress(OSError, psutil.Error):
                if running := loads(child):
                    run, mergeable = counter("run"), {name for name, one in guests(child).items() if is_mergeable(one)}
                    if running == loads(child):
                        seen.add((frozenset(mergeable), "twin1" if running.pop()[1] else "web1", run))
            time.sleep(0.1)
    assert child.returncode == 0, (tmp_path / "log").read_text()
    assert host_state() == before
    assert {mergeable for mergeable, _, _ in seen} in ({frozenset({"web1", "web2"})}, {frozenset({"twin1", "twin2"})})
    assert {loaded in mergeable for mergeable, loaded, run in seen if run} == {True}

    valid = {row["ksm"]: row for row in rows(out) if row["valid"]}
    off = valid.pop("off")
    assert off["saved_mib"] == off["pages_sharing"] == 0
    assert off["slices"] == sum(r["slices"] for r in valid.values())
    assert sorted(valid) == ["merged", "scanning"]
    assert off["pairing"] == "twins"
    assert 20 < off["touched_mib"] < off["resident_mib"]
    for state, row in valid.items():
        assert row["saved_mib"] == pytest.approx(row["pages_sharing"] / 256, rel=0.1)
        assert row["saved_mib"] > 40
        # The idle pool is in neither row.
        assert row["guest_ram_mib"] + row["saved_mib"] == pytest.approx(off["guest_ram_mib"], rel=0.05)
        assert (row["ksmd_cpu_percent"] > 0.1) == (state == "scanning")
        assert row["baseline_rps"] > 0
        assert 0 < row["p50_ms"] < row["p99_ms"]
        assert row["balancer_merged"] is False
        raw = (out / f"raw/block0001-try{row['attempt']}-{state}.txt").read_text()
        replies, times = (re.findall(rf"{name}: +([\d.]+)", raw) for name in ("Complete requests", "taken for tests"))
        assert row["rps"] == pytest.approx(sum(map(float, replies)) / sum(map(float, times)), rel=0.005)


@pytest.mark.long
def test_a_shrinking_siege_sweep_applies_ksms_other_settings_and_puts_them_back(tmp_path):
    before, out, seen = host_state(), tmp_path / "run", set()
    flags = ("--vms", "1,2", "--ksm", "unmerged,scanning", "--repeats", 2, "--tool", "siege", "--requests", 160)
    sets = ("use_zero_pages=true", "max_page_sharing=64", "advisor_mode=scan-time", "advisor_target_scan_time=9")
    words = (quick_plan(tmp_path), *flags, *(f"--set={one}" for one in sets), "--out", out)
    with started("sweep", *words, log=tmp_path / "log") as child:
        while child.poll() is None:
            if "[scan-time]" in (KSM / "advisor_mode").read_text():
                seen.add(
                    (counter("max_page_sharing"), counter("advisor_target_scan_time"), counter("ksm_zero_pages") > 0)
                )
            time.sleep(0.2)
    assert child.returncode == 0, (tmp_path / "log").read_text()
    assert (64, 9, True) in seen
    assert host_state() == before
    valid = [row for row in rows(out) if row["valid"]]
    assert [row["vms"] for row in valid] == [1, 1, 2, 2, 2, 2, 1, 1]
    assert {row["tool"] for row in valid} == {"siege"}
    for row in valid:
        assert row["merge_passes"] >= 3
        assert (row["saved_mib"] > 0) == (row["ksm"] == "scanning")
        assert row["ksm"] == "unmerged" or 5 < row["zero_mib"] <= row["saved_mib"]
    grown, shrunk = (row["guest_ram_mib"] for row in valid if (row["vms"], row["ksm"]) == (1, "unmerged"))
    assert shrunk == pytest.approx(grown, rel=0.1)


def pause(process, seconds):
    process.send_signal(signal.SIGSTOP)
    time.sleep(seconds)
    process.send_signal(signal.SIGCONT)


def test_each_disturbance_invalidates_with_its_reason_and_a_short_pause_is_only_slow(tmp_path):
    before, out = host_state(), tmp_path / "run"
    flags = ("--vms", 1, "--ksm", "merged", "--seconds", 2, "--out", out)
    with started("sweep", quick_plan(tmp_path, "attempts = 6"), *flags, log=tmp_path / "log") as child:
        disturbances = (
            lambda: pause(guests(child)["web1"], 5),
            lambda: pause(child, 3),
            lambda: (KSM / "sleep_millisecs").write_text("77"),
            lambda: guests(child)["web1"].kill(),
            lambda: guests(child)["web1"].suspend(),
            lambda: pause(guests(child)["web1"], 0.9),
        )
        for done, disturb in enumerate(disturbances):
            until(lambda done=done: len(rows(out)) == done and is_measuring(child), child=child)
            disturb()
            until(lambda done=done: len(rows(out)) > done, 25)
        assert child.wait(300) == 0
    stalled, stopped, changed, dead, hung, slow = rows(out)
    assert stalled["problems"][0].startswith("no reply came for")
    assert stalled["longest_gap_seconds"] > 3
    assert stopped["problems"][0].startswith("the lab itself stood still for 3")
    assert changed["problems"] == ["someone changed KSM's settings: sleep_millisecs"]
    assert dead["problems"] == ["web1 died"]
    assert dead["context_switches_per_request"] is None
    assert hung["problems"][0].startswith("web1 ")
    assert hung["problems"][0].endswith("for over 7 s")
    assert slow["valid"]
    assert slow["boot"] == 3
    assert slow["longest_gap_seconds"] > 0
    assert "QEMU's log ends" in (out / "raw/consoles-boot1.txt").read_text()
    assert host_state() == before


@pytest.mark.long
def test_a_dead_libvirtd_gets_a_fresh_fleet_and_ctrl_c_leaves_nothing_of_twins_with_huge_pages(tmp_path):
    before, out = host_state(), tmp_path / "run"
    flags = ("--pairing", "twins", "--vms", 1, "--ksm", "off,merged", "--repeats", 2, "--huge-pages", "--out", out)
    with started("sweep", quick_plan(tmp_path), *flags, log=tmp_path / "log") as child:

        def daemons():
            return [one for one, argv in descendants(child, "libvirtd") if argv == ["libvirtd"]]

        until(daemons, child=child)[0].kill()
        until(lambda: sum(row["valid"] for row in rows(out)) == 2, child=child)
        time.sleep(1)
        for _ in range(20):
            child.send_signal(signal.SIGINT)
            time.sleep(0.02)
        assert child.wait(60) == 130
    by_state = {row["ksm"]: row for row in rows(out) if row["valid"]}
    assert rows(out)[0]["failed_in"] == "boot"
    assert by_state["off"]["boot"] == 2
    assert by_state["off"]["huge_mib"] > by_state["merged"]["huge_mib"]
    assert by_state["merged"]["roles_swapped"] is False
    assert "--resume" in (tmp_path / "log").read_text()
    assert host_state() == before


def test_ctrl_c_ends_the_lab_under_a_parent_that_collects_no_orphans(tmp_path):
    before = host_state()
    parent = "import ctypes, subprocess, sys; ctypes.CDLL(None).prctl(36, 1); sys.exit(subprocess.call(sys.argv[1:]))"
    words = ("shell", "--vms", 1, "--guest", "debian", "--accel", "tcg", "--", "sleep", 600)
    with started(*words, log=tmp_path / "log", command=[sys.executable, "-c", parent, *COMMAND]) as child:
        until(lambda: descendants(child, "sleep"), child=child)
        psutil.Process(child.pid).children()[0].send_signal(signal.SIGINT)
        assert child.wait(20) == 130
    assert host_state() == before


def test_ctrl_c_while_libvirt_starts_the_guests_ends_cleanly(tmp_path):
    before, log = host_state(), tmp_path / "log"
    with started("--debug", "shell", "--vms", 1, "--guest", "debian", "--accel", "tcg", "--", "true", log=log) as child:
        until(lambda: "libvirt: start " in log.read_text(), child=child)
        child.send_signal(signal.SIGINT)
        assert child.wait(60) == 130
    # What libvirt's own library prints when it is handed a connection that was freed.
    assert "virObject" not in log.read_text()
    assert host_state() == before


def test_a_guest_that_fails_to_boot_is_named_with_its_console(tmp_path):
    before = host_state()
    plan = quick_plan(tmp_path, 'kernel_args = "rdinit=/nothing"\nattempts = 2')
    error = ksmlab("sweep", plan, "--vms", 1, "--out", tmp_path / "run", status=1).stderr
    assert "error: balancer" in error or "error: web1" in error
    assert "Kernel panic - not syncing" in error
    assert [row["boot"] for row in rows(tmp_path / "run")] == [1, 2]
    assert host_state() == before


def test_the_shell_has_a_guests_console_and_hands_the_terminal_back(tmp_path):
    before = host_state()
    command = f"{shlex.join(COMMAND)} shell --vms 1 --guest debian --accel tcg"
    with terminal(tmp_path, command) as (screen, press):
        until(lambda: "(ksmlab)" in screen())
        press("clear; virsh console web1", "Enter")
        until(lambda: "Escape character" in screen(), 30)
        press("Enter", "echo ports: $(cat /proc/net/tcp* | grep ' 0A ' | cut -d: -f3 | cut -c1-4)", "Enter")
        # Port 80 alone listens: there is no network login.
        until(lambda: "ports: 0050\n" in screen(), 30)
        press("C-]")
        until(lambda: screen().rstrip().endswith("#") and "(ksmlab)" in screen(), 30)
        assert "polkit" not in screen()
        press("exit 5", "Enter")
        until(lambda: "status=5" in screen(), 60)
    assert host_state() == before


@pytest.mark.long
def test_doctor_tries_kvm_by_booting_and_auto_remembers(tmp_path):
    found = json.loads(ksmlab("doctor", "--json", "--guest", "debian").stdout)
    kvm = next(one for one in found["requirements"] if one["name"].startswith("KVM"))
    assert found["ready"]
    assert kvm["met"] or kvm["fix"]
    inside = "virsh list --name; virsh dumpxml web1 | head -1; curl -so /dev/null -w '%{http_code}' $LAB_URL; exit 7"
    before = host_state()
    done = ksmlab("shell", "--vms", 1, "--guest", "debian", "--cores", 1, "--", "sh", "-c", inside, status=7)
    assert "web1" in done.stdout
    assert done.stdout.endswith("200")
    assert host_state() == before
    assert ("type='kvm'" in done.stdout) == kvm["met"] == ("emulating" not in done.stderr)
    assert "whether KVM works" not in done.stderr
