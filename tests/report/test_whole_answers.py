"""The wording of whole answers. Read a change as a user would before `--snapshot-update` takes it."""

import textwrap

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from lab.report.kinds import result_of
from lab.report.study import Study
from lab.report.text import conditions
from lab.results.run import Run
from tests import made_up
from tests.made_up import changed, curve_rows, operator_rows, operator_run
from tests.support import ROOT


class TextFile(SingleFileSnapshotExtension):
    file_extension = "txt"
    _write_mode = WriteMode.TEXT


def like_2015(folder):
    """KSM gains with hyperthreading, on a host whose cache the VMs crowd."""
    counts = (1, 6, 10, 12)
    rows = curve_rows(lambda _: 1.2, counts=counts, smt="on") + curve_rows(counts=counts, smt="off", seed=1)
    host = {"caches_kib": {"L2": 256, "L3": 3072}}
    return made_up.run(folder, rows, host=host, placement={"guests": [0, 1, 2, 3]}, kernel_args="quiet nokaslr")


def grid(folder):
    rows = changed(made_up.grid_rows(noise=0), roles_swapped=True)
    return made_up.grid_run(folder, rows, pairing_reason="both pools fit")


def troubled(folder):
    """One state fails again and again, and one valid measurement has errors and multiplexed counters."""
    rows = curve_rows(lambda _: 1.2, complete=100_000, errors=0, perf_counted_percent=100)
    failed = changed([row for row in rows if (row.label, row.vms) == ("merged", 8)], valid=False)
    return made_up.run(folder, changed(rows[:1], errors=3, perf_counted_percent=40) + rows[1:] + failed)


def capped(folder):
    """The balancer caps the throughput, so only the CPU per request shows KSM's gain."""
    rows = curve_rows(noise=0.001, guest_cpu_ms_per_request=2, bottleneck="balancer")
    return made_up.run(folder, changed(rows, lambda row: row.label == "merged", guest_cpu_ms_per_request=1.9))


def saves_little(folder):
    """The VMs of the leading setting are nearly empty, and those of the other share much."""
    rows = operator_rows(memory=4096, shared=20, released=0) + operator_rows(memory=400)
    return operator_run(folder, rows, vary={"memory": [4096, 400]})


def too_early(folder):
    """The run has two repeats of one count, KSM costs RAM, and the timed scan ended early."""
    rows = operator_rows(counts=[8], repeats=2, shared=0, zeros=0, released=0)
    ramp = made_up.ramp(None).model_copy(update={"curve": [(0, 0), (7.5, 800)]})
    return operator_run(folder, rows, [ramp])


RUNS = {
    "like-2015": like_2015,
    "grid": grid,
    "troubled": troubled,
    "capped": capped,
    "saves-little": saves_little,
    "too-early": too_early,
    "scan-speeds": made_up.rates_run,
    "format-1": lambda _: Run.open(ROOT / "tests/samples/run-format-1-sweep"),
}


def as_text(statements):
    return "\n".join(textwrap.fill(f"{topic}: {text}", 120, subsequent_indent="    ") for topic, text in statements)


@pytest.mark.parametrize("name", RUNS)
def test_answer(name, tmp_path, snapshot):
    result = result_of(Study.of(RUNS[name](tmp_path)))
    parts = {
        "SHORT": result.summary(),
        "FULL": [*result.answer(), *conditions.in_detail(result.study)],
        "BESIDE 2015": result.beside_2015,
    }
    text = "\n".join(f"{heading}\n{as_text(statements)}\n" for heading, statements in parts.items() if statements)
    assert text == snapshot.use_extension(TextFile)
