"""Proofs with real guests that take minutes each. `make test-long` runs them."""

import json
import math
import os
import signal
import time
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest

from lab.rig.live import one_pool
from lab.rig.preparation import open_lab
from lab.rig.protocol import Load
from tests.experiments import experiment
from tests.support import descendants, guests, is_mergeable, ksmlab, quick_plan, rows, started, until

pytestmark = [pytest.mark.vm, pytest.mark.long, pytest.mark.usefixtures("image")]
A_A = ("--pairing", "twins", "--ksm", "off,again=off", "--vms", 3, "--set", "huge_pages=auto")


def verdict(run):
    found = json.loads(ksmlab("report", run, "--json").stdout)
    print(f"\nratio {found['ratio']:.4f} ({found['low']:.4f} to {found['high']:.4f}): {found['verdict']}")
    return found


def test_the_api_and_php_workloads_serve_and_merge_as_levels_of_one_sweep(tmp_path):
    flags = ("--vary", "workload=api,php", "--vms", 2, "--ksm", "off,merged", "--seconds", 2)
    ksmlab("sweep", quick_plan(tmp_path), *flags, "--out", tmp_path / "run")
    valid = {(row["workload"], row["ksm"]): row for row in rows(tmp_path / "run") if row["valid"]}
    assert len(valid) == 4
    assert all(valid[name, "merged"]["saved_mib"] > 40 for name in ("api", "php"))
    assert (
        len({fleet["image"]["digest"] for fleet in json.loads((tmp_path / "run/run.json").read_text())["fleets"]}) == 2
    )
    assert "Nothing is left" in ksmlab("sweep", "--resume", "--dry-run", "--out", tmp_path / "run").stdout


def test_twins_work_with_every_tool(tmp_path):
    flags = ("--pairing", "twins", "--vary", "tool=siege,wrk", "--vms", 1, "--ksm", "off,unmerged", "--seconds", 4)
    ksmlab("sweep", quick_plan(tmp_path), *flags, "--out", tmp_path / "run")
    valid = {row["tool"]: row for row in rows(tmp_path / "run") if row["valid"] and row["ksm"] == "unmerged"}
    assert valid["siege"]["baseline_rps"] > 0
    assert valid["siege"]["p99_ms"] is None
    assert valid["wrk"]["baseline_rps"] > 0
    assert 0 < valid["wrk"]["p50_ms"] < valid["wrk"]["p99_ms"]


def test_twins_find_nothing_where_nothing_is(tmp_path):
    """A true method fails the first check once in a hundred runs. The second keeps noise from passing for fairness."""
    ksmlab("sweep", quick_plan(tmp_path), *A_A, "--repeats", 6, "--seconds", 8, "--out", tmp_path / "run")
    found = verdict(tmp_path / "run")
    # From the 95% interval of six repeats to the 99% one.
    assert abs(math.log(found["ratio"])) < math.log(found["high"] / found["ratio"]) * 4.032 / 2.571
    assert found["low"] > 0.92
    assert found["high"] < 1.08


def test_a_slowdown_planted_on_the_arms_pool_is_found_at_about_its_size(tmp_path):
    stopped_s = total_s = 0
    words = (quick_plan(tmp_path), *A_A, "--repeats", 4, "--seconds", 5, "--out", tmp_path / "run")
    with started("sweep", *words, log=tmp_path / "log") as child:
        while child.poll() is None:
            until(lambda: child.poll() is not None or descendants(child, "ab"))
            with suppress(OSError, psutil.Error):
                # The pool in the state is the mergeable one, whichever that is in this repeat.
                victims = [one for one in guests(child).values() if is_mergeable(one)]
                for _ in range(8):
                    began = time.monotonic()
                    for number, seconds in ((signal.SIGSTOP, 0.025), (signal.SIGCONT, 0.1)):
                        for victim in victims:
                            with suppress(psutil.Error):
                                victim.send_signal(number)
                        stopped_s += (time.monotonic() - began) * (number == signal.SIGCONT)
                        time.sleep(seconds)
                    total_s += time.monotonic() - began
    assert child.returncode == 0, (tmp_path / "log").read_text()
    found, planted = verdict(tmp_path / "run"), stopped_s / total_s
    print(f"planted: stopped for {planted:.1%} of the time")
    # The balancer goes on with its part of the work while the pool is stopped, so a little less is lost.
    assert found["verdict"] == "slower"
    assert 1 - found["ratio"] == pytest.approx(planted, rel=1 / 3)


def test_common_data_merges_and_a_guests_own_data_does_not(tmp_path):
    flags = ("--vary", "unique_mib=0,48", "--vary", "common_mib=0,48", "--vms", 2, "--ksm", "merged", "--vcpus", 2)
    ksmlab("sweep", quick_plan(tmp_path), *flags, "--out", tmp_path / "run")
    valid = {(row["unique_mib"], row["common_mib"]): row for row in rows(tmp_path / "run") if row["valid"]}
    used = {levels: row["guest_ram_mib"] - valid[0, 0]["guest_ram_mib"] for levels, row in valid.items()}
    print(f"\nMiB more than without data, by own and common data: {used}")
    assert [used[48, 0], used[0, 48], used[48, 48]] == pytest.approx([96, 48, 144], abs=16)


def test_a_balancer_with_two_vcpus_boots_and_spreads_the_load():
    """A host with few cores would never give it two."""
    small = experiment(guest="debian", accel="tcg", pairing="toggle", vms=2, cores=1)
    with open_lab(small) as lab:
        wide = replace(lab.placements[lab.setting], balancer=frozenset(os.sched_getaffinity(0)), balancer_vcpus=2)
        with one_pool(replace(lab, placements={lab.setting: wide}), 2) as fleet:
            assert fleet.resize(2).balancer_vcpus == 2
            assert "Nbthread: 2" in fleet.guests.balancer.ask("show info")
            assert not fleet.load(lab.setting, 0, Load(requests=200)).outcome.reading.problems
            assert [backend.served for backend in fleet.observe(0).backends.values()] == pytest.approx(
                [100, 100], abs=8
            )


def test_free_page_reporting_returns_ram_and_needs_no_limit(tmp_path):
    flags = ("--vms", 2, "--ksm", "off", "--vary", "free_page_reporting=false,true", "--out", tmp_path / "run")
    ksmlab("sweep", quick_plan(tmp_path), *flags)
    resident_mib = {row["free_page_reporting"]: row["resident_mib"] for row in rows(tmp_path / "run") if row["valid"]}
    print(resident_mib)
    assert resident_mib[True] < resident_mib[False] - 5
