"""Count hardware and software events in the VMs' processes with `perf stat`."""

import subprocess
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from lab import process

# A row has a field for each event. `cache-misses` is left out: on AMD it counts the second-level cache.
EVENTS = {
    "cycles": "cycles_per_request",
    "instructions": "instructions_per_request",
    "LLC-load-misses": "llc_misses_per_request",
    "dTLB-load-misses": "dtlb_misses_per_request",
    "iTLB-load-misses": "itlb_misses_per_request",
    "page-faults": "page_faults_per_request",
}


@dataclass
class Counts:
    totals: dict[str, float] = field(default_factory=dict)
    # The least share of the time for which an event had a counter. Below 100, perf has scaled the totals up.
    counted_percent: float | None = None


def _spell(events: Sequence[str]) -> str:
    """Ask for both guest and host mode by name, since some versions of perf leave guest mode out by default."""
    return ",".join(f"{event}:GH" for event in events)


def parse(text: str) -> Counts:
    """From `perf stat -x,`. An event that was not counted is left out."""
    totals: dict[str, float] = defaultdict(float)
    percents: dict[str, float] = defaultdict(float)
    for fields in (line.split(",") for line in text.splitlines()):
        if len(fields) > 4 and fields[0].replace(".", "", 1).isdigit():
            # A CPU with two kinds of core reports cpu_core/cycles/ and cpu_atom/cycles/.
            name = fields[2].split("/")[1] if "/" in fields[2] else fields[2]
            event = name.partition(":")[0]
            totals[event] += float(fields[0])
            percents[event] += float(fields[4] or 100)
    return Counts(dict(totals), min(100.0, *percents.values()) if percents else None)


def available() -> list[str]:
    """The events that this machine really counts. One at a time, since perf gives up on a name it does not know."""
    if process.which("perf") is None:
        return []

    def counts(event: str) -> bool:
        report = process.attempt(["perf", "stat", "-x,", "-e", _spell([event]), "true"])[2]
        return parse(report).totals.get(event, 0) > 0

    return [event for event in EVENTS if counts(event)]


@contextmanager
def counting(events: Sequence[str], pids: Sequence[int]) -> Iterator[Counts]:
    """Count during the block; the counts are filled in when it ends."""
    counts = Counts()
    if not events:
        yield counts
        return
    # perf counts for as long as its command runs, and `cat` runs until its input closes.
    argv = ["perf", "stat", "-x,", "-e", _spell(events), "-p", ",".join(map(str, pids)), "--"]
    # One descriptor per event and thread soon passes the usual soft limit.
    raised = ["sh", "-c", 'ulimit -n "$(ulimit -Hn)"; exec "$@"', "sh"]
    with process.running([*raised, *argv, "sh", "-c", "echo; exec cat"]) as child:
        process.next_line(child, timeout_s=30)
        yield counts
        with suppress(subprocess.TimeoutExpired):
            parsed = parse(child.communicate(timeout=30)[1].decode(errors="replace"))
            counts.totals = parsed.totals
            counts.counted_percent = parsed.counted_percent
