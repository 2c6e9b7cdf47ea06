"""Files that resemble what `import` reads."""

import pytest

from lab.errors import BadInput
from lab.importer.row import Labels
from lab.importer.rows import import_files
from lab.plan.states import State

WRK_END = "  23994 requests in 30.00s, 9.12MB read\nRequests/sec:    799.78\n"


def imported(folder, text, labels=None):
    (folder / "file").write_text(text)
    return import_files([folder / "file"], folder / "run", labels or Labels(), append=False)


def test_the_end_of_wrk2s_output_is_no_measurement_of_speed(tmp_path):
    text = f"#[Buckets =   27, SubBuckets = 2048]\n------\n{WRK_END}\n{WRK_END}"
    assert [row.valid for row in imported(tmp_path, text, Labels(4, State.OFF))] == [False, True]


def test_another_tools_report_is_no_table(tmp_path):
    with pytest.raises(BadInput, match="neither a table nor a run of ab"):
        imported(
            tmp_path, "Summary:\n  Total:\t12.4 secs\n  Requests/sec:\t643.0351\n  0.011 [1]\t|\n", Labels(4, State.OFF)
        )


def test_json_may_stand_in_a_fence_and_spell_a_switch_with_a_point(tmp_path):
    text = (
        '```json\n[\n{"vms": 4.0, "ksm": 0.0, "rps": 1},\n{"vms": 4, "ksm": 1.0, "rps": 2, "keep_alive": 1.0}\n]\n```\n'
    )
    with pytest.raises(BadInput, match="line 4: ksm"):
        imported(tmp_path, text.replace('"ksm": 1.0', '"ksm": 7'))
    assert [(row.ksm, row.keep_alive) for row in imported(tmp_path, text)] == [("off", None), ("merged", True)]


def test_a_hosts_letter_case_and_a_column_called_swap_part_no_rows(tmp_path):
    rows = imported(tmp_path, "vms,ksm,rps,host,swap\n4,off,1,ALPHA,12\n4,off,2,alpha,80\n")
    assert [(row.repeat, row.workload, row.swap) for row in rows] == [(1, None, None), (2, None, None)]
