"""What the report tells its reader to do: in a ticket, and about a question that is still open."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from lab.cli import answers
from lab.report import markdown
from lab.report.as_json import document
from lab.report.study import Study
from tests import made_up
from tests.made_up import changed, curve_rows, operator_rows, operator_run
from tests.support import ksmlab

START = datetime(2026, 1, 1, tzinfo=UTC)


def last_line(tmp_path, capsys, rows, minutes_a_repeat=2, finished=True):
    timed = [
        changed([row], time=(START + timedelta(minutes=minutes_a_repeat * row.repeat)).isoformat())[0] for row in rows
    ]
    answers.show([Study.of(made_up.run(tmp_path, timed, started=START.isoformat(), finished=finished))], full=False)
    return capsys.readouterr().out.splitlines()[-1]


def test_a_longer_run_is_advised_with_its_repeats_and_their_time(tmp_path, capsys):
    line = last_line(tmp_path, capsys, curve_rows(noise=0.02))
    minutes, repeats = re.fullmatch(
        r"Run it longer \((\d+) min more\): .* sweep --resume .* --repeats (\d+)", line
    ).groups()
    assert int(minutes) == 2 * (int(repeats) - 5)


@pytest.mark.parametrize(("noise", "minutes_a_repeat"), [(0.2, 0.01), (0.02, 60)], ids=["many repeats", "slow repeats"])
def test_a_quieter_host_is_advised_where_repeats_would_take_too_long(tmp_path, capsys, noise, minutes_a_repeat):
    assert last_line(tmp_path, capsys, curve_rows(noise=noise), minutes_a_repeat).startswith("Use a quieter host")


def test_no_longer_run_is_advised_while_the_balancer_is_the_limit(tmp_path, capsys):
    assert last_line(tmp_path, capsys, curve_rows(noise=0.02, bottleneck="balancer")).startswith("Speed:")


def test_an_unfinished_run_is_to_be_finished_first(tmp_path, capsys):
    assert last_line(tmp_path, capsys, curve_rows(noise=0.02), finished=False).startswith("Run it to its end: ")


def test_the_repeats_that_the_advice_asks_for_settle_it(tmp_path):
    def advice(name, repeats, **info):
        rows = operator_rows(guest="disk", repeats=repeats, speed=0.96, noise=0.03, p99_ms=20)
        return document(Study.of(operator_run(tmp_path / name, rows, **info)))["advice"]

    (step,) = advice("short", 3)["next_steps"]
    assert advice("long", int(step.split()[-1]), extensions=1)["enable"] == "yes"


RUNS = {
    "yes": operator_run,
    "unsure": lambda folder: operator_run(folder, accel="tcg"),
    "no advice": lambda folder: made_up.grid_run(folder, host={"memory_mib": 32_768}),
}


@pytest.mark.parametrize("name", RUNS)
def test_the_markdown_has_the_decision_first_the_saving_the_capacity_and_the_side_channel(tmp_path, name):
    topics = re.findall(r"^- \*\*([\w ]+?)(?: \(.*?)?:", markdown.render([Study.of(RUNS[name](tmp_path))]), re.M)
    assert topics[0] == "Turn KSM on"
    assert {"Memory", "VMs that fit", "Risk"} <= set(topics)


def test_the_markdown_of_two_runs_has_their_comparison_and_its_slide(tmp_path):
    runs = [operator_run(tmp_path / name).folder for name in "ab"]
    text = ksmlab("report", *runs, "--markdown", "--out", tmp_path / "both").stdout
    assert "- **b against a:** With 8 VMs KSM saved" in text
    assert (tmp_path / "both" / re.search(r"!\[.*\]\((.*)\)", text)[1]).read_bytes().startswith(b"\x89PNG")
