"""Custody of the real kernel's settings. `lesson pages` takes it as a sweep does, without the cost of guests."""

import json
import signal
import subprocess
import sys

import pytest

from lab.host import frames, memory
from tests.support import (
    COMMAND,
    JOURNAL,
    KSM,
    counter,
    descendants,
    host_state,
    ksmlab,
    mergeable_stranger,
    started,
    until,
)

pytestmark = [pytest.mark.kernel, pytest.mark.usefixtures("odd_settings")]


def within_reach(seen):
    """`inspect` also lists the VMs that KSM cannot touch, which may run beside these tests."""
    return [process for process in seen["processes"] if not process["unmergeable"]]


def is_merging():
    return counter("pages_to_scan") != 137 and counter("pages_sharing") > 0


@pytest.mark.parametrize("signals", [[signal.SIGINT], [signal.SIGINT] * 30, [signal.SIGTERM], [signal.SIGHUP]], ids=str)
def test_signals_leave_the_host_as_found(tmp_path, signals):
    before = host_state()
    with started("lesson", "pages", log=tmp_path / "log") as child:
        until(is_merging, child=child)
        for number in signals:
            child.send_signal(number)
        assert child.wait(60) == 130
    assert host_state() == before


def test_the_guardian_restores_after_kill_9(tmp_path):
    before = host_state()
    with started("lesson", "pages", log=tmp_path / "log") as child:
        until(is_merging, child=child)
        child.kill()
    until(lambda: not JOURNAL.exists(), 30)
    assert host_state() == before


def test_restore_mends_what_a_killed_guardian_left(tmp_path):
    before = host_state()
    with started("lesson", "pages", log=tmp_path / "log") as child:
        until(is_merging, child=child)
        next(process for process, words in descendants(child, "python") if "guardian" in " ".join(words)).kill()
        child.kill()
    assert JOURNAL.exists()
    assert host_state() != before
    assert "Restored" in ksmlab("restore").stderr
    assert host_state() == before
    assert "Nothing" in ksmlab("restore").stderr


@pytest.mark.skipif(not (KSM / "advisor_mode").exists(), reason="this kernel has no advisor")
def test_the_advisor_comes_back(tmp_path):
    (KSM / "advisor_mode").write_text("scan-time")
    try:
        with started("lesson", "pages", log=tmp_path / "log") as child:
            until(lambda: counter("pages_to_scan") == 4, child=child)
        assert "[scan-time]" in (KSM / "advisor_mode").read_text()
    finally:
        (KSM / "advisor_mode").write_text("none")


def test_a_second_run_is_refused_and_changes_nothing(tmp_path):
    with started("lesson", "pages", log=tmp_path / "log") as child:
        until(is_merging, child=child)
        child.send_signal(signal.SIGSTOP)
        try:
            assert f"pid {child.pid}" in ksmlab("sweep", "--out", tmp_path / "run", status=1).stderr
            assert counter("pages_to_scan") == 4
            assert not (tmp_path / "run").exists()
        finally:
            child.send_signal(signal.SIGCONT)


def test_anothers_mergeable_memory_is_refused_by_name_and_inspect_only_reads():
    with mergeable_stranger() as stranger:
        until(lambda: counter("pages_sharing") == 63)
        before = host_state()
        assert f"(pid {stranger.pid})" in ksmlab("lesson", "pages", status=1).stderr
        seen = json.loads(ksmlab("inspect", "--json").stdout)
        assert host_state() == before
    assert [(process["pid"], process["saved_mib"]) for process in within_reach(seen)] == [(stranger.pid, 0.2)]
    assert seen["state"] == "scanning"
    assert seen["unmerge_needs_mib"] == 0.2
    until(lambda: counter("pages_sharing") == 0)


def test_merged_zeros_are_told_from_other_duplicates_without_splitting_either():
    with mergeable_stranger("bytes(40 * 4096) + b'x' * (24 * 4096)") as stranger:
        until(lambda: counter("pages_sharing") == 39 + 23)
        before = memory.read(stranger.pid)
        assert frames.zero_pages_saved({stranger.pid: before.areas}) == 39
        assert memory.read(stranger.pid).saved_kib == before.saved_kib
    until(lambda: counter("pages_sharing") == 0)


def test_a_newcomer_stops_the_lab(tmp_path, odd_settings):
    with started("lesson", "pages", log=tmp_path / "log") as child:
        until(lambda: counter("pages_to_scan") == 4, child=child)
        with mergeable_stranger() as stranger:
            assert child.wait(60) == 1
    assert f"(pid {stranger.pid})" in (tmp_path / "log").read_text()
    assert host_state()["settings"] == odd_settings
    until(lambda: counter("pages_sharing") == 0)


def test_ksmtuned_is_refused(tmp_path):
    script = tmp_path / "ksmtuned"
    script.write_text("#!/bin/sh\nread line\n")
    script.chmod(0o755)
    with subprocess.Popen([script], stdin=subprocess.PIPE):
        assert "systemctl stop ksmtuned" in ksmlab("lesson", "pages", status=1).stderr


def test_too_little_ram_is_refused_before_any_change(tmp_path):
    before = host_state()
    refusal = ksmlab("sweep", "--vms", 250, "--memory", 65536, "--cores", 1, "--out", tmp_path / "run", status=1)
    assert "too little RAM" in refusal.stderr
    assert host_state() == before
    assert not (tmp_path / "run").exists()


# What systemd does for a unit with MemoryKSM=yes.
MERGE_ALL = "import ctypes, os, sys; assert ctypes.CDLL(None).prctl(67, 1, 0, 0, 0) == 0; "
has_merge_all = pytest.mark.skipif(not (KSM / "general_profit").exists(), reason="this kernel has no MemoryKSM=")


@has_merge_all
def test_the_lab_opts_out_of_an_inherited_memoryksm():
    command = [sys.executable, "-c", MERGE_ALL + "os.execv(sys.argv[1], sys.argv[1:])", *COMMAND]
    assert within_reach(json.loads(ksmlab("inspect", "--json", command=command).stdout)) == []
    assert json.loads(ksmlab("lesson", "pages", "--json", command=command).stdout)["lesson"] == "pages"


@has_merge_all
def test_anothers_memoryksm_is_named():
    argv = [sys.executable, "-c", MERGE_ALL + "print(flush=True); sys.stdin.read()"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        error = ksmlab("lesson", "pages", status=1).stderr
    assert f"(pid {other.pid})" in error
    assert "MemoryKSM=no" in error
    until(lambda: counter("pages_sharing") == 0)
