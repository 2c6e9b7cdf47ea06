import csv
import io

from lab.results import export
from lab.results.run import Run
from tests import made_up
from tests.support import ROOT, ksmlab

OLD = ROOT / "tests/samples/run-format-1-sweep"


def table(*runs):
    return list(csv.DictReader(io.StringIO(export.as_csv(export.rows(*runs)))))


def small(folder, plan=None, **fields):
    return made_up.run(folder, made_up.curve_rows(counts=[1], repeats=1, **fields), plan=plan or {})


def test_several_runs_make_one_table_with_a_column_for_what_differs(tmp_path):
    small(tmp_path / "a/run", {"cores": 2, "attempts": 3, "seconds": 2, "memory": 192}, seconds=2.1)
    small(tmp_path / "b/run", {"cores": 4, "attempts": 3, "seconds": 5, "memory": 384})
    rows = list(csv.DictReader(io.StringIO(ksmlab("export", tmp_path / "a/run", tmp_path / "b/run").stdout)))
    assert [(row["run"], row["cores"], row["memory"], row["planned_seconds"], row["seconds"]) for row in rows[::2]] == [
        ("a/run", "2", "192", "2", "2.1"),
        ("b/run", "4", "384", "5", ""),
    ]
    assert "attempts" not in rows[0]


def test_a_key_that_one_run_varies_comes_from_the_others_plan(tmp_path):
    rows = table(made_up.grid_run(tmp_path / "grid"), Run.open(OLD))
    assert {(row["run"], row["pairing"], row["balancer_merged"], row["memory"]) for row in rows} == {
        ("grid", "twins", "false", "192"),
        ("grid", "twins", "false", "256"),
        (OLD.name, "toggle", "true", "256"),
    }


def test_unknown_keys_are_kept_and_stay_text(tmp_path):
    rows = table(small(tmp_path / "a"), small(tmp_path / "b", **{"later": 7, "=1+1": "@x"}))
    assert [(row["later"], row["'=1+1"]) for row in rows[::2]] == [("", ""), ("7", "'@x")]


def test_labels_are_as_short_as_tells_the_runs_apart(tmp_path):
    runs = [small(tmp_path / name) for name in ("x/a/run", "y/a/run", "b/run", "other")]
    assert export.labels_of([*runs, runs[-1]]) == ["x/a/run", "y/a/run", "b/run", "other (1)", "other (2)"]
