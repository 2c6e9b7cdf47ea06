import sys

import pytest

from lab.cli.hosts import print_rows
from lab.cluster import ansible
from lab.cluster.ansible import Event, EventKind
from lab.cluster.inspection import Figures, Inspection, totals
from lab.errors import LabError


def inspected(**hosts):
    """Each host is its machine, what its one VM holds, its saving now and its possible saving."""
    found = Inspection()
    for name, (machine, held, saved, possible) in hosts.items():
        survey = {"state": "scanning", "all_processes_visible": saved is not None, "saved_mib": saved}
        survey |= {"memory_mib": 1000, "processes": [{"vm": True, "pss_mib": held}, {"vm": False, "pss_mib": 7}]}
        survey |= {"estimate": {"saving_mib": possible, "further_mib": max(0, possible - saved)}} if possible else {}
        found.note(Event(name, EventKind.OK, "ksmlab", {"survey": survey, "machine": machine}))
    return found


def test_hosts_are_ranked_by_what_is_still_to_gain_and_a_machine_counts_once():
    rows = inspected(a=(1, 900, 490, 500), b=(2, 300, 0, 200), b2=(2, 300, 0, 200), c=(3, 950, 60, 50)).rows()
    assert [(row.name, row.figures.gain_mib) for row in rows] == [("b", 200), ("b2", 200), ("a", 10), ("c", 0)]
    assert totals(rows) == Figures(3, 3000, 2150, 550, 750, 210)


def test_the_gain_is_the_hosts_own_figure_which_leaves_out_a_process_that_it_could_not_read():
    found = inspected(a=(1, 900, 400, 500))
    found.hosts["a"]["estimate"]["further_mib"] = 350
    assert found.rows()[0].figures.gain_mib == 350


def test_what_a_host_could_not_see_is_unknown_in_the_total_too(capsys):
    print_rows(inspected(**{"a\x1b[2J": (1, 100, None, None), "b": (2, 300, 20, None)}).rows(), estimate=False)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()[2:5]]
    assert lines[0] == ["b", "scanning", "1", "1,000", "300", "20"] and lines[1][0] == "a\\x1b[2J"
    assert lines[2] == ["total", "2", "machines", "?", "2,000", "?", "?"]


def test_an_answer_that_is_no_survey_fails_that_host_alone():
    found = inspected(a=(1, 100, 0, None))
    found.note(Event("b", EventKind.OK, "ksmlab", {"survey": {"state": 3}}))
    assert list(found.to_json()["hosts"]) == ["a"] and list(found.failed) == ["b"]


def test_without_the_extra_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ansible_runner", None)
    with pytest.raises(LabError, match="optional extra") as refusal:
        ansible.program("ansible-playbook")
    assert "setup" in refusal.value.fix


def test_a_password_that_only_ansible_cfg_asks_for_is_asked_for_too():
    answers = ansible.passwords(["--vault-id=lab@prompt"], {"DEFAULT_BECOME_ASK_PASS": True}, str.upper)
    prompts = ("BECOME password[defaults to SSH password]: ", "Vault password (lab): ", "Vault password: ")
    given = [[answer for pattern, answer in answers.items() if pattern.search(prompt)] for prompt in prompts]
    assert given == [["BECOME PASSWORD: "], ["VAULT PASSWORD (LAB): "], []]
