"""What goes on in a desktop does not spoil a run, and what was warned of stays with it."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest

from lab import process
from lab.control.awake import kept_awake
from lab.results.run import Run, RunInfo
from lab.sweep import hazards
from tests import made_up
from tests.experiments import experiment
from tests.gallery.hosts import HOSTS
from tests.support import ROOT, until
from tests.sweep.machine import Machine
from tests.sweep.scripted import ScriptedRig, once, sweep

CURVE = {"vms": "1-4", "ksm": "off,merged", "repeats": 1, "seconds": 1, "seed": 1}


def swapping(kib):
    return once(lambda rig: setattr(rig, "swap_kib", kib), "resize", nth=2)


def test_a_few_pages_in_swap_cost_no_retry(tmp_path):
    rows, _ = sweep(tmp_path, experiment(**CURVE), ScriptedRig(before=swapping(16)))
    assert [row.valid for row in rows] == [True] * 8


@pytest.mark.parametrize("pairing", ["twins", "toggle"])
def test_vms_in_swap_cost_one_retry_on_a_fresh_fleet(tmp_path, pairing):
    planned = experiment(**CURVE, pairing=pairing, fresh_fleets=False)
    rig = ScriptedRig(before=swapping(4096))
    rows, given_up = sweep(tmp_path, planned, rig)
    assert given_up == []
    assert {(row.vms, row.attempt) for row in rows if not row.valid} == {(2, 1)}
    assert rig.boots == 2


def test_another_programs_swapping_is_only_noted(tmp_path):
    rig = ScriptedRig()
    rig.others_swapped_pages = 50_000
    rows, _ = sweep(tmp_path, experiment(**CURVE), rig)
    assert [row.valid for row in rows] == [True] * 8
    assert rows[0].warnings == ["the host was swapping"]


@pytest.mark.parametrize(
    ("driver", "governor", "is_warned_of"),
    [
        ("intel_pstate", "powersave", False),
        ("amd-pstate-epp", "powersave", False),
        ("acpi-cpufreq", "schedutil", False),
        ("acpi-cpufreq", "powersave", True),
        ("amd-pstate", "powersave", True),
    ],
)
def test_only_a_governor_that_holds_the_clock_down_is_warned_of(tmp_path, driver, governor, is_warned_of):
    host = replace(HOSTS["nuc"], cpufreq=(driver, governor)).build(tmp_path)
    assert len(list(hazards.of_the_host(RunInfo(host=host.facts_for()), busy=0))) == is_warned_of


@pytest.mark.parametrize(("name", "offered"), [("desktop", "--tool wrk"), ("laptop", "--tool ab")])
def test_a_lighter_load_tool_is_one_that_the_host_can_have(name, offered):
    row = made_up.curve_rows(bottleneck="load generator", tool="siege")[0]
    (warning,) = hazards.of_a_row(row, Machine(name).host)
    assert f"fix: use {offered}," in warning


def test_the_run_keeps_the_warnings_of_every_sitting(tmp_path):
    sweep(tmp_path, experiment(**CURVE), ScriptedRig())
    for busy in (0.5, 0, 0.75):
        run = Run.open(tmp_path)
        hazards.announce(run, list(hazards.of_the_host(run.info, busy)))
    assert [warning[:22] for warning in Run.open(tmp_path).info.warnings] == [
        "other programs use 50%",
        "other programs use 75%",
    ]


@pytest.fixture
def inhibitor(tmp_path, monkeypatch):
    """A stand-in for systemd-inhibit, which notes its PID and its words, and then runs its command."""
    program = tmp_path / "systemd-inhibit"
    program.write_text(f'#!/bin/sh\necho $$ "$1" >{tmp_path}/new\nmv {tmp_path}/new {tmp_path}/held\nshift 3\n"$@"\n')
    program.chmod(0o755)
    monkeypatch.setattr(process, "search_path", lambda: f"{tmp_path}:{os.defpath}")
    return program


def holder(folder):
    until((folder / "held").exists, 30)
    return psutil.Process(int((folder / "held").read_text().split()[0]))


def has_ended(child):
    with suppress(psutil.NoSuchProcess):
        return child.status() == psutil.STATUS_ZOMBIE
    return True


def test_sleep_is_held_off_during_the_block_and_no_longer(tmp_path, inhibitor):
    with suppress(KeyboardInterrupt), kept_awake():
        lock = holder(tmp_path)
        assert not has_ended(lock)
        raise KeyboardInterrupt
    assert has_ended(lock)
    assert (tmp_path / "held").read_text().split()[1] == "--what=sleep:handle-lid-switch"


def test_the_lock_on_sleep_ends_with_a_killed_lab(tmp_path, inhibitor):
    script = (
        f"from lab import process; process.search_path = lambda: {process.search_path()!r}\n"
        "from lab.control.awake import kept_awake\n"
        "with kept_awake(): input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, cwd=ROOT) as lab:
        lock = holder(tmp_path)
        lab.send_signal(signal.SIGKILL)
    until(lambda: has_ended(lock), 30)


def test_a_host_that_refuses_the_lock_runs_without_a_word(tmp_path, inhibitor, capfd):
    inhibitor.write_text(f"#!/bin/sh\necho Failed to inhibit >&2\ntouch {tmp_path}/refused\nexit 1\n")
    with kept_awake():
        until((tmp_path / "refused").exists, 30)
    assert capfd.readouterr().err == ""


def test_a_host_without_systemd_starts_nothing(monkeypatch):
    monkeypatch.setattr(process, "search_path", lambda: "/nowhere")
    before = psutil.Process().children()
    with kept_awake():
        assert psutil.Process().children() == before
