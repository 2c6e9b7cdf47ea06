"""What the runner may rely on, held against the scripted rig and the live one alike.

The tests of each rig share one fleet, and the last of them breaks it.
"""

import os
import random
import signal
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import pytest

from lab.errors import FleetError
from lab.fleet.spec import Layout, Slot
from lab.host.memory import PAGE_KIB
from lab.host.record import Host
from lab.plan.experiment import Experiment
from lab.plan.schedule import schedule
from lab.plan.states import State
from lab.results.info import RunInfo
from lab.results.row import FailedIn
from lab.rig import preparation, requirements
from lab.rig.live import LiveRig
from lab.rig.protocol import BrokenFleet, Load, RunningFleet
from lab.sweep import rows, twins
from tests.experiments import experiment
from tests.support import until
from tests.sweep.scripted import ScriptedRig, at_kvm_rates

VMS = 2
MERGING = 0
TWIN = 1
LAYOUT = Layout(slots=3, pools=2, merging_pool=MERGING)
# The figures without which a row cannot be reported.
FIGURES = (
    *("rps", "complete", "p99_ms", "served_min", "pss_mib", "per_guest_mib", "saved_mib", "pages_sharing"),
    *("guest_cpu_ms_per_request", "balancer_cpu_ms_per_request", "load_cpu_ms_per_request"),
)


class Bench(NamedTuple):
    host: Host
    planned: Experiment
    fleet: RunningFleet
    kill: Callable[[Slot], None]

    @property
    def setting(self):
        return self.planned.settings[0]


def plan_for(host):
    quick = {"seconds": 1, "warmup_seconds": 0.25, "warmup_limit_seconds": 1, "guest_warmup_requests": 30}
    design = {"vms": VMS, "ksm": "off,merged", "pairing": "twins", "repeats": 1, "seed": 1, "stall_seconds": 20}
    return experiment(
        host=preparation.for_plans(host), guest="debian", accel="tcg", huge_pages=False, **quick, **design
    )


@pytest.fixture(
    scope="module", params=["scripted", pytest.param("live", marks=[pytest.mark.vm, pytest.mark.needs("mmdebstrap")])]
)
def bench(request):
    if request.param == "scripted":
        rig = ScriptedRig(at_kvm_rates, host="laptop")
        planned = plan_for(rig.machine.host)
        with rig.boot(planned.settings[0], LAYOUT) as fleet:
            fleet.resize(VMS)
            yield Bench(rig.machine.host, planned, fleet, lambda slot: setattr(rig, "dead", slot))
        return
    planned = plan_for(preparation.current_host())
    with preparation.open_lab(planned) as lab, LiveRig(lab).boot(lab.setting, LAYOUT) as fleet:
        fleet.resize(VMS)
        vms = fleet.guests.guests
        yield Bench(lab.custody.host, planned, fleet, lambda slot: os.kill(vms[slot].qemu.pid, signal.SIGKILL))


def test_the_vms_have_the_cpus_that_placement_chose_on_the_host(bench):
    facts = bench.fleet.resize(VMS)
    placement = requirements.placement_for(bench.setting, bench.host)
    assert facts.guest_cpus == placement.guests
    assert facts.balancer_cpus == len(placement.balancer)
    assert bench.fleet.vms == VMS


def test_a_pool_shows_its_vms_the_balancer_and_every_slot(bench):
    seen = bench.fleet.observe(TWIN)
    assert list(seen.memory) == ["balancer", "twin1", "twin2"]
    assert list(seen.backends) == ["twin1", "twin2", "twin3"]
    # Health checks are requests too, so they are off whenever a pool is observed.
    assert not any(backend.healthy for backend in seen.backends.values())


def test_hyperthreading_is_seen_as_the_host_has_it(bench):
    bench.fleet.enter(State.OFF, bench.setting)
    assert bench.fleet.leave().smt_seen == {bench.host.facts["smt"]} - {None}


def test_a_load_is_spread_evenly_over_its_own_pool(bench):
    def served():
        return [backend.served for pool in (MERGING, TWIN) for backend in bench.fleet.observe(pool).backends.values()]

    before = served()
    reading = bench.fleet.load(bench.setting, TWIN, Load(requests=60)).outcome.reading
    gained = [after - earlier for earlier, after in zip(before, served(), strict=True)]
    assert reading.complete == 60
    assert reading.p99_ms >= reading.p50_ms > 0
    assert gained == [0, 0, 0, 30, 30, 0]


def test_merging_saves_ram_in_one_pool_until_it_is_undone(bench):
    def used_kib(pool):
        return sum(vm.ram_pss_kib for vm in bench.fleet.observe(pool).memory.values())

    bench.fleet.enter(State.OFF, bench.setting)
    unmerged_kib = used_kib(MERGING)
    start = bench.fleet.enter(State.MERGED, bench.setting)
    assert start.saved_kib == pytest.approx(start.counters.pages_saved * PAGE_KIB, rel=0.1)
    assert used_kib(MERGING) < 0.9 * unmerged_kib
    assert bench.fleet.observe(TWIN).saved_kib == 0
    assert bench.fleet.enter(State.OFF, bench.setting).saved_kib == 0


def test_a_block_gives_valid_rows_with_every_figure(bench):
    block = replace(schedule(bench.planned)[0], state_pool=MERGING)
    info = RunInfo(plan={"workload": "static"}, accel="tcg", host=dict(bench.host.facts))
    facts = bench.fleet.resize(VMS)
    judged = {}
    for measurement in twins.measure(bench.fleet, block, random.Random(1), None):
        conditions = rows.conditions(bench.planned, info, block, measurement.label, facts)
        judged[measurement.label] = rows.judged(conditions, measurement, bench.setting, facts)
    assert {label: row.problems for label, row in judged.items()} == {"merged": [], "off": []}
    assert [figure for figure in FIGURES if not getattr(judged["merged"], figure)] == []
    assert judged["merged"].baseline_rps == judged["off"].rps
    assert judged["merged"].pss_mib < judged["off"].pss_mib


def test_a_death_breaks_the_fleet_and_is_laid_at_its_own_pool(bench):
    bench.kill(Slot(2, TWIN))
    until(bench.fleet.troubles, 30)
    with pytest.raises(FleetError, match="twin2") as caught:
        bench.fleet.observe(MERGING)
    broken = BrokenFleet(caught.value, bench.fleet)
    assert broken.seen_from(TWIN) is FailedIn.STATE
    assert broken.seen_from(MERGING) is FailedIn.TWIN
