"""What the report tells its reader to do, in a ticket."""

import re

import pytest

from lab.report import markdown
from lab.report.study import Study
from tests.made_up import operator_run
from tests.support import ksmlab

RUNS = {
    "yes": operator_run,
    "unsure": lambda folder: operator_run(folder, accel="tcg"),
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
