import pytest

from lab.cluster.remote.job import Job
from lab.control.locks import try_lock


def test_a_job_runs_for_as_long_as_its_lock_is_held_whatever_its_files_say(tmp_path):
    job = Job(tmp_path)
    assert job.state() == "new"
    job.log.write_text("[1/4] repeat 1\n")
    job.exit_status.write_text("0")
    with job.lock.open("ab") as first, job.lock.open("ab") as second:
        assert try_lock(first)
        assert job.state() == "running"
        assert not try_lock(second)
    assert job.state() == "done"


@pytest.mark.parametrize(
    ("status", "log"),
    [
        ("", "[1/4] repeat 1\n"),
        ("130", "interrupted\n"),
        ("1", "Traceback\n"),
        ("1", "[1/4]\nerror: too little RAM\n  fix: free some\n"),
        ("1", "error: bad\n  fix: mend it, then: sudo ksmlab sweep --resume --out /x\n"),
    ],
    ids=["killed", "stopped", "crashed", "error", "error with advice to resume"],
)
def test_an_unfinished_job_says_why(tmp_path, status, log, snapshot):
    job = Job(tmp_path)
    job.log.write_text(log)
    job.exit_status.write_text(status)
    assert job.state() != "done"
    assert job.why_unfinished().replace(str(tmp_path), "JOB") == snapshot
