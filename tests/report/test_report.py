import html
import json
import os
import re
import shlex
import shutil
import subprocess
import xml.etree.ElementTree as ET

import pytest

from lab.plan.files import make_plan, read_plan
from lab.plan.model import Plan
from lab.report import page, tables, words
from lab.report.study import Study
from lab.results.run import Run
from tests import made_up
from tests.support import ROOT

HOSTILE = "<script>alert(1)</script> $\\frac{"
# The page forbids scripts, so this one looks at it from a frame of a phone's or a projector's width.
PROBE = """<iframe src="report.html" style="width:{width}px;height:800px;border:0" onload="
const page = this.contentDocument;
document.title = JSON.stringify({{overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  images: [...page.images].map(image => image.naturalWidth), scripts: page.scripts.length,
  hidden: [...page.querySelectorAll('.side-by-side')].map(table => table.offsetWidth - table.parentNode.offsetWidth),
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


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return page.write([Study.of(Run.open(ROOT / "results/recorded-sweep"))], tmp_path_factory.mktemp("report")).parent


@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_opens_offline_and_fits_the_screen(recorded, width):
    seen = in_chromium(recorded, width)
    assert seen["overflow"] == 0 and len(seen["images"]) == 6 and all(seen["images"])
    assert seen["text"].index("emulator, not KVM") < seen["text"].index("requests per second")
    assert "extrapolation" in seen["text"] and "Cycles per request not available" in " ".join(seen["text"].split())


def test_every_picture_of_an_emulated_run_says_so(recorded):
    pictures = list(recorded.glob("*.svg"))
    assert len(pictures) == 6
    for path in pictures:
        assert "<!-- EMULATED" in path.read_text() and "no huge pages" in path.read_text()
        assert path.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_the_shipped_report_says_what_the_analysis_says_now():
    study = Study.of(Run.open(ROOT / "results/recorded-sweep"))
    shipped = html.unescape((study.run.folder / "report.html").read_text())
    assert all(statement.text in shipped for statement in words.answer(study))


def test_runs_are_compared_not_pooled_and_users_text_stays_text(tmp_path):
    hostile = [
        row.model_copy(update={"label": HOSTILE}) if row.ksm == "merged" else row
        for row in made_up.points(lambda _: 0.8)
    ]
    hostile.append(hostile[0].model_copy(update={"valid": False, "problems": [HOSTILE]}))
    runs = [
        made_up.run(tmp_path / "one", made_up.points(lambda _: 1.2), host={"cpu": "first", "kernel": "same"}),
        made_up.run(tmp_path / "two", hostile, host={"cpu": HOSTILE, "kernel": "same"}, imported=True),
    ]
    studies = [Study.of(run) for run in runs]
    seen = in_chromium(page.write(studies, tmp_path / "both").parent, 360)
    assert seen["scripts"] == seen["overflow"] == 0 and all(seen["images"]) and HOSTILE in seen["text"]
    assert seen["hidden"] == [0]
    assert "Faster:" in seen["text"] and "Slower:" in seen["text"] and "not verified by the lab" in seen["text"]
    differing = [row[0] for row in tables.differences(studies, "ab").rows]
    assert "host.cpu" in differing and "host.kernel" not in differing
    assert ET.parse(tmp_path / "both/run2-ratio.svg").getroot().tag.endswith("svg")


@pytest.mark.parametrize("kept", [0, 1, 5])
def test_a_partial_run_reports_what_it_has(tmp_path, kept):
    study = Study.of(made_up.run(tmp_path, made_up.points()[:kept], measurements=40))
    text = page.write([study], tmp_path).read_text()
    assert "Inconclusive" in text and f"{kept} of the 40 planned" in text


def test_too_few_repeats_and_hyperthreading_are_put_in_words(tmp_path):
    short = words.answer(Study.of(made_up.run(tmp_path / "a", made_up.points(repeats=2))))
    assert "Fewer than 3 repeats" in short[0].text
    rows = made_up.points(lambda _: 1.2, smt="on") + made_up.points(smt="off", seed=1)
    answer = dict(words.answer(Study.of(made_up.run(tmp_path / "b", rows))))
    assert answer["Hyperthreading"].startswith("KSM does better with hyperthreading on") and "Speed (SMT off)" in answer


def test_the_2015_findings_stand_beside_the_runs(tmp_path):
    rows = made_up.points(lambda _: 1.2, counts=(1, 2, 6, 10, 12))
    above, below, *_ = words.beside_2015(Study.of(made_up.run(tmp_path, rows)))
    assert above.text.startswith("Agrees") and below.text.startswith("Disagrees")


def test_the_repeat_command_gives_the_same_plan(tmp_path):
    plan = Plan(
        vms="1-3,8", ksm="off,b=off", smt="on,off", seed=0, perf=False, attempts=5, contrast={"label": "b", "vms": "8"}
    )
    command, toml = tables.repeat_command(
        Study.of(made_up.run(tmp_path / "run", [], plan=plan.model_dump(mode="json")))
    )
    (tmp_path / "plan.toml").write_text(toml)
    pairs = shlex.split(command)[4:]
    flags = {flag[2:].replace("-", "_"): value for flag, value in zip(pairs[::2], pairs[1::2], strict=True)}
    assert make_plan(*read_plan(str(tmp_path / "plan.toml")), flags) == plan
