"""The estimate against what the real kernel then does, on memory whose contents are known."""

import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from lab.host.ksm import Ksm
from lab.host.procfs import Identity
from lab.inspect import processes, sampling, survey
from lab.inspect.estimate import predict
from tests.inspect.sharers import holder, ksm_set, merge, mergeable_mib
from tests.support import ROOT, counter, ksm_settings

pytestmark = pytest.mark.kernel
# The figures have a single decimal each, and their rounding adds up to this.
ROUNDING = 0.2


@pytest.fixture(autouse=True)
def no_wait_for_ksmd(monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_S", 0)


def total(processes, pids, field):
    return sum(process[field] for process in processes if process["pid"] in pids)


def estimated(pids, field="saving_mib"):
    return total(survey.survey(estimate=True)["estimate"]["processes"], pids, field)


@pytest.mark.parametrize(
    ("settings", "zero_mib"),
    [({}, 16 - 16 / 256), ({"max_page_sharing": 2}, 8), ({"max_page_sharing": 2, "use_zero_pages": 1}, 16)],
    ids=str,
)
def test_the_estimate_is_what_the_kernel_then_saves_and_stays_so_once_merged(settings, zero_mib):
    code = "hold(pattern(1, 8) + os.urandom(4 * MIB) + bytes(4 * MIB) + b'x' * 2 * MIB)"
    with ksm_set(**settings), ExitStack() as stack:
        pids = [stack.enter_context(holder(code)).pid for _ in range(4)]
        before = survey.survey(estimate=True)["estimate"]
        merge()
        really = 4 * 18 - mergeable_mib(pids, "Pss")
        after = survey.survey(estimate=True)
    for estimate in (before, after["estimate"]):
        assert total(estimate["processes"], pids, "saving_mib") == pytest.approx(really, abs=ROUNDING)
        assert total(estimate["processes"], pids, "zero_mib") == pytest.approx(zero_mib, abs=ROUNDING)
        assert total(estimate["processes"], pids, "resident_mib") == 4 * 18
    assert before["further_mib"] == before["saving_mib"]
    assert after["estimate"]["further_mib"] <= ROUNDING
    assert total(after["processes"], pids, "saved_mib") == pytest.approx(really, abs=ROUNDING)


def test_pages_that_fork_shares_are_neither_saved_nor_to_be_saved():
    with ksm_set(), holder("hold(pattern(1, 16)); fork(); fork(); hold(pattern(2, 2) * 2)") as parent:
        pids = [parent.pid, *(child.pid for child in psutil.Process(parent.pid).children())]
        assert (estimated(pids), estimated(pids, "resident_mib")) == (2, 20)
        assert total(survey.survey()["processes"], pids, "saved_mib") == 0
        merge()
        assert total(survey.survey()["processes"], pids, "saved_mib") == estimated(pids) == 2


def test_a_sample_comes_near_the_whole_count_and_counts_the_same_pages_and_zeros(monkeypatch):
    code = "import random; hold(pattern(1, 32) + random.Random({}).randbytes(32 * MIB) + bytes(8 * MIB))"
    with ksm_set(), holder(code.format(1)), holder(code.format(2)):
        whole = survey.survey(estimate=True)["estimate"]
        monkeypatch.setattr(sampling, "MOST_PAGES", 8192)
        part = survey.survey(estimate=True)["estimate"]
    assert (whole["sampled_percent"], part["sampled_percent"]) == (100, pytest.approx(25, abs=2))
    assert abs(part["saving_mib"] - whole["saving_mib"]) < 2 * part["error_mib"] < 8
    for exact in ("resident_mib", "zero_mib", "data_mib", "compressed_mib"):
        assert part[exact] == whole[exact]


@pytest.mark.parametrize("most_pages", [sampling.MOST_PAGES, 8192], ids=["whole", "sampled"])
def test_any_number_of_workers_gives_the_same_result(monkeypatch, most_pages):
    monkeypatch.setattr(sampling, "MOST_PAGES", most_pages)
    code = "hold(pattern(1, 24) + bytes(8 * MIB) + b''.join(os.urandom(2048) + bytes(2048) for _ in range(6144)))"
    varying = {"seconds": 0, "unmergeable_mib": 0}
    with ksm_set(), holder(code) as first, holder(code + "; fork()"):
        estimates = [survey.survey(estimate=True, jobs=jobs)["estimate"] | varying for jobs in (1, 2, 5)]
        assert total(estimates[0]["processes"], [first.pid], "resident_mib") == 56
    assert estimates[0] == estimates[1] == estimates[2]
    assert estimates[0]["data_mib"] == 96
    assert estimates[0]["compressed_mib"] == pytest.approx(48 + 48 / 2, rel=0.05)


def test_workers_end_with_a_parent_that_is_killed():
    code = (
        "import itertools, time; from lab.inspect.workers import in_order\n"
        "with in_order(lambda _: bytes(9999), itertools.count, 2): print(flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, cwd=ROOT) as parent:
        parent.stdout.readline()
        workers = psutil.Process(parent.pid).children()
        parent.kill()
        # They hold the pipe until they end.
        assert len(workers) == 2
        assert parent.communicate(timeout=30)[0] == b""


def test_reading_faults_nothing_in_and_splits_no_merged_forked_or_huge_page():
    def state():
        tables = [Path(f"/proc/{pid}/status").read_text().partition("VmPTE")[2].split()[0] for pid in pids]
        sizes = [mergeable_mib(pids, field) for field in ("Rss", "Pss", "AnonHugePages")]
        return sizes, tables, ksm_settings(), counter("full_scans"), os.getpriority(os.PRIO_PROCESS, 0)

    # Reading an untouched page maps the kernel's zero page, small or huge, which KSM has no cause to merge.
    sparse = "for huge in (False, True): hold(pattern(huge + 5, 4), mib=1024, huge=huge)[8 * MIB : 16 * MIB]"
    with ksm_set(), holder("hold(pattern(1, 4) * 2); hold(pattern(2, 4)); fork()") as forked:
        merge()
        with holder(sparse) as first, holder(sparse + "; held[-1].madvise(mmap.MADV_DONTFORK)") as like_a_guest:
            untouched = [first.pid, like_a_guest.pid]
            pids = [forked.pid, psutil.Process(forked.pid).children()[0].pid, *untouched]
            before = state()
            assert estimated(untouched, "resident_mib") == pytest.approx(mergeable_mib(untouched, "Rss"), abs=ROUNDING)
            assert state() == before


@pytest.mark.parametrize("content", ["b''.join(pattern(n, 1) + bytes(MIB) for n in range(4))", "bytes(8 * MIB)"])
def test_huge_pages_save_what_was_estimated_though_ksms_counters_may_miss_their_zeros(content):
    code = f"hold({content}, huge=True)"
    with ksm_set(), holder(code) as first, holder(code) as other:
        pids = [first.pid, other.pid]
        assert mergeable_mib(pids, "AnonHugePages") > 0
        predicted = estimated(pids)
        # Newer kernels may split only one of the eight in each pass.
        merge(passes=8 + 4)
        assert predicted == pytest.approx(16 - mergeable_mib(pids, "Pss"), rel=0.05)


def test_pinned_memory_is_named_and_left_out_as_the_kernel_leaves_it():
    # io_uring pins a registered buffer as VFIO pins a guest's RAM. Newer kernels do not book root's.
    pin = """
area, word = hold(pattern(1, 1) * 2), ctypes.c_long
os.setuid(65534)
ring = libc.syscall(word(425), word(1), ctypes.create_string_buffer(120))
assert libc.syscall(word(427), word(ring), word(0), (word * 2)(address(area), len(area)), word(1)) == 0
"""
    with ksm_set(), holder(pin) as pinned:
        seen = survey.survey(estimate=True)
        merge()
        assert mergeable_mib([pinned.pid], "Pss") == 2
    [listed] = (process for process in seen["processes"] if process["pid"] == pinned.pid)
    assert [(process["reason"], process["resident_mib"]) for process in listed["unmergeable"]] == [("pinned", 2)]
    assert total(seen["estimate"]["processes"], [pinned.pid], "saving_mib") == 0


@pytest.mark.parametrize("after_mib", [0, 8, 16], ids=["while it is read", "before it is read", "after it was read"])
def test_a_process_that_ends_meanwhile_is_left_out_and_named(after_mib):
    code, priorities = "hold(pattern(1, 8))", set()
    with ksm_set(), holder(code) as first, holder(code) as second:
        in_order = sorted([first, second], key=lambda child: child.pid)
        ends, stays = in_order[::-1] if after_mib == 8 else in_order

        def progress(done_mib, total_mib):
            priorities.add(os.getpriority(os.PRIO_PROCESS, 0))
            if done_mib >= after_mib:
                ends.kill()
                ends.wait()

        seen = survey.survey(estimate=True, progress=progress)
    assert [(process["pid"], process["reason"]) for process in seen["estimate"]["left_out"]] == [
        (ends.pid, "it ended meanwhile")
    ]
    assert ends.pid not in [process["pid"] for process in seen["processes"] + seen["estimate"]["processes"]]
    assert total(seen["estimate"]["processes"], [stays.pid], "saving_mib") == 0
    assert priorities == {19}


def test_a_pid_that_has_gone_to_another_process_is_not_read(monkeypatch):
    with holder("hold(pattern(1, 1) * 2)") as child:
        [listed] = (process for process in processes.find(False) if process.pid == child.pid)
        earlier = replace(listed, identity=Identity(child.pid, listed.identity.started - 1))
        monkeypatch.delattr("lab.inspect.digests.Digester.read")
        estimate = predict([earlier], Ksm().settings())
    assert estimate["resident_mib"] == 0
    assert [process["pid"] for process in estimate["left_out"]] == [child.pid]
