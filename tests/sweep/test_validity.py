from dataclasses import replace

import pytest

from lab.fleet.balancer import Backend
from lab.host.ksm import Counters
from lab.host.memory import PAGE_KIB, Memory
from lab.load.generator import Outcome
from lab.load.reading import Reading
from lab.plan.model import Plan
from lab.sweep import validity
from lab.sweep.arms import Entry
from lab.sweep.evidence import Evidence, Snapshot

SAVED_KIB = 100_000
MERGED = Counters(10, SAVED_KIB // PAGE_KIB, 3, 0, 500, 0)


def snapshot(served=(500, 500), *, saved_kib=SAVED_KIB, counters=MERGED, errors=0, huge_kib=0, swap_kib=0):
    memory = {"web1": Memory(200_000, 200_000 - saved_kib, huge_kib, swap_kib, 0, 0)}
    return Snapshot(counters, memory, {f"web{n}": Backend(True, 0, count, errors) for n, count in enumerate(served, 1)})


def outcome(cpu_s=1.0, **changes):
    return Outcome(
        replace(Reading("ab", rps=100, complete=1000, failed=0, non_2xx=0, seconds=10), **changes), "", cpu_s, 1
    )


ENTRY = Entry("merged", None, MERGED, SAVED_KIB, {"run": "0"})
GOOD = Evidence(ENTRY, snapshot((0, 0)), snapshot(), outcome(), ["web1", "web2"], 8, 10, {"pswpin": 0, "pswpout": 0})


def test_a_clean_measurement_has_nothing_against_it():
    assert validity.problems(GOOD, Plan()) == validity.warnings(GOOD, Plan()) == []


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"outcome": outcome(non_2xx=1000)}, "not 2xx"),
        ({"outcome": outcome(failed=1)}, "failed"),
        ({"outcome": outcome(rps=None)}, "without a summary"),
        ({"outcome": outcome(complete=1200)}, "and the load tool 1200"),
        ({"after": snapshot((1000, 0))}, "web2 served 0"),
        ({"after": snapshot((600, 400))}, "its share was 500"),
        ({"after": snapshot(errors=1)}, "errors from web1"),
        ({"names": ["web1"]}, "not in the fleet"),
        ({"after": snapshot(saved_kib=SAVED_KIB // 3)}, "below the floor"),
        ({"after": snapshot(counters=replace(MERGED, pages_scanned=501))}, "ksmd ran"),
        ({"after": snapshot(huge_kib=2048)}, "huge pages"),
        ({"after": snapshot(swap_kib=4)}, "swapped"),
        ({"spent": {"pswpin": 0, "pswpout": 1000}}, "swapped"),
        ({"entry": replace(ENTRY, saved_kib=0)}, "nothing was merged"),
        ({"entry": replace(ENTRY, saved_kib=SAVED_KIB * 3 // 2)}, "mappings show"),
        ({"entry": replace(ENTRY, arm="off")}, "although the arm is not"),
        ({"entry": replace(ENTRY, arm="scanning", settings={"run": "1"})}, "did not scan"),
        ({"changed_settings": {"run"}}, "someone changed"),
        ({"guest_troubles": ["web1 ran out of memory"]}, "out of memory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_fault_invalidates_with_its_reason(change, reason):
    assert reason in "; ".join(validity.problems(replace(GOOD, **change), Plan()))


def test_a_saturated_part_is_named():
    assert validity.bottleneck(replace(GOOD, outcome=outcome(cpu_s=9.5))) == "load generator"
    assert validity.bottleneck(replace(GOOD, spent={"balancer_cpu_s": 9.5})) == "balancer"


def test_a_climbing_rate_is_told_from_a_steady_one():
    assert validity.was_climbing([(t, t * t) for t in range(10)])
    assert not validity.was_climbing([(t, 100 * t) for t in range(10)])
