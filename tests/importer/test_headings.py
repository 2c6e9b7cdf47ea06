"""A heading is known as a whole, or is asked about, or is left out and named."""

import json
import shlex

import pytest

from lab.errors import BadInput
from lab.importer import headings
from lab.importer.headings import TABLE, Role
from tests.importer.helpers import imported, seen
from tests.support import ROOT, ksmlab, rows


def table_with(heading, *texts):
    """Two rows of each state, which are alike but for that column."""
    lines = [f"4,{state},10,{text}\n" for state, text in zip(("off", "off", "on", "on"), texts, strict=True)]
    return f"vms,ksm,rps,{heading}\n{''.join(lines)}"


def run_import(folder, text, *flags, status=0):
    (folder / "mine.csv").write_text(text)
    return ksmlab("import", folder / "mine.csv", "--out", folder / "run", *flags, status=status).stderr


def test_the_docs_print_the_table():
    section = (ROOT / "docs/import.md").read_text().partition("| Headings | Units |")[2].partition("\n\n")[0]
    printed = [[cell.strip() for cell in line.split("|")[1:3]] for line in section.splitlines()[2:]]
    assert printed == [[meaning.names, ", ".join(filter(None, meaning.units))] for meaning in TABLE]


def test_no_heading_of_the_table_hides_another():
    for meaning in TABLE:
        for name in meaning.names.split(", "):
            for unit, scale in meaning.units.items():
                heading = headings.read(f"{name} ({unit})", {})
                assert (heading.key, heading.scale) == (meaning.key, scale), heading.text


def test_a_number_in_a_heading_is_no_status_code(tmp_path):
    output = run_import(tmp_path, table_with("RAM used of 512 MB", 480, 478, 300, 305))
    assert [row["valid"] for row in rows(tmp_path / "run")] == [True] * 4
    assert "ignored columns: 'RAM used of 512 MB'" in output


def test_a_rate_per_minute_is_stored_as_a_rate_a_second(tmp_path):
    run_import(tmp_path, "vms,ksm,Request rate (per minute)\n4,off,6000\n4,on,6600\n")
    assert [row["rps"] for row in rows(tmp_path / "run")] == [100, 110]


@pytest.mark.parametrize(
    ("heading", "text"),
    [
        ("Requests/min", "6000"),
        ("Requests per minute", "6000"),
        ("RPM", "6000"),
        ("Throughput (req/min)", "6000"),
        ("Transaction rate [/h]", "360000"),
        ("rps", "6000 req/min"),
        ("Requests per second [#/sec] (mean)", "100"),
        ("QPS (k)", "0.1"),
    ],
)
def test_a_rate_is_converted(tmp_path, heading, text):
    assert seen(imported(tmp_path, f"vms,ksm,{heading}\n4,off,{text}\n"), "rps") == [(100,)]


@pytest.mark.parametrize(
    ("heading", "text", "message"),
    [
        ("Request rate (per day)", "6000", "no column 'rps'"),
        ("RPS (per VM)", "25", "no column 'rps'"),
        ("Throughput", "100", "no column 'rps'"),
        ("Requests/min", "6k", "not a number"),
        ("rps", "100 MB/s", "not a number"),
    ],
)
def test_a_rate_in_an_unknown_unit_is_refused(tmp_path, heading, text, message):
    with pytest.raises(BadInput, match=message):
        imported(tmp_path, f"vms,ksm,{heading}\n4,off,{text}\n")


@pytest.mark.parametrize(
    ("heading", "texts", "cause", "settled"),
    [
        ("Dropped packets", (0, 0, 0, 7), "may tell of failures", [(1, True), (2, True), (1, True), (2, False)]),
        (
            "Verdict",
            ("ok", "ok", "ok", "failed"),
            "may tell of failures",
            [(1, True), (2, True), (1, True), (2, False)],
        ),
        ("Offered load", (9, 9, 9, 9), "may be a rate", [(1, False), (2, False), (1, False), (2, False)]),
        ("Ann's test = x", ("static", "php", "static", "php"), "splits rows", [(1, True)] * 4),
        ("Batch", (1, 64, 1, 64), "splits rows", [(1, True)] * 4),
    ],
)
def test_a_column_that_might_matter_is_asked_about_and_either_fix_works(tmp_path, heading, texts, cause, settled):
    table = table_with(heading, *texts)
    with pytest.raises(BadInput, match=f"'{heading}' is not known, and {cause}") as caught:
        imported(tmp_path, table)
    use, leave_out = (shlex.split(part.split(";")[0]) for part in caught.value.fix.split("--column")[1:])
    assert seen(imported(tmp_path, table, columns=use), "repeat", "valid") == settled
    (tmp_path / "other").mkdir()
    assert seen(imported(tmp_path / "other", table, columns=leave_out), "repeat", "valid") == [(1, True), (2, True)] * 2


def test_the_flag_can_be_repeated_and_can_name_a_unit(tmp_path):
    table = "Gäste;Modus;Durchsatz;Speed loss (%)\n4;off;6000;0\n4;on;5400;10\n"
    flags = [f"--column={flag}" for flag in ("Gäste=vms", "modus=ksm", "Durchsatz=req/min")]
    assert "--column 'Speed loss (%)='" in run_import(tmp_path, table, *flags, status=2)
    run_import(tmp_path, table, *flags, "--column", "Speed loss (%)=")
    assert [(row["rps"], row["valid"]) for row in rows(tmp_path / "run")] == [(100, True), (90, True)]


@pytest.mark.parametrize(("flag", "message"), [("Speed", "has no ="), ("Speed=fast", "'fast' is no key")])
def test_a_wrong_flag_is_explained(flag, message):
    with pytest.raises(BadInput, match=message):
        headings.settled_by([flag])


def test_a_flag_can_overrule_the_table_and_one_that_fits_no_heading_is_named(tmp_path, snapshot):
    notes = []
    run = imported(tmp_path, table_with("Method", "a", "b", "a", "b"), columns=["Method=", "Metod="], notes=notes)
    assert seen(run, "repeat") == [(1,), (2,)] * 2
    assert notes == snapshot


def test_a_status_that_is_neither_good_nor_bad_is_asked_about(tmp_path):
    with pytest.raises(BadInput, match="line 3: Result: 'so-so' does not say") as caught:
        imported(tmp_path, table_with("Result", "ok", "so-so", "ok", "ok"))
    assert "--column Result=" in caught.value.fix


def test_no_part_of_a_heading_decides():
    for text in ("Speed loss (%)", "RAM used of 512 MB", "Errors in dmesg", "RPS (max)", "Users logged in"):
        assert headings.read(text, {}).key == Role.UNKNOWN


@pytest.mark.parametrize(("key", "levels"), [("swap", ["off", "zswap"]), ("ram_limit", [1024, 2048])])
def test_swap_and_a_ram_limit_are_settings_with_a_verdict_each(tmp_path, key, levels):
    lines = [
        f"4,{state},{rps + repeat},{level}\n"
        for repeat in range(3)
        for level, merged_rps in zip(levels, (1200, 800), strict=True)
        for state, rps in (("off", 1000), ("on", merged_rps))
    ]
    run_import(tmp_path, f"vms,ksm,rps,{key}\n{''.join(lines)}")
    report = json.loads(ksmlab("report", tmp_path / "run", "--json").stdout)
    assert [(verdict[key], verdict["verdict"]) for verdict in report["verdicts"]] == [
        (levels[0], "faster"),
        (levels[1], "slower"),
    ]


def test_an_exported_density_run_is_refused_since_it_lacks_its_burst(tmp_path):
    output = run_import(tmp_path, ksmlab("export", ROOT / "tests/samples/run-format-3-density").stdout, status=2)
    assert "lacks that run's burst" in output
    assert "the run's own folder" in output
