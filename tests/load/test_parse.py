import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.load.parse import saved_runs
from lab.load.tools import TOOLS, LoadSpec

SHAPES = {
    "ab": "Concurrency Level:      8\nTime taken for tests:   1.000 seconds\nComplete requests:      {complete}\n"
    "Failed requests:        {failed}\nTotal transferred:      1 bytes\nRequests per second:    {rps:.2f} [#/sec]"
    " (mean)\n",
    "siege": "Transactions:\t\t{complete} hits\nElapsed time:\t\t1.00 secs\nTransaction rate:\t{rps:.2f} trans/sec\n"
    "Concurrency:\t\t7.90\nSuccessful transactions:  {complete}\nFailed transactions:\t{failed}\n",
    "wrk": "  2 threads and 8 connections\n  {complete} requests in 1.00s, 1.00MB read\n"
    "  Socket errors: connect 0, read {failed}, write 0, timeout 0\nRequests/sec:  {rps:.2f}\n",
}
MANGLINGS = [
    lambda text: text,
    lambda text: text.replace("\n", "\r\n"),
    lambda text: text.replace("\n", "\n\n"),
    lambda text: "".join(f"> > {line}\n" for line in text.splitlines()),
    lambda text: "".join(f"2026-01-01T10:00:00Z {line}\n" for line in text.splitlines()),
    lambda text: f"```\n{text}```\nRequests per second: **12**\n",
    lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
    lambda text: text.replace(" ", "&nbsp;").replace("\n", "<br>\n"),
    lambda text: text.replace("[#/sec]", r"\[\#/sec\]"),
    lambda text: text.replace("\n", "\x1b[0m\n"),
    lambda text: text.replace("\n", " ") + "\n",
    lambda text: text.replace("\n", "") + "\n",
    lambda text: text.replace(":", ":**").replace("\n", "\n**"),
    lambda text: text.replace(", write", ",\nwrite"),
    lambda text: "".join(f"| {line.replace(':', ': | ', 1)} |\n" for line in text.splitlines()),
    lambda text: "".join(f"<tr><th>{line.replace(':', ':</th><td>', 1)}</td></tr>" for line in text.splitlines()),
]
RUNS = st.tuples(st.sampled_from(list(SHAPES)), st.integers(1, 10**8), st.integers(1, 10**8), st.integers(0, 3))


def readings_in(text):
    return [run.reading for run in saved_runs(text)]


def text_of(tool, cents, complete, failed):
    return SHAPES[tool].format(rps=cents / 100, complete=complete, failed=failed)


@given(st.lists(st.tuples(RUNS, st.sampled_from(MANGLINGS)), min_size=1, max_size=6))
def test_runs_survive_being_pasted(runs):
    readings = readings_in("Some notes.\n".join(mangle(text_of(*run)) for run, mangle in runs))
    figures = [(reading.tool, round(reading.rps * 100), reading.complete, reading.failed) for reading in readings]
    assert figures == [run for run, _ in runs]
    assert [bool(reading.problems) for reading in readings] == [run[3] > 0 for run, _ in runs]


@pytest.mark.parametrize("tool", SHAPES)
def test_a_run_cut_anywhere_is_never_valid_with_another_rate(tool):
    text = text_of(tool, 123456, 1000, 0)
    valid_rates = set()
    for end in range(len(text)):
        valid_rates |= {reading.rps for reading in readings_in(text[:end]) if not reading.problems}
    assert valid_rates == {1234.56}


@given(
    st.lists(
        st.sampled_from("".join(SHAPES.values()).format(rps=0, complete=0, failed=0).split("\n")) | st.text(),
        max_size=12,
    )
)
def test_scrambled_lines_never_give_a_rate_of_zero(lines):
    for reading in readings_in("\n".join(lines)):
        assert reading.rps is None
        assert reading.problems


@pytest.mark.parametrize(
    ("tool", "before", "line"),
    [
        ("ab", "Total transferred", "Non-2xx responses:  1,234"),
        ("ab", "Total transferred", "Write errors:  (many)"),
        ("wrk", "Requests/sec", "Non-2xx or 3xx\nresponses: ..."),
        ("wrk", "Requests/sec", "Socket errors: connect 0, re=\nad 7, write 0, timeout 0"),
    ],
)
def test_errors_whose_number_is_garbled_still_make_a_run_invalid(tool, before, line):
    text = text_of(tool, 500, 9, 0).replace("  Socket errors: connect 0, read 0, write 0, timeout 0\n", "")
    assert not readings_in(text)[0].problems
    (reading,) = readings_in(text.replace(before, f"{line}\n{before}"))
    assert reading.rps == 5
    assert "cannot be read" in reading.problems[0]


def test_aborted_runs_keep_their_reason_and_their_place():
    aborted = "Benchmarking lab (be patient)...apr_pollset_poll: The timeout specified has expired (70007)\n"
    aborted += "Total of 12 requests completed\n"
    readings = readings_in(aborted + text_of("ab", 500, 9, 0) + "apr_socket_recv: Connection refused (111)\n")
    assert [(reading.rps, reading.complete) for reading in readings] == [(None, 12), (5, 9), (None, None)]
    assert "timeout" in readings[0].problems[0]
    assert "refused" in readings[2].problems[0]


def test_an_old_ab_prints_its_rate_without_a_unit():
    text = "Complete requests: 10\nFailed requests: 0\nRequests per second:    51.20\nTransfer rate: 1 kb/s"
    assert readings_in(text)[0].rps == 51.2


def test_lookalike_lines_of_other_tools_are_no_run():
    text = "Summary:\n  Total: 1.0 secs\n  Requests/sec: 99.1\n  50% in 0.1 secs\nThis is ApacheBench, Version 2.3"
    assert readings_in(text) == []


def test_a_load_that_ends_within_one_tick_of_sieges_clock_is_too_short_to_time():
    output = (
        '{ "transactions": 100,\n"elapsed_time": 0.00,\n"data_transferred": 0.29,\n"transaction_rate": 0.00,\n'
        '"concurrency": 0.00,\n"successful_transactions": 100,\n"failed_transactions": 0\n}'
    )
    reading = TOOLS["siege"].read(LoadSpec("http://127.0.0.1/", 2, requests=100), 0, output)
    assert reading.problems == ["the load was too short for siege to time, so give it more requests"]
