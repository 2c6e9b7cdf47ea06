"""The processes that hold a lesson's pages, and merging those to the exact count that the lesson predicts."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from lab import interrupts, process
from lab.control.custody import Custody
from lab.errors import LabError
from lab.host.ksm import Ksm


@dataclass(frozen=True)
class Worker:
    child: process.Child

    def call(self, name: str, **arguments: Any) -> Any:
        """Have the worker run a method of `worker_process.Pages`, and return its result."""
        requests = self.child.stdin
        assert requests is not None
        requests.write(json.dumps({"call": name, **arguments}).encode() + b"\n")
        requests.flush()
        answer = process.next_line(self.child)
        if not answer:
            raise LabError(f"the lesson's worker process gave no answer to {name}", "check that the host has free RAM")
        return json.loads(answer)


@contextmanager
def start_worker(custody: Custody) -> Iterator[Worker]:
    argv = process.python_module("lab.lessons.worker_process")
    with interrupts.Cleanup() as cleanup:
        child = cleanup.enter_context(process.running(argv, stderr=None))
        custody.own(child.pid)
        yield Worker(child)


T = TypeVar("T")
MOST_SCANS = 6


def scan_until_exact(ksm: Ksm, scan: Callable[[], T], pages_sharing: int) -> T:
    """Repeat `scan`, which must leave ksmd stopped, while the count is off. The caller judges the final count.

    ksmd overlooks a page that the kernel is moving to compact memory, and leaves it out of the counters until a later
    pass, even if the page is merged.
    """
    for _ in range(MOST_SCANS):
        result = scan()
        if ksm.counters().pages_sharing == pages_sharing:
            break
    return result
