"""Count hardware and software events in the guests' processes with `perf stat`."""

import select
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lab import process

# A point's field for each event. `cache-misses` is left out: on AMD it counts the second level, not the last.
EVENTS = {
    "cycles": "cycles_per_request",
    "instructions": "instructions_per_request",
    "LLC-load-misses": "llc_misses_per_request",
    "dTLB-load-misses": "dtlb_misses_per_request",
    "iTLB-load-misses": "itlb_misses_per_request",
    "page-faults": "page_faults_per_request",
}


def parse(text: str) -> dict[str, float]:
    """Totals by event from `perf stat -x,`. An event that was not counted is left out."""
    totals: dict[str, float] = {}
    for fields in (line.split(",") for line in text.splitlines()):
        if len(fields) > 2 and fields[0].replace(".", "", 1).isdigit():
            # A CPU with two kinds of core reports cpu_core/cycles/ and cpu_atom/cycles/.
            event = (fields[2].split("/")[1] if "/" in fields[2] else fields[2]).partition(":")[0]
            totals[event] = totals.get(event, 0) + float(fields[0])
    return totals


def available() -> list[str]:
    """The events that this machine really counts. One at a time, since perf gives up on a name it does not know."""
    if process.which("perf") is None:
        return []

    def counts(event: str) -> bool:
        return parse(process.attempt(["perf", "stat", "-x,", "-e", event, "true"], timeout_s=60)[2]).get(event, 0) > 0

    return [event for event in EVENTS if counts(event)]


@contextmanager
def counting(events: Sequence[str], pids: Sequence[int]) -> Iterator[dict[str, float]]:
    """Count during the block; the dictionary is filled when it ends."""
    totals: dict[str, float] = {}
    if not events:
        yield totals
        return
    # perf counts for as long as its command runs, and `cat` runs until its input closes.
    argv = ["perf", "stat", "-x,", "-e", ",".join(events), "-p", ",".join(map(str, pids)), "--"]
    # One descriptor per event and thread soon passes the usual soft limit.
    raised = ["sh", "-c", 'ulimit -n "$(ulimit -Hn)"; exec "$@"', "sh"]
    child = process.spawn([*raised, *argv, "sh", "-c", "echo; exec cat"], **process.PIPES)
    assert child.stdout is not None
    try:
        select.select([child.stdout], [], [], 30)
        yield totals
        try:
            totals.update(parse(child.communicate(timeout=30)[1].decode(errors="replace")))
        except subprocess.TimeoutExpired:
            totals.clear()
    finally:
        process.end(child)
