from dataclasses import replace

import pytest

from lab.fleet.balancer import Backend
from lab.host.ksm import Counters
from lab.host.memory import PAGE_KIB, Memory
from lab.load.generator import ToolRun
from lab.load.reading import Reading
from lab.plan.states import State
from lab.rig.evidence import FleetFacts, LoadRun, Snapshot, StateEnd, StateStart, Traffic, Usage
from lab.sweep import cautions, rows, validity, warm_up
from lab.sweep.measurement import Measurement, Observation, StateData, Warmup
from tests.experiments import experiment

SAVED_KIB = 100_000
MERGED = Counters(10, SAVED_KIB // PAGE_KIB, 3, 0, 500, 0)
SETTING = experiment().settings[0]
FLEET = FleetFacts(frozenset({0, 1}), balancer_cpus=2, balancer_vcpus=1)


def snapshot(served=(500, 500), *, saved_kib=SAVED_KIB, counters=MERGED, errors=0, guests=2, polled_s=None, **ram):
    memory = replace(Memory(200_000, 200_000 - saved_kib // guests, 0, 0, 0, 0), **ram)
    backends = {f"web{n}": Backend(True, 0, count, errors) for n, count in enumerate(served, 1)}
    return Snapshot(
        counters, {f"web{n + 1}": memory for n in range(guests)}, backends, {}, polled_s, polled_s, sum(served)
    )


def burst(cpu_s=1.0, usage=None, traffic=(), drain_gap_s=0, **changes):
    reading = replace(Reading("ab", rps=100, complete=1000, failed=0, non_2xx=0, seconds=10), **changes)
    return LoadRun(ToolRun(reading, "", cpu_s, 1), Usage(**usage or {}), list(traffic), drain_gap_s)


def traffic(silent_from=0, silent_s=0, received=lambda at_s: 1000 * at_s, starts_s=0):
    """Ten seconds of samples, with a time in which nothing comes back."""
    times = [step / 4 for step in range(41)]
    busy = [max(0, at_s - starts_s - min(max(at_s - silent_from, 0), silent_s)) for at_s in times]
    return [Traffic(at_s, int(at_s > starts_s), int(received(own))) for at_s, own in zip(times, busy, strict=True)]


REACHED = StateStart(None, MERGED, SAVED_KIB)
GOOD = Observation(State.MERGED, REACHED, Warmup([burst()], True), snapshot((0, 0)), [burst()], snapshot(), StateEnd())
UNMERGED = {"saved_kib": 0, "mergeable": False}
TWIN = replace(GOOD, state=State.OFF, start=None, before=snapshot((0, 0), **UNMERGED), after=snapshot(**UNMERGED))


def problems(seen=GOOD, **changes):
    seen = replace(seen, **changes)
    return "; ".join(
        validity.disturbances(seen.end, SETTING.plan, None) + validity.problems(StateData([seen]), SETTING)
    )


def row(**changes):
    setting = {"smt": None, "repeat": 1, "vms": 2, "ksm": "merged", "label": "merged"}
    return rows.judged(setting, Measurement("merged", StateData([replace(GOOD, **changes)])), SETTING, FLEET)


def test_a_clean_measurement_has_nothing_against_it():
    assert problems() == problems(TWIN) == ""
    assert row().warnings == []


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"loads": [burst(non_2xx=1000)]}, "not 2xx"),
        ({"loads": [burst(failed=1)]}, "failed"),
        ({"loads": [burst(rps=None)]}, "without a summary"),
        ({"loads": [burst(complete=1200)]}, "and the load tool 1200"),
        ({"after": snapshot((1000, 0))}, "web2 served 0"),
        ({"after": snapshot((600, 400))}, "its share was 500"),
        ({"after": snapshot(errors=1)}, "1 error from web1"),
        ({"after": snapshot(guests=1)}, "not in the fleet"),
        ({"after": snapshot(saved_kib=SAVED_KIB // 3)}, "below the floor"),
        ({"after": snapshot(counters=replace(MERGED, pages_scanned=501))}, "ksmd ran"),
        ({"after": snapshot(huge_kib=2048)}, "huge pages"),
        ({"after": snapshot(swap_kib=516)}, "swapped"),
        ({"after": snapshot(rss_kib=0)}, "RAM was not found"),
        ({"before": snapshot((0, 0), swap_kib=516)}, "swapped"),
        ({"start": replace(REACHED, saved_kib=0)}, "nothing was merged"),
        ({"start": replace(REACHED, saved_kib=SAVED_KIB * 3 // 2)}, "mappings show"),
        ({"state": State.OFF}, "although this state has none"),
        ({"state": State.SCANNING}, "did not scan"),
        ({"end": StateEnd(frozenset({"run"}))}, "someone changed"),
        ({"troubles": ["web1 ran out of memory"]}, "out of memory"),
        ({"loads": [burst(traffic=traffic(3, 4))]}, "no reply came for 4.0 s"),
        ({"loads": [burst(traffic=traffic(0, 3))]}, "no reply came"),
        ({"loads": [burst(traffic=traffic(7, 3))]}, "no reply came"),
        ({"loads": [burst(drain_gap_s=19)]}, "no reply came for 19.0 s"),
        ({"end": StateEnd(pause_s=5)}, "the lab itself stood still for 5.0 s"),
        ({"warmup": Warmup([burst(complaints=["it broke"])], True)}, "in the warm-up, it broke"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_fault_invalidates_with_its_reason(change, reason):
    assert reason in problems(**change)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"after": snapshot(saved_kib=0)}, "were mergeable"),
        ({"before": snapshot((0, 0), mergeable=False)}, "although this state has none"),
        ({"loads": [burst(usage={"pages_scanned": 1})]}, "ksmd ran"),
    ],
)
def test_the_unmerged_twin_is_proven_too(change, reason):
    assert reason in problems(TWIN, **change)


def test_short_pauses_a_slow_ssh_and_the_tools_sorting_are_no_stall():
    assert row(loads=[burst(traffic=traffic(3, 0.75))]).longest_gap_seconds == 0.75
    assert problems(loads=[burst(traffic=traffic(3, 0.75))], end=StateEnd(pause_s=0.9)) == ""
    assert problems(loads=[burst(traffic=traffic(starts_s=4), seconds=6)]) == ""
    assert problems(loads=[burst(traffic=traffic(6, 4), seconds=6)]) == ""


@pytest.mark.parametrize(("errors", "valid"), [(10, True), (11, False)])
def test_one_error_in_ten_thousand_is_tolerated_and_reported(errors, valid):
    after = snapshot((50_000, 50_000 - errors), errors=errors // 2)
    judged = row(loads=[burst(complete=100_000, non_2xx=errors)], after=after)
    assert (judged.valid, judged.errors) == (valid, errors)


def test_a_saturated_part_is_named():
    assert row(loads=[burst(cpu_s=9.5)]).bottleneck == "load generator"
    for network_s, named in ((0.5, "balancer"), (9, "balancer"), (4, None)):
        usage = {"balancer_cpu_s": 9.5, "balancer_network_cpu_s": network_s}
        assert row(loads=[burst(usage=usage)]).bottleneck == named


def test_a_balancer_and_a_load_tool_that_fill_their_shared_cpu_together_are_the_limit():
    half_each = StateData([replace(GOOD, loads=[burst(cpu_s=4.5, usage={"balancer_cpu_s": 5})])])
    one_cpu = replace(FLEET, balancer_cpus=1)
    assert cautions.bottleneck(half_each, one_cpu) is None
    assert cautions.bottleneck(half_each, replace(one_cpu, load_runs_beside_balancer=True)) == "balancer"


def test_halt_polling_is_not_work():
    busy = [burst(usage={"balancer_cpu_s": 9.5, "guest_cpu_s": 10})]
    judged = row(loads=busy, before=snapshot((0, 0), polled_s=1), after=snapshot(polled_s=7))
    assert judged.bottleneck is None
    assert judged.balancer_cpu_ms_per_request == 3.5
    assert (judged.guest_cpu_ms_per_request, judged.guest_halt_poll_ms_per_request) == (4, 6)


def test_a_counter_that_ran_backwards_is_unknown_not_negative():
    assert Usage(guest_cpu_s=1, steal_s=3).since(Usage(guest_cpu_s=9, steal_s=1)) == Usage(steal_s=2)


def test_a_climbing_rate_is_told_from_a_steady_one():
    climbing, steady = burst(traffic=traffic(received=lambda at_s: 100 * at_s**2)), burst(traffic=traffic())
    assert row(loads=[climbing]).warnings == ["the speed was still climbing"]
    assert not row(loads=[steady]).warnings
    assert warm_up.is_level([steady])
    assert not warm_up.is_level([climbing])
