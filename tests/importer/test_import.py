import json

import pytest

from lab.errors import BadInput
from lab.plan.states import Contrast
from lab.report.as_json import document
from lab.report.study import Study
from lab.results import export
from lab.results.run import Run
from tests import made_up
from tests.importer.helpers import imported
from tests.load.test_parse import text_of
from tests.made_up import changed
from tests.support import ROOT, ksmlab


@pytest.mark.parametrize(
    "data",
    [
        "vms,ksm,rps\n4,off,1200.5\n4,merged,1300\n",
        "\ufeffMy results;;\r\n\r\nVMs;KSM;RPS\r\n4;No;1200,5\r\n;;\r\n4;YES;1.300\r\n",
        'rps, note, ksm, vms\n"1,200.5", a, off, 4\n"1,300", b, ON, 4.0\n',
        "sep=;\nVMs ;KSM;Requests per second (mean);\n4;false;1 200,50;\n4;true;1 300,00;\n",
        "vms\tksm\trps\n4\toff\t1.2005e3\n# a note\nvms\tksm\trps\n4\ton\t1300".encode("utf-16"),
        "| vms | ksm | rps |\n|---|---|---|\n| 4 | off | 1200.5 |\n| 4 | on | 1300 |\n",
        "Résumé\nvms,ksm,rps\r4,0,1200.5\r4,1,1300\r".encode("cp1252"),
    ],
    ids=range(7),
)
def test_tables_as_people_save_them(tmp_path, data):
    rows = [(row.repeat, row.vms, row.ksm, row.rps, row.valid, row.verified) for row in imported(tmp_path, data)]
    assert rows == [(1, 4, "off", 1200.5, True, False), (1, 4, "merged", 1300, True, False)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("vms;ksm;rps\n4;off;1,200\n", "line 2: 1,200 is ambiguous"),
        ("vms;ksm;rps\n4;off;1,5\n4;on;2.5\n", "line 3 has 2.5"),
        ("vms,ksm,rps\n4,off,1200,5\n", "line 2 has 4 cells"),
        ("vms,ksm,rps\n\n4,mergd,1\n", "line 3: ksm: 'mergd'"),
        ("vms,ksm,rps\n4,off,-3\n", "line 2: rps"),
        ("vms,ksm,rps\n4,off,inf\n", "line 2: rps"),
        ("vms,ksm,rps\n4.5,off,3\n", "line 2: vms: 4.5 is not a whole number"),
        ("vms,ksm,rps\n,off,3\n", "line 2: vms is empty"),
        ("vms,ksm,rate\n4,off,3\n", "no column 'rps'"),
        ("vms,ksm,rps,RPS\n4,off,3,4\n", "two columns"),
        ("repeat,vms,ksm,rps\n1,4,off,3\n1,4,off,4\n", "line 3: repeat 1 of off"),
        ("vms,ksm,rps,contrast,vary\n4,off,3,,[1]\n", "line 2: the contrast or vary"),
        ("vms,ksm,rps,cores\n4,off,3,two\n4,on,3,two\n", "line 2: cores: 'two'"),
        ("vms,ksm,rps,cores\n4,off,3,2.5\n4,on,3,2.5\n", "line 2: cores"),
        ("vms,ksm,rps\n0,off,3\n", "line 2: vms"),
        ("vms,ksm,rps\n4,off,1e99\n", "line 2: rps"),
        ("vms,ksm,rps,pairing\n4,off,3,triplets\n", "line 2: pairing"),
        ("vms,ksm,rps\n", "no rows"),
        ("nothing here", "neither a table nor a run"),
        (bytes(range(256)), "neither a table nor a run"),
        (text_of("ab", 1, 1, 0), "does not say how many VMs"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_doubtful_file_names_its_line_and_writes_nothing(tmp_path, data, message):
    with pytest.raises(BadInput) as caught:
        imported(tmp_path, data)
    assert message in caught.value.message
    assert caught.value.fix
    assert not (tmp_path / "imported").exists()


def test_the_decimal_mark_can_be_given(tmp_path):
    assert next(iter(imported(tmp_path, "vms;ksm;rps\n4;off;1,200\n", decimal_mark="."))).rps == 1200


def test_rows_with_errors_or_no_rate_are_kept_as_invalid(tmp_path):
    run = imported(tmp_path, "vms,ksm,rps,non_2xx\n1,off,0,\n1,off,,\n1,off,900,5\n1,off,9,0\n")
    assert [(row.rps, row.valid) for row in run] == [(None, False), (None, False), (900, False), (9, True)]


def test_saved_output_builds_a_run_file_by_file(tmp_path):
    imported(tmp_path, (text_of("ab", 10000, 5, 0) * 3).encode("utf-16"), vms=2, ksm="off")
    run = imported(tmp_path, text_of("ab", 12000, 5, 0) * 3, vms=2, ksm="merged", append=True)
    assert [row.repeat for row in run] == [1, 2, 3] * 2
    assert Study.of(run).analysis.headline.verdict == "faster"


def test_a_table_in_the_notes_does_not_hide_the_runs(tmp_path):
    notes = "| VMs | KSM | RPS |\n|---|---|---|\n| 2 | off | about 100 |\n"
    assert [row.rps for row in imported(tmp_path, notes + text_of("wrk", 10012, 5, 0), vms=2, ksm="off")] == [100.12]


def controls():
    rows = made_up.curve_rows(
        lambda vms: 1.1 if vms < 3 else 0.9, smt="on", guest="=cmd()", accel="tcg", environment="emulated"
    )
    return changed(rows, lambda row: row.ksm == "merged", label="-again", ksm="off")


def awkward_grid(folder):
    """Twins, with levels that read as unknown, tolerated errors, and a failure whose counter ran backwards."""
    grid = {"kernel_args": ["nokaslr", ""], "max_page_sharing": [None, 256], "advisor_mode": ["none", "scan-time"]}
    rows = [
        row.model_copy(
            update={"memory": 256, "max_page_sharing": None if row.memory == 192 else 256, "advisor_mode": mode}
        )
        for row in made_up.grid_rows()
        for mode in grid["advisor_mode"]
    ]
    rows = changed(rows, lambda row: row.block == 2, errors=3, failed=2)
    rows += changed(rows[1:2], valid=False, failed_in="twin", problems=["web1 died"], cow_ksm=-5)
    return made_up.run(folder, rows, plan={"vary": grid})


SOURCES = {
    "format 1": lambda _: Run.open(ROOT / "tests/samples/run-format-1-sweep"),
    "own contrast": lambda folder: made_up.run(
        folder, controls(), contrast=Contrast(label="-again", baseline="off", vms="1,2")
    ),
    "grid": awkward_grid,
}


def exported(write, *runs):
    return write(export.rows(*runs))


@pytest.mark.parametrize("write", [export.as_csv, export.as_json])
@pytest.mark.parametrize("source", SOURCES)
def test_export_then_import_gives_the_same_rows_and_analysis(tmp_path, write, source):
    before = Study.of(SOURCES[source](tmp_path / "run"))
    after = Study.of(imported(tmp_path, exported(write, before.run)))
    assert changed(before.rows, verified=False, source="mine.csv") == after.rows
    # The host is not in the rows, and the words say that they were imported.
    unknown = dict.fromkeys(("chance", "touched", "advice", "commit", "summary", "answer"))
    assert document(after) | unknown == document(before) | unknown | {"imported": True}


def test_the_runs_of_one_table_are_never_pooled_or_paired(tmp_path):
    runs = [
        made_up.run(tmp_path / name, made_up.curve_rows(lambda _, effect=effect: effect), plan={"cores": cores})
        for name, effect, cores in (("a", 1.2, 2), ("b", 0.8, 2), ("c", 0.8, 4))
    ]
    answer = document(Study.of(imported(tmp_path, exported(export.as_csv, *runs))))
    assert [(finding["run"], finding["verdict"]) for finding in answer["verdicts"]] == [
        ("a", "faster"),
        ("b", "slower"),
        ("c", "slower"),
    ]
    assert answer["effects"] == []


def test_a_users_column_is_a_factor_only_if_states_share_its_levels(tmp_path):
    lines = "1,4,off,10,,900\n1,4,on,11,,410\n2,4,off,10,nokaslr,905\n2,4,on,12,nokaslr,380\n"
    analysis = Study.of(imported(tmp_path, "run,vms,ksm,rps,kernel_args,Memory (MB)\n" + lines)).analysis
    assert analysis.grid == {"kernel_args": ["", "nokaslr"]}
    assert [finding.effect.estimate for finding in analysis.findings] == pytest.approx([1.1, 1.2])


def test_a_row_that_claims_to_be_valid_keeps_only_tolerable_errors(tmp_path):
    run = imported(tmp_path, "vms,ksm,rps,valid,complete,errors\n1,off,9,true,100000,10\n1,off,9,true,100000,11\n")
    assert [row.valid for row in run] == [True, False]


def test_a_table_with_more_vms_than_a_sweep_may_have_is_reported(tmp_path):
    lines = [f"300,{state},{rps + repeat}\n" for repeat in range(3) for state, rps in (("off", 100), ("on", 150))]
    run = imported(tmp_path, "vms,ksm,rps\n" + "".join(lines))
    assert json.loads(ksmlab("report", run.folder, "--json").stdout)["verdict"] == "faster"
    assert "300" in ksmlab("export", run.folder, "--summary").stdout
    ksmlab("plot", run.folder, "--out", tmp_path / "slide.svg")
    assert "300" in (tmp_path / "slide.svg").read_text()
