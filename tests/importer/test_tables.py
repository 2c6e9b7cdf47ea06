import pytest

from lab.errors import BadInput
from lab.importer import rows, sheet
from tests.importer.helpers import OFF, imported, seen

TABLE = "| VMs | KSM | Req/s |\n|-:|:-|:-:|\n| 4 | off | 1200.5 |\n| 4 | on | 1300 |\n"
SIEGE_HEADER = (
    "      Date & Time,  Trans,  Elap Time,  Data Trans,  Resp Time,  Trans Rate,  Throughput,  Concurrent,"
    "    OKAY,   Failed\n"
)


def logged(rate, users=7.9, okay=900, failed=0):
    return f"2026-01-05 10:00:00,  900, 9.00, 3, 0.01, {rate:.2f}, 0.33,   {users:.2f},  {okay},  {failed}\n"


@pytest.mark.parametrize(
    "data",
    [
        TABLE,
        "# Trial\n\n" + "Some words, on vms, ksm and rps.\n\n" * 40 + TABLE + "\nMore words, 4 of them.\n",
        TABLE + "Straight after the table.\n",
        "| Host | Cores |\n|-|-|\n| a | 4 |\n\n" + TABLE + "\n| VMs | KSM | MiB |\n|-|-|-|\n| 4 | on | 77 |\n",
        "**VMs** | _KSM_ | `rps`\n-|-|-\n4 | *off* | [1200.5](a.txt)\n4 | <b>on</b> | __1300__\n",
        "```\n" + TABLE.replace("1300", "**1300**") + "```\n\nThat is all, really.\n",
        "".join(f"> {line}\n" for line in TABLE.splitlines()),
        "<table><tr><th>VMs<th>KSM<th>RPS<tr><td rowspan=2>4<td>off<td>1200.5<tr><td>on<td><b>1300</b></table>",
        "vms,ksm,rps\n4,off,1200.5\n4,on,1300\n\nMeasured on Monday, by the night shift.\n",
        "vms,ksm,rps\n4,off,1200.5\n\nrps,vms,ksm\n1300,4,on\n\nvms,ksm,saved_mib\n4,on,77\n",
        "vms,ksm,\x1b[1mrps\x1b[0m\n4,off,1200.5\n4,on,\x1b[32m1300\x1b[0m\n",
        TABLE.replace("| 4 | on | 1300", "\n| 4 | on | 1300 (+8.3%)"),
        "| Host |\n|-|\n| a |\n\n```\n" + TABLE + "```\n",
        "vms,ksm,rps\n4,off,1200.5\n#4,on,9\n\nSecond day, same setup\n4,on,1300\n",
        "vms,ksm,rps,timeout (s),load,Test\n4,off,1200.5,30,0.5,Test 1\n4,on,1300,30,0.6,Test 1\n",
        "vms  ksm  rps\n---  ---  ------\n4    off  1200.5\n4    on   1300\n",
        "# of VMs,KSM,Throughput (req/s)\n4 VMs,without KSM,1200.5 req/s\n4 VMs,with KSM,1.3k\n",
        "vms,ksm,RPS (thousands),RPS (std dev)\n4,off,1.2005,9\n4,on,1.3 ± 0.1,9\n",
        '[{"VMs": 4, "KSM": false, "requestsPerSecond": 1200.5}, {"VMs": 4, "KSM": true, "requestsPerSecond": 1300}]',
    ],
    ids=range(19),
)
def test_a_table_reads_the_same_however_it_is_dressed(tmp_path, data):
    assert seen(imported(tmp_path, data), "vms", "ksm", "rps", "valid", "workload") == [
        (4, "off", 1200.5, True, None),
        (4, "merged", 1300, True, None),
    ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (TABLE.replace("| 1300", "| 7 | 1300"), "line 4 has 4 cells"),
        (TABLE.replace("1300", "~~1300~~"), "line 4: Req/s"),
        (TABLE.replace("1300", "1300\u00b9"), "line 4: Req/s"),
        (TABLE.replace("1300", "crashed"), "line 4: Req/s: 'crashed'"),
        ("vms,ksm,rps\nfour,off,fast\n", "line 2: vms: 'four'"),
        ("| VMs | KSM off | KSM on |\n|-|-|-|\n| 4 | 1 | 2 |\n", "no column 'ksm'"),
        ("vms,ksm,Req/Sec,Requests/sec\n4,off,1,2\n", "two columns mean 'rps'"),
        ('[{"vms": 4, "ksm": "off", "rps"', "not valid JSON"),
        ('// mine\n[{"vms": 4, "ksm": "off", "rps": 1}]', "not valid JSON"),
        ("vms,ksm,rps,label\n4,off,1," + "x" * 1001, "limit of 1000 characters"),
    ],
    ids=range(10),
)
def test_what_cannot_be_known_is_refused(tmp_path, data, message):
    with pytest.raises(BadInput, match=message):
        imported(tmp_path, data)


@pytest.mark.parametrize(
    ("heading", "good", "bad"),
    [
        ("failed_requests", "0", "51"),
        ("Failed (%)", "0", "0.5"),
        ("Fail%", "0.0", "38.5"),
        ("Error rate", "0.00%", "0.01%"),
        ("errors", "none", "3 (0.1%)"),
        ("Socket errors", "connect 0 read 0", "connect 0 read 20"),
        ("Timeouts", "-", "2"),
        ("HTTP 5xx", "0/900", "7/900"),
        ("Non-2xx or 3xx responses", "", "7"),
        ("numErrors", "0", "7"),
        ("Success rate", "1.0", "0.97"),
        ("Availability", "100.00 %", "99.90 %"),
        ("Successful", "900", "899"),
        ("Result", "no failures", "failed"),
        ("Success (%)", "100", "1"),
        ("Status", "200", "503"),
        ("Result", "passed", "timed out"),
        ("exit code", "0", "119"),
        ("Target RPS", "unlimited", "1500"),
        ("command", "wrk -c8 http://a.test/", "wrk -R20 http://a.test/"),
        ("tool", "wrk", "wrk2"),
    ],
)
def test_a_column_that_tells_of_failures_is_believed(tmp_path, heading, good, bad):
    run = imported(tmp_path, f"vms,ksm,rps,requests,{heading}\n4,off,10,900,{good}\n4,on,20,900,{bad}\n")
    assert seen(run, "rps", "valid") == [(10, True), (20, False)]


def test_every_column_is_used_or_named(tmp_path, snapshot):
    notes = []
    text = "vms,ksm,rps,p99 (s),p90,p50,Std error,Timeout (s),Who,\n4,off,10,0.25,7,900us,3,30,me,x\n"
    run = imported(tmp_path, text, notes=notes)
    assert seen(run, "valid", "p50_ms", "p90_ms", "p99_ms") == [(True, 0.9, None, 250)]
    assert notes == snapshot


@pytest.mark.parametrize(
    ("heading", "first", "other"),
    [
        ("Connections", 16, 128),
        ("-c", 1, 2),
        ("Concurrent users", 8, 9),
        ("URL", "http://a.test/x", "http://a.test/y"),
        ("URL", "http://a.test:81/x", "http://a.test:82/x"),
        ("Endpoint", "/x", "/y"),
        ("Threads", 1, 2),
        ("Method", "GET", "POST"),
        ("Scenario", "media", "total"),
        ("Payload size", "1k", "1M"),
        ("tool,concurrency", "siege,8", "siege,9"),
    ],
)
def test_two_loads_are_not_two_repeats(tmp_path, heading, first, other):
    lines = "".join(f"4,{state},10,{load}\n" for state in ("off", "on") for load in (first, other, first))
    run = imported(tmp_path, f"vms,ksm,rps,{heading}\n{lines}")
    assert [row.repeat for row in run] == [1, 1, 2] * 2
    assert "a.test" not in (run.folder / "points.jsonl").read_text()


@pytest.mark.parametrize(
    ("first", "second", "repeats"), [("Static page", "PHP", [1, 1, 1, 1]), ("Run 1", "Run 2", [1, 1, 2, 2])]
)
def test_tables_under_two_headings_are_repeats_only_if_those_say_so(tmp_path, first, second, repeats):
    assert [row.repeat for row in imported(tmp_path, f"# {first}\n\n{TABLE}\n# {second}\n\n{TABLE}")] == repeats


@pytest.mark.parametrize("cell", ["Average", "**Avg.**", "Mean of 2 runs", "TOTAL", "Std. dev.", "max", "Ø"])
def test_a_row_that_sums_up_is_left_out_and_named(tmp_path, cell):
    notes = []
    run = imported(tmp_path, f"| Run | RPS |\n|-|-|\n| 1 | 10 |\n| 2 | 20 |\n| {cell} | 15 |\n", notes=notes, **OFF)
    assert seen(run, "rps") == [(10,), (20,)]
    assert "summing up other rows: line 5" in notes[0]


@pytest.mark.parametrize("cell", ["", "Mittelwert"])
def test_a_row_without_its_number_may_be_a_mean_and_is_asked_about(tmp_path, cell):
    with pytest.raises(BadInput, match="'run' does not number all its rows"):
        imported(tmp_path, f"vms,ksm,run,rps\n4,off,1,10\n4,off,2,12\n4,off,{cell},11\n")


def test_an_accent_saved_in_two_ways_is_one_scenario(tmp_path):
    run = imported(tmp_path, "rps,scenario\n10,caf\u00e9\n20,cafe\u0301\n", **OFF)
    assert seen(run, "repeat") == [(1,), (2,)]


def test_a_remark_does_not_make_a_row_a_summary(tmp_path):
    run = imported(tmp_path, "rps,stat,note\n10,mean,best\n20,mean,average load was high\n", **OFF)
    assert seen(run, "rps") == [(10,), (20,)]


@pytest.mark.parametrize("header", [SIEGE_HEADER, ""])
def test_sieges_log(tmp_path, header):
    run = imported(
        tmp_path, header + logged(100) + logged(101, 7.6) + logged(102, okay=850) + logged(103, failed=4), **OFF
    )
    assert seen(run, "tool", "repeat", "rps", "clients", "valid") == [
        ("siege", 1, 100, None, True),
        ("siege", 2, 101, None, True),
        ("siege", 3, 102, None, False),
        ("siege", 4, 103, None, False),
    ]


def test_sieges_log_is_parted_by_its_concurrency_and_its_marks(tmp_path):
    text = SIEGE_HEADER + logged(100) + logged(300, 63.2) + logged(101, 7.7) + "**** the search page ****\n" + logged(9)
    run = imported(tmp_path, text, **OFF)
    assert seen(run, "clients", "repeat") == [(8, 1), (63, 1), (8, 2), (8, 1)]
    assert all("estimated" in row.warnings[0] for row in run)


def test_too_many_rows_are_refused_without_reading_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(sheet, "MAX_ROWS", 3)
    table = "vms,ksm,rps\n" + "4,off,1\n" * 3
    with pytest.raises(BadInput, match=r"\w: more than the limit of [\d,]+ rows"):
        imported(tmp_path, table + "4,off,1\n" + "4,off,1,a row that would be refused\n", **OFF)
    assert len(list(imported(tmp_path, table))) == 3


def test_the_limit_holds_for_the_whole_run(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "MAX_ROWS", 3)
    imported(tmp_path, TABLE)
    with pytest.raises(BadInput, match=r"\w: more than the limit of [\d,]+ rows"):
        imported(tmp_path, TABLE, append=True)


@pytest.mark.parametrize("table", [TABLE, "<table><tr><th>VMs<th>KSM<th>RPS<tr><td>4<td>off<td>1</table>\n"])
def test_a_document_may_have_one_mib(tmp_path, table):
    with pytest.raises(BadInput, match="limit of 1 MiB of Markdown or HTML"):
        imported(tmp_path, table + "\nSome words.\n" * 90_000)
