"""Spread work over forked processes. They share the parent's hash key, and none outlives it."""

from __future__ import annotations

import itertools
import multiprocessing
import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import TypeVar

from lab.errors import LabError

Task = TypeVar("Task")
Result = TypeVar("Result")


def _work(results: Iterable[object], to_parent: Connection, readers: list[Connection]) -> None:
    """Send results until the parent is gone and a write fails. A library's pool would then wait for ever."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    for reader in readers:
        reader.close()
    with suppress(BrokenPipeError):
        for result in results:
            to_parent.send(result)


def _receive(tasks: Iterable[Task], readers: list[Connection]) -> Iterator[tuple[Task, Result]]:
    try:
        for place, task in enumerate(tasks):
            yield task, readers[place % len(readers)].recv()
    except EOFError:
        raise LabError("a worker of the estimate ended early", "try again with --jobs 1") from None


@contextmanager
def in_order(
    work: Callable[[Task], Result], tasks: Callable[[], Iterable[Task]], jobs: int
) -> Iterator[Iterator[tuple[Task, Result]]]:
    """Each task with its result. The workers take the tasks in turn, and a full pipe keeps them from running ahead."""
    if jobs == 1:
        yield ((task, work(task)) for task in tasks())
        return
    context = multiprocessing.get_context("fork")
    readers = []
    workers = []
    try:
        for turn in range(jobs):
            reader, writer = context.Pipe(duplex=False)
            readers.append(reader)
            results = map(work, itertools.islice(tasks(), turn, None, jobs))
            worker = context.Process(target=_work, args=(results, writer, readers), daemon=True)
            worker.start()
            workers.append(worker)
            writer.close()
        yield _receive(tasks(), readers)
    finally:
        for worker in workers:
            worker.kill()
            worker.join()
        for reader in readers:
            reader.close()
