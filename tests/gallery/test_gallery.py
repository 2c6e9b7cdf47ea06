"""Every shipped plan on every pretend host. All speeds and sizes are the scripted rig's, and made up."""

import functools
import os

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from lab.analysis.intervals import Verdict
from lab.host import sysfs
from lab.rig.preparation import for_plans
from tests.experiments import experiment
from tests.gallery.hosts import HOSTS
from tests.gallery.visit import refusals, visit
from tests.support import ROOT
from tests.sweep.machine import MERGED_SHARE, Machine

PLANS = sorted(path.stem for path in (ROOT / "plans").glob("*.toml"))
# The server runs Enterprise Linux, and Proxmox runs ksmtuned.
SWEEPING = [name for name in HOSTS if name not in ("server", "proxmox")]


class Text(SingleFileSnapshotExtension):
    file_extension = "txt"
    _write_mode = WriteMode.TEXT


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


@pytest.fixture(scope="module")
def visited(tmp_path_factory):
    return functools.cache(lambda name, plan, **flags: visit(name, plan, tmp_path_factory.mktemp(name), **flags))


def test_the_gallery(visited, snapshot):
    """For each plan, the hosts that are told the same, and then what they are told."""
    lines = []
    for plan in PLANS:
        hosts_by_answer = {}
        for name in HOSTS:
            outcome = visited(name, plan)
            hosts_by_answer.setdefault(tuple(outcome.lines), []).append(f"{name:16}{outcome.cpus}".rstrip())
        lines.append(f"== {plan}")
        for answer, hosts in hosts_by_answer.items():
            lines += [*hosts, *(f"    {line}" for line in answer), ""]
    assert "\n".join(lines) == snapshot(extension_class=Text)


@pytest.mark.parametrize("plan", ["demo", "curve"])
@pytest.mark.parametrize("name", SWEEPING)
def test_the_whole_of_what_ksm_does_to_the_vms_shows_in_the_speed(visited, name, plan):
    lead = visited(name, plan).study.lead
    assert lead.verdict is Verdict.FASTER
    assert [row.vms for row in visited(name, plan).study.rows if row.bottleneck] == []
    assert lead.effect.estimate == pytest.approx(1 / MERGED_SHARE, abs=0.01)


@pytest.mark.parametrize("name", [name for name in SWEEPING if HOSTS[name].has_second_threads])
def test_smt_on_and_off_differ_by_the_second_threads_of_the_same_cores(visited, name):
    outcome = visited(name, "hyperthreading")
    cpus = {row.smt: sysfs.cpu_list(row.guest_cpus) for row in outcome.study.valid}
    cores = [core for core in HOSTS[name].cores if core[0] in cpus["off"]]
    assert cpus["on"] == {cpu for core in cores for cpu in core}
    assert len(cpus["on"]) == 2 * len(cpus["off"])


def test_on_never_brings_up_a_sibling_that_was_offline_by_hand():
    machine = Machine("server-debian")
    for state in ("off", "on"):
        machine.switch_from("on", machine.found_online, state)
    assert machine.online() == HOSTS["server-debian"].cpus - {28, 29, 30, 31}


def test_the_vms_get_the_larger_of_a_ryzens_caches(visited):
    assert visited("ryzen", "curve").study.run.info.host["caches_kib"] == {"L3": 96 * 1024}


@pytest.mark.parametrize(
    ("flags", "part"), [({"cores": 3}, "balancer"), ({"tool": "siege", "vms": "1"}, "load generator")]
)
def test_another_limit_than_the_vms_is_named_and_the_verdict_is_not_the_same(visited, flags, part):
    lead = visited("desktop", "demo", **flags).study.lead
    assert lead.bottleneck.part == part
    assert lead.verdict is Verdict.INCONCLUSIVE


def test_smt_is_refused_on_cores_that_have_one_thread(visited):
    assert visited("laptop", "hyperthreading", cores=4).refusal.fix == "use --cores 2"
    assert visited("laptop", "hyperthreading", cores=2).refusal is None


@pytest.mark.parametrize(("control", "causes"), [("on", ["--smt on: no core"]), ("off", [])])
def test_without_a_sibling_online_smt_on_is_refused_unless_the_switch_brings_them(tmp_path, control, causes):
    host = HOSTS["nuc"].build(tmp_path, {0, 1}, control)
    planned = experiment("hyperthreading", host=for_plans(host))
    assert [refusal.message[:17] for refusal in refusals(planned, host)] == causes


def test_how_each_host_is_told_to_add_a_swap_disk(tmp_path, snapshot):
    fixes = {}
    for name in ("cloud", "server-debian", "laptop", "proxmox-untuned"):
        host = HOSTS[name].build(tmp_path / name)
        planned = experiment("density", host=for_plans(host), swap="host", ram_limit="5G")
        fixes[f"{name}, on {host.root_filesystem}"] = [refusal.with_fix for refusal in refusals(planned, host)]
    assert fixes == snapshot
