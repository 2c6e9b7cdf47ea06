import pytest

from lab.errors import BadInput
from lab.report.study import Study
from lab.results.row import Row
from tests import made_up
from tests.importer.helpers import MERGED, OFF, imported, seen
from tests.load.test_parse import text_of

AB_TABLE = {
    "Concurrency Level": "12",
    "Complete requests": "20000",
    "Failed requests": "0",
    "Requests per second": "2038.30",
}


def ab(path="/", host="a.test", cents=1000):
    return f"Server Hostname: {host}\nServer Port: 80\nDocument Path: {path}\n" + text_of("ab", cents, 5, 0)


def siege(mean):
    return text_of("siege", 1000, 5, 0).replace("7.90", f"{mean:.2f}")


def wrk(command="", threads=2):
    return f"{command}\nRunning 1s test @ http://a.test/\n" + text_of("wrk", 149990, 5, 0).replace(
        "2 thr", f"{threads} thr"
    )


@pytest.mark.parametrize(
    "row",
    [
        "| {}: | {} |\n",
        "| **{}:** | **{}** |\n",
        "<tr ><th colspan=2>{}:</th><td colspan=2>{}</td></tr>",
        "<tr>\n <td>\n  {}:\n </td>\n <td>\n  {}\n </td>\n</tr>\n",
    ],
)
def test_abs_output_as_a_table(tmp_path, row):
    table = "".join(row.format(*pair) for pair in AB_TABLE.items())
    run = imported(tmp_path, f"{table}\nAgain:\n\n{table}", **OFF)
    assert seen(run, "repeat", "rps", "complete", "clients", "valid") == [(n, 2038.3, 20000, 12, True) for n in (1, 2)]


def test_a_list_of_labels_and_values_is_no_table_of_speeds(tmp_path):
    with pytest.raises(BadInput, match="neither a table nor a run"):
        imported(tmp_path, "| Requests per second | 2038.3 |\n| Failed requests | 7 |\n", **OFF)


def test_runs_side_by_side_are_not_read_as_the_first_alone(tmp_path):
    with pytest.raises(BadInput, match="side by side"):
        imported(tmp_path, "".join(f"| {label}: | {value} | {value} |\n" for label, value in AB_TABLE.items()), **OFF)


@pytest.mark.parametrize(
    ("first", "other"),
    [
        (ab("/logo"), ab("/search")),
        (ab(), ab(host="b.test")),
        (ab(), ab().replace("Requests per", "Total body sent: 9\nRequests per")),
        ("$ siege -c 10 http://a.test/\n" + siege(9.8), "$ siege --concurrent=11 http://a.test/\n" + siege(9.9)),
        ("$ siege http://a.test/x\n" + siege(9.8), "$ siege http://a.test/y\n" + siege(9.8)),
        (siege(9.87), siege(196.31)),
        (wrk(), wrk(threads=4)),
        (wrk("wrk http://a.test/"), wrk("wrk -s post.lua http://a.test/")),
    ],
    ids=range(8),
)
@pytest.mark.parametrize("appended", [False, True])
def test_runs_under_two_loads_are_not_repeats(tmp_path, first, other, appended):
    for text in [first, other, first, other] if appended else [(first + other) * 2]:
        run = imported(tmp_path, text, append=True, **OFF)
    assert [row.repeat for row in run] == [1, 1, 2, 2]
    assert ".test" not in (run.folder / "points.jsonl").read_text()


@pytest.mark.parametrize(
    ("off", "merged", "verdict"),
    [
        (ab("/search") * 3, ab("/logo", cents=2000) * 3, "inconclusive"),
        (ab() * 3, ab(host="b.test", cents=2000) * 3, "faster"),
        (ab() * 3, text_of("ab", 2000, 5, 0) * 3, "faster"),
    ],
    ids=["two paths", "two servers", "one path unknown"],
)
def test_states_pair_only_under_one_load_and_any_doubt_is_said(tmp_path, off, merged, verdict, snapshot):
    notes = []
    imported(tmp_path, off, **OFF)
    run = imported(tmp_path, merged, append=True, notes=notes, **MERGED)
    assert Study.of(run).analysis.headline.verdict == verdict
    assert notes == snapshot


def test_a_run_imported_without_urls_takes_more_rows_but_of_one_url_only(tmp_path):
    known = {"tool": "ab", "concurrency": 8, "clients": 8, "keep_alive": False, "rps": 10}
    made_up.run(tmp_path / "imported", [Row(repeat=1, vms=4, ksm="off", label="off", **known)], imported=True)
    for path in ("/x", "/y", "/x"):
        run = imported(tmp_path, ab(path), append=True, **OFF)
    assert seen(run, "workload", "repeat") == [(None, 1), (None, 2), ("/y", 1), (None, 3)]


def test_the_concurrency_can_be_given(tmp_path):
    assert seen(imported(tmp_path, siege(3) + siege(9), concurrency=10, **OFF), "clients", "repeat") == [
        (10, 1),
        (10, 2),
    ]


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        (wrk("wrk -t2 -R1500 http://a.test/") + wrk(), [False, False]),
        (wrk("./wrk2 --rate 2k \\\n  http://a.test/") + wrk("wrk -t2 http://a.test/"), [False, True]),
        (wrk("wrk -c8 \\\n -R $RATE http://a.test/"), [False]),
        (wrk().replace("connections\n", "connections\n  Thread calibration: mean lat.: 1.2ms\n"), [False]),
    ],
    ids=range(4),
)
def test_a_rate_that_was_set_does_not_count(tmp_path, text, valid):
    run = imported(tmp_path, text, **OFF)
    assert [row.valid for row in run] == valid
    assert all(row.valid or "-R" in row.problems[0] for row in run)
