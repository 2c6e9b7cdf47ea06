import errno
import json
import os
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from lab.cli.importing import import_
from lab.errors import BadInput, LabError
from lab.importer import rows
from lab.plan.states import Contrast
from lab.results import export
from lab.results.run import Run
from tests import made_up
from tests.importer.helpers import imported

TABLE = "vms,ksm,rps\n4,off,10\n4,on,11\n"


def test_two_at_once_get_a_repeat_each(tmp_path, monkeypatch):
    both_have_read = threading.Barrier(2)
    number = rows._numbered_rows

    def number_together(*given):
        # Without the lock they meet here, and both count from the same rows.
        with suppress(threading.BrokenBarrierError):
            both_have_read.wait(0.2)
        return number(*given)

    monkeypatch.setattr(rows, "_numbered_rows", number_together)
    (tmp_path / "a.csv").write_text(TABLE)
    with ThreadPoolExecutor() as pool:
        given = [tmp_path / "a.csv"], tmp_path / "run", rows.Labels()
        for done in [pool.submit(rows.import_files, *given, append=True) for _ in range(2)]:
            done.result()
    assert [row.repeat for row in Run.open(tmp_path / "run")] == [1, 1, 2, 2]


@pytest.mark.parametrize("writes", [0, 1])
def test_a_full_disk_leaves_nothing_that_blocks_the_next_try(tmp_path, monkeypatch, writes):
    allowed = iter(range(writes))

    def sync(_):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(LabError, match="No space"):
        patch.setattr(os, "fsync", sync)
        imported(tmp_path, TABLE)
    assert not (tmp_path / "imported").exists()
    assert len(list(imported(tmp_path, TABLE))) == 2


@pytest.mark.parametrize("first", [Contrast(label="merged", baseline="off"), Contrast()])
def test_rows_that_ask_another_question_are_not_appended(tmp_path, first):
    def table(vms, contrast):
        run = made_up.run(tmp_path / str(vms), made_up.curve_rows(counts=[vms], repeats=1), contrast=contrast)
        return export.as_csv(export.rows(run))

    imported(tmp_path, table(1, first))
    with pytest.raises(BadInput, match="ask different questions"):
        imported(tmp_path, table(2, Contrast(label="off", baseline="merged")), append=True)
    assert len(list(imported(tmp_path, table(3, Contrast(label="merged", baseline="off")), append=True))) == 4


def test_the_same_figures_again_are_pointed_out(tmp_path, snapshot):
    notes = []
    for text in (TABLE, TABLE.replace("10", "12"), TABLE):
        imported(tmp_path, text, append=True, notes=notes)
    assert notes == snapshot


def test_the_next_command_can_be_pasted(tmp_path, capsys):
    (tmp_path / "a.csv").write_text(TABLE)
    out = tmp_path / "Ann's run; 2"
    import_([tmp_path / "a.csv"], out)
    assert shlex.split(capsys.readouterr().err.partition("Next:")[2])[1:] == ["report", str(out)]


def test_a_run_that_an_older_release_imported_takes_more_rows(tmp_path):
    folder = imported(tmp_path, TABLE).folder
    info = json.loads((folder / "run.json").read_text())
    del info["grid"], info["fixed"]
    (folder / "run.json").write_text(json.dumps(info | {"format": 3}))
    run = imported(tmp_path, "vms,ksm,rps,connections\n4,off,12,\n4,off,30,64\n", append=True)
    assert [row.repeat for row in run] == [1, 1, 2, 1]
    assert run.info.grid == {"concurrency": [None, 64]}
