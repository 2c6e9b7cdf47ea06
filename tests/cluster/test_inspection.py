import csv
import sys

import pytest

from lab.cli.hosts import print_rows
from lab.cluster import ansible
from lab.cluster.ansible import Event, EventKind
from lab.cluster.inspection import Figures, Inspection, totals
from lab.errors import LabError
from lab.results.export import as_csv


def inspected(**hosts):
    """Each host is its machine, what its one VM holds, its saving now and its possible saving."""
    inspection = Inspection()
    for name, (machine, held, saved, possible) in hosts.items():
        survey = {"state": "scanning", "all_processes_visible": saved is not None, "saved_mib": saved}
        survey |= {"memory_mib": 1000, "processes": [{"vm": True, "pss_mib": held}, {"vm": False, "pss_mib": 7}]}
        survey["managers"] = ["ksmtuned (running)"] if name == "b" else []
        if possible:
            advice = {"enable": "yes", "gain_mib": max(0, possible - saved), "more_vms": 2}
            survey |= {"estimate": {"saving_mib": possible}, "advice": advice}
        inspection.note(Event(name, EventKind.OK, "ksmlab", {"survey": survey, "machine": machine}))
    return inspection


def test_hosts_are_ranked_by_what_is_still_to_gain_and_a_machine_counts_once():
    rows = inspected(a=(1, 900, 490, 500), b=(2, 300, 0, 200), b2=(2, 300, 0, 200), c=(3, 950, 60, 50)).rows()
    assert [(row.name, row.figures.gain_mib) for row in rows] == [("b", 200), ("b2", 200), ("a", 10), ("c", 0)]
    assert totals(rows) == Figures(3, 0, 3000, 2150, 550, 750, 210, 6)


def test_the_gain_is_the_hosts_own_figure_which_leaves_out_a_process_that_it_could_not_read():
    inspection = inspected(a=(1, 900, 400, 500))
    inspection.hosts["a"]["advice"]["gain_mib"] = 350
    assert inspection.rows()[0].figures.gain_mib == 350


def test_what_a_host_could_not_see_is_unknown_in_the_total_too(capsys):
    print_rows(inspected(**{"a\x1b[2J": (1, 100, None, None), "b": (2, 300, 20, None)}).rows(), estimate=False)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()[2:5]]
    assert lines[0] == ["b", "scanning", "1,000", "1", "0", "300", "20", "ksmtuned"]
    assert lines[1][0] == "a\\x1b[2J"
    assert lines[2] == ["total", "2", "machines", "2,000", "?", "?", "?", "?"]


def test_csv_has_every_host_and_names_stay_text():
    inspection = inspected(**{"=1+1": (1, 900, 0, 500)})
    inspection.hosts["=1+1"]["processes"][0]["unmergeable"] = [{"size_mib": 512}]
    inspection.failed["-dead,one"] = "unreachable"
    text = as_csv(iter(inspection.table()))
    first, second = csv.DictReader(text.splitlines())
    assert (first["host"], first["enable"], first["gain_mib"], first["blocked_vms"]) == ("'=1+1", "yes", "500.0", "1")
    assert (second["host"], second["failed"], second["vms"]) == ("'-dead,one", "unreachable", "")


@pytest.mark.parametrize(
    ("result", "fix"),
    [
        ({"msg": "Module result deserialization failed", "module_stdout": "SyntaxError"}, "ansible_python_interpreter"),
        ({"msg": "The module interpreter '/x' was not found."}, "ansible_python_interpreter"),
        ({"msg": "Timed out waiting for become success or become password prompt."}, "sudo.ws"),
    ],
)
def test_ansibles_own_errors_get_a_fix(result, fix):
    assert fix in Event("a", EventKind.FAILED, "ksmlab", result).reason.partition("fix:")[2]


def test_an_answer_that_is_no_survey_fails_that_host_alone():
    inspection = inspected(a=(1, 100, 0, None))
    inspection.note(Event("b", EventKind.OK, "ksmlab", {"survey": {"state": 3}}))
    assert list(inspection.to_json()["hosts"]) == ["a"]
    assert list(inspection.failed) == ["b"]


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
