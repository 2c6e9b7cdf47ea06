import io
import tarfile

import pytest

from lab.cluster import collection, page
from lab.cluster.names import folder_name
from lab.errors import BadInput, LabError
from lab.report.study import Study
from lab.results.run import RunInfo
from tests import made_up

PLAN = {"repeats": "3"}
MONDAY = "2026-03-02T09:00:00+00:00"
FRIDAY = "2026-03-06T09:00:00+00:00"


def archive(path, started=MONDAY, **members):
    """A member is its content, or its type and the target of its link."""
    with tarfile.open(path, "w:gz") as tar:
        for name, content in {"run.json": RunInfo(started=started).model_dump_json().encode(), **members}.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))
            else:
                info.type, info.linkname = content
                tar.addfile(info)
    return path


def test_any_name_gets_a_folder_of_its_own_inside_the_output():
    names = ["..", ".", "", "../a", "/a", "a/b", "a b", "a_b", "a\nb", "-a", "é", "x" * 300, "x" * 301]
    names += ["report.html", "REPORT.HTML", collection.LEDGER, folder_name("a/b")]
    folders = [folder_name(name) for name in names]
    assert len({folder.lower() for folder in folders} - {"report.html"}) == len(names)
    for folder in folders:
        assert "/" not in folder
        assert folder[0] not in ".-"
        assert len(folder) < 256
        assert folder.isprintable()
    assert folder_name("Hv-1.example.org") == "Hv-1.example.org"


@pytest.mark.parametrize(
    "members",
    [
        {"../../escaped": b"x"},
        {"{outside}/escaped": b"x"},
        {"raw": (tarfile.SYMTYPE, "../.."), "raw/escaped": b"x"},
        {"points.jsonl": (tarfile.LNKTYPE, "../../sent")},
        {"points.jsonl": (tarfile.FIFOTYPE, "")},
        {"run.json": b"not JSON"},
    ],
)
def test_an_archive_that_is_not_a_plain_run_writes_nothing(tmp_path, members):
    sent = archive(tmp_path / "sent", **{name.format(outside=tmp_path): content for name, content in members.items()})
    with collection.opened(tmp_path / "out", PLAN) as runs, pytest.raises(LabError):
        runs.receive("hv1", sent)
    assert {path.name for path in tmp_path.rglob("*")} == {"sent", "out", collection.LEDGER}


def test_a_run_replaces_its_earlier_copy_but_never_another_run(tmp_path):
    with collection.opened(tmp_path / "out", PLAN) as runs:
        for started, text in ((MONDAY, b"1"), (MONDAY, b"2"), (FRIDAY, b"3")):
            runs.receive("hv1", archive(tmp_path / "sent", started, **{"raw/a.txt": text, "report.html": b"<script>"}))
    assert [path.read_text() for path in sorted(tmp_path.glob("out/*/raw/a.txt"))] == ["3", "2"]
    assert not list(tmp_path.glob("out/*/report.html"))


def test_a_folder_serves_one_plan_and_one_command_at_a_time(tmp_path):
    with collection.opened(tmp_path / "out", PLAN) as runs:
        runs.record("hv1", "refused")
        with pytest.raises(LabError, match="is using"), collection.opened(tmp_path / "out", PLAN):
            pass
    assert collection.read_ledger(tmp_path / "out", PLAN).job == runs.ledger.job
    assert collection.read_ledger(tmp_path / "other", PLAN).job != runs.ledger.job
    with pytest.raises(BadInput, match="repeats was 3 and is not given"):
        collection.read_ledger(tmp_path / "out", {})
    with pytest.raises(BadInput, match="did not make it"):
        collection.read_ledger(tmp_path, PLAN)


def test_the_page_shows_each_hosts_own_figures_and_takes_nothing_for_markup(tmp_path):
    host = {"cpu": "<i>Core</i>", "caches_kib": {"L1": 32, "L3": 3072}}
    rows = made_up.curve_rows(lambda _: 1.05, noise=0)
    failures = made_up.changed([row for row in rows if row.label == "merged"], valid=False, problems=["failed"])
    entries = [
        page.Entry("<i>a#", Study.of(made_up.run(tmp_path / "a", rows, host=host))),
        page.Entry("b", Study.of(made_up.run(tmp_path / "b", failures + made_up.curve_rows(lambda _: 2)))),
    ]
    text = page.render(tmp_path, entries, {"<i>c": "<i>down"})
    assert "<i>" not in text
    assert "5.0% faster" in text
    assert "L1 32 KiB, L3 3 MiB" in text
    assert text.count("<circle") == 1
    assert "Withheld" in text
    assert 'href="_i_a_%2B' in text
