import json

import pytest

from lab.plan.resolve import Begun
from lab.plan.schedule import schedule
from tests.experiments import experiment
from tests.support import ROOT

SAMPLES = ROOT / "tests/samples"


@pytest.mark.parametrize("case", json.loads((SAMPLES / "released-1/schedules.json").read_text()))
def test_a_run_of_format_1_keeps_the_order_that_it_began_with(case):
    stored = json.loads((SAMPLES / "run-format-1/run.json").read_text())["plan"] | case["changes"]
    assert [
        f"{b.number} {b.repeat} {b.fleet} {b.cell.smt} {b.vms} {b.cell.concurrency} {','.join(b.labels)}"
        for b in schedule(experiment(begun=Begun("run.json", stored, stored["seed"], pairing=None)))
    ] == case["blocks"]
