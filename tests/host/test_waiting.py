"""The deadlines and threads of lab/process.py."""

import threading

import pytest

from lab import process
from lab.errors import LabError


def test_a_call_that_never_returns_meets_its_deadline():
    release = threading.Event()
    with pytest.raises(LabError, match="for an answer"):
        process.within("an answer", release.wait, timeout_s=0.01)
    release.set()


def test_a_calls_own_timeout_stays_an_os_error():
    """A guest that does not accept a connection in time is asked again, and is no failure of the lab."""

    def connect():
        raise TimeoutError

    with pytest.raises(TimeoutError):
        process.within("a socket", connect, timeout_s=60)


def test_a_repeated_call_ends_with_its_block():
    threads = []
    with process.repeating(lambda: threads.append(threading.current_thread()), every_s=0.001):
        process.wait_for("two calls", lambda: len(threads) > 1, timeout_s=60)
    assert not threads[0].is_alive()
