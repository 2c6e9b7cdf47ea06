"""The page and its pictures."""

import html
import json
import os
import re
import shutil
import subprocess
import xml.etree.ElementTree as ET
from collections import defaultdict

import pytest

from lab.report import page
from lab.report.as_json import document
from lab.report.figures.canvas import Picture
from lab.report.kinds import result_of
from lab.report.study import Study
from lab.results.run import Run
from tests import made_up
from tests.report.said import answer, summary
from tests.support import ROOT

HOSTILE = "<script>alert(1)</script> $\\frac{"
# The page forbids scripts, so this one looks at it from a frame of a phone's or a projector's width.
PROBE = """<iframe src="report.html" style="width:{width}px;height:800px;border:0" onload="
const page = this.contentDocument;
page.querySelectorAll('details').forEach(fold => fold.open = true);
document.title = JSON.stringify({{overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  images: [...page.images].map(image => image.naturalWidth), scripts: page.scripts.length,
  hidden: [...page.querySelectorAll('.scroll')].map(box => box.scrollWidth - box.clientWidth),
  lead: [...page.querySelectorAll('.curves img')].map(image => image.getBoundingClientRect().bottom),
  text: page.body.innerText}})">
</iframe>"""


def in_chromium(folder, width):
    (folder / "probe.html").write_text(PROBE.format(width=width))
    quiet = [
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    argv = [
        shutil.which("chromium") or "chromium-browser",
        "--headless",
        "--disable-gpu",
        *quiet,
        "--allow-file-access-from-files",
    ]
    argv += [
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={folder}/profile",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    dom = subprocess.run(
        [*argv, "--dump-dom", (folder / "probe.html").as_uri()], capture_output=True, text=True, timeout=180
    )
    return json.loads(html.unescape(re.search("<title>(.*)</title>", dom.stdout, re.DOTALL)[1]))


def without_pictures(*runs):
    nothing = defaultdict(lambda: Picture("", "", is_empty=True))
    sections = [page.Section(result_of(Study.of(run)), run.name, "", nothing, []) for run in runs]
    return page.render("report.html.j2", sections=sections, comparison=None).decode()


@pytest.mark.system
@pytest.mark.needs("chromium")
@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_opens_offline_and_fits_the_screen(tmp_path, width):
    study = Study.of(Run.open(ROOT / "tests/samples/run-format-1-sweep"))
    seen = in_chromium(page.write([study], tmp_path).parent, width)
    assert seen["overflow"] == 0
    assert len(seen["images"]) == 7
    assert all(seen["images"])
    assert not any(seen["hidden"])
    assert len(seen["lead"]) == 2
    assert width < 1280 or max(seen["lead"]) < 800
    assert seen["text"].count("EMULATED") == 1
    assert seen["text"].index("EMULATED") < seen["text"].index("req/s")
    assert "extrapolation" in seen["text"]
    assert "not available" not in seen["text"]


def test_a_grid_gets_a_panel_for_each_level_and_every_picture_its_caveats(tmp_path):
    rows = [row for row in made_up.grid_rows() if row.memory == 256]
    run = made_up.run(tmp_path, made_up.changed(rows, huge_pages=False), accel="tcg")
    text = page.write([Study.of(run)], tmp_path).read_text()
    pictures = {path.stem: path.read_text() for path in tmp_path.glob("*.svg")}
    assert len(pictures) == 8
    assert text.count("<img") == 8 + 3
    assert "kernel arguments nokaslr against none" in text
    for name, picture in pictures.items():
        assert ">EMULATED" in picture
        assert "no huge pages" in picture
        assert "kernel arguments nokaslr" in picture
        assert name == "effects" or "kernel arguments none" in picture
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_the_shipped_report_says_what_the_analysis_says_now():
    study = Study.of(Run.open(ROOT / "results/recorded-sweep"))
    shipped = html.unescape((study.run.folder / "report.html").read_text())
    assert all(statement.text in shipped for statement in answer(study) + summary(study))


def hostile_runs(folder):
    rows = made_up.changed(made_up.curve_rows(lambda _: 0.8), lambda row: row.ksm == "merged", label=HOSTILE)
    rows += made_up.changed(rows, kernel_args=HOSTILE) + made_up.changed(rows[:1], valid=False, problems=[HOSTILE])
    return [
        made_up.run(
            folder / "one", made_up.curve_rows(lambda _: 1.2), plan={"description": HOSTILE}, pairing_reason=HOSTILE
        ),
        made_up.run(folder / "two", rows, host={"cpu": HOSTILE}, imported=True),
    ]


def test_runs_are_compared_not_pooled_and_users_text_stays_text(tmp_path):
    text = without_pictures(*hostile_runs(tmp_path))
    assert "<script" not in text
    assert HOSTILE in html.unescape(text)
    assert "% faster (" in text
    assert "% slower (" in text
    assert "not verified by the lab" in text


@pytest.mark.system
@pytest.mark.needs("chromium")
def test_users_text_stays_text_in_a_browser_and_in_pictures(tmp_path):
    studies = [Study.of(run) for run in hostile_runs(tmp_path)]
    seen = in_chromium(page.write(studies, tmp_path / "both").parent, 360)
    assert seen["scripts"] == seen["overflow"] == 0
    assert all(seen["images"])
    assert HOSTILE in seen["text"]
    assert not any(seen["hidden"])
    assert ET.parse(tmp_path / "both/run2-effects.svg").getroot().tag.endswith("svg")


@pytest.mark.parametrize("kept", [0, 1, 5, 9])
def test_a_partial_run_reports_what_it_has(tmp_path, kept):
    run = made_up.grid_run(tmp_path, made_up.grid_rows()[:kept], measurements=48)
    text = without_pictures(run) if kept else page.write([Study.of(run)], tmp_path).read_text()
    assert "too early to say" in text.lower() or "Not measured" in text
    assert f"{kept} of 48 planned" in text
    assert document(Study.of(run))["verdict"] == "inconclusive"
