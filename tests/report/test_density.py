"""A density run claims no more than its rows show, ranks only what can be ranked, and draws why each line ends."""

import json
import shutil
import xml.etree.ElementTree as ET
from dataclasses import replace

import pytest

from lab.report.figures.canvas import SCREEN, SLIDE
from lab.report.figures.view import View
from lab.report.kinds import result_of, several
from lab.report.study import Study
from lab.results.run import Run
from lab.sweep.fits import FEWEST_REQUESTS
from tests.experiments import experiment
from tests.report.said import reported
from tests.results.test_stored_runs import TextFile
from tests.support import ROOT
from tests.sweep.limited import LimitedRig
from tests.sweep.scripted import sweep

SAMPLE = ROOT / "tests/samples/run-format-3-density"


def result(folder):
    return result_of(Study.of(Run.open(folder)))


def searched(folder, rig=None, cold_mib=0, **flags):
    rig = rig or LimitedRig()
    rig.cold_mib = cold_mib
    flags = {"ram_limit": "900M", "ksm": "off,scanning", "seed": 1, "repeats": 1, "ramp_limit_seconds": 0} | flags
    sweep(folder, experiment(**flags), rig)
    return result(folder)


def line_of(folder, label, swap):
    return next(line for line in reported(folder)["density"] if (line["label"], line["swap"]) == (label, swap))


def slide_texts(density):
    svg = several.slide([density.study], SLIDE.only("svg")).files["svg"]
    return {element.text.strip() for element in ET.fromstring(svg).iterfind(".//{*}text")}


@pytest.mark.parametrize(("label", "fits"), [("off", 4), ("scanning", 7)])
def test_the_old_run_no_longer_says_that_swap_held_8(label, fits):
    expected = {"fits": fits, "at_least": True, "in_doubt": True, "failed_by": None}
    assert line_of(SAMPLE, label, "host").items() >= expected.items()


def test_nor_does_it_in_words(snapshot):
    assert words_of(result(SAMPLE)) == snapshot(extension_class=TextFile)


def test_an_old_burst_that_used_swap_leaves_as_many_as_fit_unmerged():
    assert line_of(SAMPLE, "scanning", "host")["burst"].items() >= {"fits": 4, "at_least": True}.items()


def test_doubt_is_no_gap_in_the_run():
    density = result(SAMPLE)
    assert not density.advice.room.has_gaps


@pytest.mark.parametrize(
    ("fields", "fits"),
    [
        ({"swapped_pages": 2}, 8),
        ({"swapped_pages": 3}, 7),
        ({"swapped_pages": None}, 7),
        ({"swapped_pages": 900, "swap_mib": 0}, 8),
        ({"swapped_pages": 900, "swap_reads": 0}, 8),
    ],
)
def test_doubt_begins_above_one_page_for_100_requests(tmp_path, fields, fits):
    folder = shutil.copytree(SAMPLE, tmp_path / "run")
    rows = [json.loads(line) for line in (folder / "points.jsonl").read_text().splitlines()]
    rows[7] |= {"complete": 200} | fields
    (folder / "points.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    assert line_of(folder, "scanning", "host")["fits"] == fits


def words_of(density):
    (table,), key = density.short_tables
    lines = [f"{topic}: {text}" for topic, text in density.summary() + density.ranking.in_full]
    return "\n".join([*lines, *map(" | ".join, [table.header, *table.rows]), key, ""])


@pytest.mark.parametrize(
    "flags",
    [
        pytest.param({"varies": ["swap=off,zswap"], "max_stall_percent": 3, "max_swap_reads_percent": 2}, id="winner"),
        pytest.param({"varies": ["swap=off,host"], "ksm": "off"}, id="tie"),
        pytest.param({"varies": ["swap=off,host"], "cold_mib": 200}, id="two-at-the-bound"),
    ],
)
def test_words(tmp_path, flags, snapshot):
    assert words_of(searched(tmp_path, **flags)) == snapshot(extension_class=TextFile)


def test_the_key_has_the_fewest_requests_that_are_judged(tmp_path):
    assert f"at least {FEWEST_REQUESTS} requests" in searched(tmp_path, ksm="off").ranking.key


def test_zrams_pool_is_what_was_set_aside(tmp_path):
    class Pooled(LimitedRig):
        def charge(self, stalled_s=0):
            charge = super().charge(stalled_s)
            return replace(charge, limit_mib=charge.limit_mib - charge.zram_mib)

    (statement,) = searched(tmp_path, Pooled(), ksm="off", swap="zram").ranking.in_full
    assert "With 5 VMs, zram's pool took 50 MiB of the limit." in statement.text


def test_the_private_kernels_slide_has_no_speeds():
    assert "requests a second" not in slide_texts(result(SAMPLE))


def test_the_private_kernels_chart_has_no_speeds():
    assert [title for title, lines in result(SAMPLE).chart.items() if lines] == ["RAM in use, MiB"]


def test_elsewhere_the_slide_has_throughput_beside_the_limit_and_each_cause(tmp_path):
    texts = slide_texts(searched(tmp_path, varies=["swap=off,host"]))
    assert {"requests a second", "limit", "900 MiB", "5: VM killed", "5: too many swap reads"} <= texts


def test_the_reports_memory_picture_has_the_limit_and_its_burst_no_latency_of_the_private_kernel():
    density = result(SAMPLE)
    drawn = density.own_pictures(View(density.study, density.study.lead_first, SCREEN.only("svg")))
    texts = {picture.name: picture.files["svg"].decode() for picture in drawn}
    assert ">limit<" in texts["memory"]
    assert "VMs alive" in texts["burst"]
    assert "percentile" not in texts["burst"]


def test_ram_is_drawn_against_the_limit_beside_the_cpu_too():
    assert b">limit<" in several.slide([result(SAMPLE).study], SLIDE.only("svg"), ["memory", "cpu"]).files["svg"]
