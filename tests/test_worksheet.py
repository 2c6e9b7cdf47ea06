"""The worksheet, worked through with its own commands. Each answer's figures must be those of the recordings."""

import json
import re
import shlex
import statistics
import subprocess

import pytest

from lab.results.run import Run
from tests.support import ROOT, ksmlab

WORKSHEET = (ROOT / "docs/worksheet.md").read_text()
COMMANDS = re.findall(r"^ksmlab (.+)", WORKSHEET, re.MULTILINE)
ANSWERS = dict(re.findall(r"^(\d+)\. (.+)", (ROOT / "docs/worksheet-answers.md").read_text(), re.MULTILINE))


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    """Run one of the worksheet's commands, perhaps with a further flag, and return what it prints."""
    folder = tmp_path_factory.mktemp("student")

    def run(start, *flags):
        (command,) = [command for command in COMMANDS if command.startswith(start)]
        return ksmlab(*shlex.split(command), *flags, cwd=folder, stdin=subprocess.DEVNULL).stdout

    return run


@pytest.fixture(scope="module")
def table(shown):
    """By count: the ends of the interval on speed, and the MiB without KSM and with it."""
    rows = re.findall(
        r"^ *(\d+) .*\((\S+)% to (\S+)%\) +([\d,]+) +([\d,]+) *$", shown("report recorded-sweep"), re.MULTILINE
    )
    return {int(vms): [float(figure.replace(",", "")) for figure in figures] for vms, *figures in rows}


@pytest.fixture(scope="module")
def unswapped(shown):
    climbs = json.loads(shown("report recorded-density", "--json"))["density"]
    return {climb["ksm"]: climb for climb in climbs if climb["swap"] == "off" and not climb["free_page_reporting"]}


def test_every_question_has_an_answer():
    assert re.findall(r"^(\d+)\. ", WORKSHEET, re.MULTILINE) == list(ANSWERS)


def test_the_first_pass(shown):
    assert "Nothing happened in the first pass" in " ".join(shown("lesson pages").split())


def test_the_keepers_page(shown):
    lesson = json.loads(shown("lesson timing", "--json"))
    *_, next_ns, slowest_ns = sorted(lesson["timings_ns"])
    expected = f"Page {lesson['secret']}. Writing to it took {slowest_ns:,} ns, and to any other at most {next_ns:,}:"
    assert ANSWERS["3"].startswith(expected)


def test_where_the_gain_begins(shown):
    first = next(ratio for ratio in json.loads(shown("lesson cache", "--json"))["ratios"] if ratio["low"] > 1)
    assert ANSWERS["4"].startswith(f"At N = {first['copies']}, with {first['ratio']:.2f} times")


def test_where_the_models_lines_part(shown):
    partings = json.loads(shown("footprint show", "--json"))["partings"]
    counts = {parting["cache_mib"]: parting["vms"] for parting in partings if parting["kernel_args"] == "nokaslr"}
    assert ANSWERS["5"].startswith(f"About {counts[3]} in 3 MiB, and about {counts[32]} in 32 MiB.")


def test_a_vms_share_of_the_ram(shown):
    screens = shown("lesson fleet")
    used = [
        re.findall(r"^web1 +[.#]+ +(\d+)", screens.partition(f"Predict: next, {step}")[0], re.MULTILINE)[-1]
        for step in ("a VM is added", "the VMs write")
    ]
    assert ANSWERS["6"].startswith(f"{used[0]} MiB, then {used[1]}.")


def test_each_further_vm(table, shown):
    without, with_ksm = ((table[12][column] - table[1][column]) / 11 for column in (2, 3))
    assert ANSWERS["7"].startswith(f"{without:.0f} MiB without KSM and {with_ksm:.0f} with it.")
    assert f"Each further VM adds {with_ksm:.0f} MiB instead of {without:.0f}." in shown("report recorded-sweep")


def test_the_table_shows_twelve_intervals(table):
    assert list(table) == list(range(1, 13))


def test_the_interval_that_leaves_out_0(table):
    (vms,) = [vms for vms, (low, high, *_) in table.items() if not low <= 0 <= high]
    assert ANSWERS["8"].startswith(f"Only that at {vms} VMs.")


def test_the_picture_has_the_line_that_the_question_names(shown, tmp_path):
    shown("plot recorded-density", "--out", tmp_path / "memory.svg")
    assert ">KSM scanning: " in (tmp_path / "memory.svg").read_text()


def test_fewer_fit_than_the_slope_promises(unswapped):
    run = Run.open(ROOT / "results/recorded-density")
    rows = [row for row in run if row.fits and row.ksm == "scanning" and run.info.setting_of(row)["swap"] == "off"]
    line = statistics.linear_regression([row.vms for row in rows], [row.limited_mib for row in rows])
    nearest = round((unswapped["scanning"]["ram_limit_mib"] - line.intercept) / line.slope)
    assert ANSWERS["10"].startswith(f"About {nearest}, but {unswapped['scanning']['fits']} do:")


def test_how_many_survive_a_burst(unswapped):
    assert ANSWERS["11"].startswith(f"{unswapped['scanning']['burst']['fits']}, since")


def test_how_many_fit_without_ksm(unswapped):
    assert ANSWERS["11"].endswith(f"Without KSM, {unswapped['off']['fits']}.")
