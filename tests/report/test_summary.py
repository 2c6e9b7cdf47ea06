"""The short answer, and the forms in which it leaves the lab."""

import re

import pytest
from markdown_it import MarkdownIt

from lab.analysis.intervals import DESCRIPTIVE
from lab.report import markdown, page, paper
from lab.report.kinds import result_of
from lab.report.study import Study
from lab.report.templating import latex
from lab.report.text import provenance
from lab.report.text.phrases import change
from lab.results.run import Run
from tests import made_up
from tests.made_up import changed, curve_rows, operator_rows, operator_run
from tests.report.said import answer, method, summary
from tests.support import ROOT, ksmlab

OLD = ROOT / "tests/samples/run-format-1-sweep"


def repeats_at(*ratios):
    rows = curve_rows(counts=[1], repeats=len(ratios), noise=0)
    return rows[::2] + [changed([row], rps=1000 * ratio)[0] for row, ratio in zip(rows[1::2], ratios, strict=True)]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (repeats_at(0.79, 0.8, 0.81), "With 1 VM, merged and ksmd stopped, 20.0% slower (17.5% to 22.5%)."),
        (repeats_at(1.19, 1.2, 1.21), "20.0% faster (17.5% to 22.5%)."),
        (curve_rows(noise=0.001), "the same to within 2% ("),
        (curve_rows(lambda _: 1.2, repeats=1, noise=0), "too early to say: 20.0% faster in 1 repeat"),
    ],
)
def test_the_speed_in_short_follows_the_verdict(tmp_path, rows, expected):
    assert expected in dict(summary(Study.of(made_up.run(tmp_path, rows))))["Speed"]


def test_the_summary_shows_the_saving_fall_as_vms_diverge(tmp_path):
    rows = operator_rows(unique_mib=0) + operator_rows(unique_mib=64, shared=36)
    words = dict(summary(Study.of(operator_run(tmp_path, rows, vary={"unique_mib": [0, 64]}))))
    assert "1,896 MiB instead of 2,920" in words["Memory (own data 0 MiB)"]
    assert words["All settings"].startswith("KSM saved 18% to 35% of the RAM.")


def test_settings_that_saved_alike_give_one_share_and_no_range(tmp_path):
    rows = operator_rows(unique_mib=0) + operator_rows(unique_mib=64)
    words = dict(summary(Study.of(operator_run(tmp_path, rows, vary={"unique_mib": [0, 64]}))))
    assert words["All settings"].startswith("KSM saved 35% of the RAM.")


def test_an_imported_run_claims_neither_a_balancer_nor_what_ksmd_did(tmp_path):
    words = dict(summary(Study.of(made_up.run(tmp_path, operator_rows(), imported=True))))
    assert words["Memory"].startswith("With KSM, 8 VMs used")
    assert words["Speed"].startswith("With 8 VMs, KSM scanning against KSM off,")


@pytest.mark.parametrize(("other_mib", "start"), [(128.2, "These VMs"), (200, "With vCPUs 1 the VMs")])
def test_a_setting_is_named_for_its_little_data_only_if_the_others_differ(tmp_path, other_mib, start):
    rows = operator_rows(vcpus=1, touched_mib=127.9) + operator_rows(vcpus=2, touched_mib=other_mib)
    study = Study.of(operator_run(tmp_path, rows, plan={"memory": 256}, vary={"vcpus": [1, 2]}))
    assert dict(answer(study))["Little RAM touched"].startswith(start)


def test_ksmds_cpu_is_of_the_counts_that_the_speed_is_of(tmp_path):
    rows = changed(operator_rows(counts=[6, 8]), lambda row: row.vms == 6, ksmd_cpu_percent=45)
    cost = dict(answer(Study.of(operator_run(tmp_path, rows))))["What it costs"]
    assert cost.endswith("Under load with 6 and 8 VMs, ksmd took 35.0% of one CPU on average, and at most 45.0%.")


def test_a_change_that_rounds_to_nothing_has_no_minus_sign():
    assert change(DESCRIPTIVE.mean([-0.0001]), in_a_table=True) == "+0.0%"


def test_json_and_markdown_exclude_each_other():
    assert "give one of the two" in ksmlab("report", "recorded-sweep", "--json", "--markdown", status=2).stderr


def test_users_text_stays_text_in_markdown(tmp_path):
    label = "<b>a|b</b> *c* _d_ [e](f) `g` ~~h~~ &amp; i_j\\"
    rows = changed(curve_rows(), lambda row: row.ksm == "merged", label=label)
    text = markdown.render([Study.of(made_up.run(tmp_path / "x\n# y", rows))])
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(text)
    inline = [token for block in blocks for token in block.children or ()]
    assert {token.type for token in inline} == {"text", "strong_open", "strong_close", "image"}
    assert f"{label}, req/s" in [token.content for token in inline]
    assert sum(block.type == "heading_open" for block in blocks) == 1


def test_users_text_stays_text_in_latex(tmp_path):
    assert latex("a_b 5% é 中\n--[x]") == r"a\_b 5\% é {[}U+4E2D{]} -{}-{[}x{]}"
    hostile = r"\input{x} $ & # ^ ~"
    rows = changed(curve_rows(), lambda row: row.ksm == "merged", label=hostile)
    texts = paper.texts(result_of(Study.of(made_up.run(tmp_path, rows, host={"cpu": hostile}))))
    assert r"\input" not in "".join(texts.values())
    for name in ("table.tex", "method.tex"):
        assert r"\textbackslash{}input\{x\} \$ \& \#" in " ".join(texts[name].split())


def test_the_method_is_filled_in_from_the_run():
    run = Run.open(OLD)
    run.info.commit = "0123abc+changes"
    text = method(Study.of(run))
    facts = [
        "1, 6 and 12 VMs",
        "AMD EPYC",
        "0123abc+changes",
        "emulated",
        "with KASLR",
        "256 MiB",
        "6 repeats",
        "geometric means",
    ]
    assert [fact for fact in facts if fact not in text] == []


def test_a_users_disk_is_not_described_by_the_balancers_image(tmp_path):
    image = {"guest": "debian", "release": "bookworm", "kernel": "6.1.0", "workload": "static"}
    fleet = {"levels": {}, "image": image, "placement": {}, "caches_kib": {}, "memory_mib": 400}
    fleet |= {"kernel_args": "nokaslr", "balancer_merged": False}
    disk = {"sha256": "ab" * 32, "format": "qcow2", "firmware": "bios", "virtual_mib": 900, "user_data_sha256": None}
    info = {"fleets": [fleet | {"disk": disk}], "image": image, "kernel_args": "nokaslr", "plan": {"disk": "ab" * 6}}
    study = Study.of(operator_run(tmp_path, operator_rows(guest="disk"), **info))
    assert "ab" * 6 in method(study)
    assert not re.search("Debian|KASLR|6.1.0", method(study))
    assert study.cache_conditions(study.lead).kaslr is None
    assert not [key for key in provenance.facts(study) if re.search(r"(^|\.)(image\.|kernel_args)", key)]
    command, notes = provenance.repetition(study)
    assert "--disk DISK" in command
    assert "in place of DISK" in notes[0]


@pytest.mark.system
def test_a_papers_pictures_are_column_wide_vectors_with_embedded_fonts(tmp_path):
    folder = page.write([Study.of(operator_run(tmp_path))], tmp_path, for_a_paper=True).parent / "paper"
    assert {file.stem for file in folder.glob("*.pdf")} == {"throughput", "ratio", "memory", "latency", "ramp"}
    figures = (folder / "figures.tex").read_text()
    assert figures.count(r"\caption") == figures.count(r"\label{fig:ksm-") == 5
    assert r"\label{tab:ksm-1}" in (folder / "table.tex").read_text()
    assert (folder / "result.tex").read_text().startswith("With KSM, 8 VMs")
    for pdf in (file.read_bytes() for file in folder.glob("*.pdf")):
        assert b"/FontFile2" in pdf
        assert b"/Type3" not in pdf
        assert b"/Subtype /Image" not in pdf
        assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1]) == pytest.approx(3.33 * 72)
