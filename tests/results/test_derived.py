"""The lab replaces and removes only what it wrote and nobody has changed."""

import json

import pytest

from lab.results.derived import LIST, publish
from tests.support import ROOT, ksmlab


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*") if path.name != LIST}


def test_its_own_files_are_replaced_without_a_word(tmp_path, caplog):
    for content in (b"old", b"new"):
        publish(tmp_path, "report", {"report.html": content})
    assert contents(tmp_path) == {"report.html": b"new"}
    assert not caplog.text


@pytest.mark.parametrize("was_its_own", [True, False])
def test_a_strangers_or_an_edited_file_stays_and_the_new_one_goes_beside_it(tmp_path, caplog, was_its_own):
    if was_its_own:
        publish(tmp_path, "report", {"report.html": b"old"})
    (tmp_path / "report.html").write_bytes(b"mine")
    for content in (b"newer", b"newest"):
        assert publish(tmp_path, "report", {"report.html": content})["report.html"] == tmp_path / "report.new.html"
    assert contents(tmp_path) == {"report.html": b"mine", "report.new.html": b"newest"}
    assert "kept report.html" in caplog.text


def test_another_runs_files_go_unless_they_were_edited(tmp_path, caplog):
    publish(tmp_path, "report", {"ksm.conf": b"a", "ramp.png": b"a", "paper/method.tex": b"a"}, "first")
    publish(tmp_path, "chart", {"cache.png": b"c"})
    (tmp_path / "ramp.png").write_bytes(b"edited")
    publish(tmp_path, "report", {"report.html": b"b"}, "second")
    assert contents(tmp_path).keys() == {"report.html", "ramp.png", "cache.png"}
    assert "ramp.png" in caplog.text


def test_the_same_runs_paper_outlasts_a_report_without_it(tmp_path):
    publish(tmp_path, "report", {"paper/method.tex": b"a"}, "first")
    publish(tmp_path, "report", {"report.html": b"a"}, "first")
    assert contents(tmp_path).keys() == {"report.html", "paper/method.tex"}


def test_neither_a_link_nor_a_strangers_list_leads_out_of_the_folder(tmp_path):
    publish(tmp_path / "other", "report", {"x.conf": b"a"})
    listed = json.loads((tmp_path / "other" / LIST).read_text())["report"]["x.conf"]
    folder = tmp_path / "run"
    folder.mkdir()
    (folder / "paper").symlink_to("../other")
    for name in ("../other/x.conf", "paper/x.conf"):
        (folder / LIST).write_text(json.dumps({"report": {name: listed}}))
        publish(folder, "report", {}, "another")
    assert (tmp_path / "other/x.conf").exists()


def test_a_second_runs_report_leaves_no_settings_of_the_first_and_no_page_of_a_stranger_is_lost(tmp_path):
    (tmp_path / "memory.png").write_text("mine")
    ksmlab("report", ROOT / "tests/samples/run-format-2-operator", "--out", tmp_path)
    assert (tmp_path / "ksm.conf").exists()
    done = ksmlab("report", ROOT / "tests/samples/run-format-2", "--json", "--out", tmp_path)
    assert "kept memory.png" in done.stderr
    assert (tmp_path / "memory.png").read_text() == "mine"
    assert not (tmp_path / "ksm.conf").exists()
    assert not (tmp_path / "ramp.png").exists()
