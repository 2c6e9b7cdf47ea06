"""The record of a pretend root owes nothing to the machine that runs the test."""

import pytest

from tests.host.pretend import CPU, pretend_host


def test_a_runs_facts_come_from_the_root(tmp_path):
    changes = {f"sys/{CPU}/cpufreq/boost": 1, f"sys/{CPU}/vulnerabilities/l1tf": "Not affected"}
    assert pretend_host(tmp_path, changes).facts_for(frozenset({2, 3})) == {
        "cpu": "Pretend CPU",
        "cpus": 8,
        "cores": 4,
        "caches_kib": {"L3": 8192},
        "memory_mib": 16384,
        "swap_mib": 0,
        "kernel": "6.12.0-pretend",
        "os": "Debian GNU/Linux 12 (bookworm)",
        "virtual_machine": False,
        "private_kernel": False,
        "smt": "on",
        "smt_control": "on",
        "transparent_huge_pages": "always",
        "governor": None,
        "frequency_driver": None,
        "turbo": True,
        "max_page_sharing": "256",
        "merge_across_nodes": "1",
        "mitigations": {"l1tf": "Not affected"},
        "ksmtuned": False,
    }


@pytest.mark.parametrize(("active", "state"), [(1, "on"), (0, "off"), (None, None)])
def test_the_facts_say_how_smt_was_found(tmp_path, active, state):
    assert pretend_host(tmp_path, {f"sys/{CPU}/smt/active": active}).facts["smt"] == state


def test_the_cache_and_the_governor_are_those_of_the_cpus_in_use(tmp_path):
    changes = {f"sys/{CPU}/cpu1/cache/index3/size": "98304K", f"sys/{CPU}/cpu1/cpufreq/scaling_governor": "powersave"}
    facts = pretend_host(tmp_path, changes, sockets=[[[0]], [[1]]]).facts_for(frozenset({1}))
    assert facts["caches_kib"] == {"L3": 98304}
    assert facts["governor"] == "powersave"


def test_taskset_narrows_the_usable_cores_but_not_the_facts(tmp_path):
    host = pretend_host(tmp_path, {"proc/self/status": "Cpus_allowed_list:\t2-3,7"})
    assert [core.cpus for core in host.cores] == [{2}, {3, 7}]
    assert host.facts["cores"] == 4


@pytest.mark.parametrize("line", ["ID=fedora", 'ID="fedora"', "ID='fedora'"])
def test_os_release_is_read_however_it_quotes(tmp_path, line):
    assert pretend_host(tmp_path, {"etc/os-release": None, "usr/lib/os-release": line}).guest == "fedora"
