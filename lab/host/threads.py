"""The threads of a process. One that has ended has none."""

import os
from contextlib import suppress

import psutil


def cpu_seconds(pid: int) -> dict[int, float]:
    """By thread id. The main thread's is the PID."""
    with suppress(psutil.NoSuchProcess):
        return {thread.id: thread.user_time + thread.system_time for thread in psutil.Process(pid).threads()}
    return {}


def context_switches(pid: int) -> dict[int, int]:
    found = {}
    for thread in cpu_seconds(pid):
        with suppress(psutil.NoSuchProcess):
            found[thread] = sum(psutil.Process(thread).num_ctx_switches())
    return found


def affinities(pid: int) -> set[frozenset[int]]:
    found = set()
    for thread in cpu_seconds(pid):
        with suppress(ProcessLookupError):
            found.add(frozenset(os.sched_getaffinity(thread)))
    return found
