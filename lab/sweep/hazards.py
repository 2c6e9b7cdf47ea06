"""What would spoil a sweep, said early and with its remedy."""

import time
from collections.abc import Iterator

from lab.host import counters
from lab.host.topology import Placement
from lab.results.row import Row
from lab.results.run import RunInfo
from lab.sweep.cautions import RESTLESS

WATCH_S = 0.5
# Of one CPU. The kernel counts in ticks of 10 ms, so an idle host can show a few percent.
BUSY_SHARE = 0.25
_REMEDIES = {
    "load generator": "use --tool wrk or --keep-alive, or a heavier --workload such as php",
    "balancer": "use a heavier --workload such as php, or fewer --cores for the VMs",
    "relay": "leave out --load-host, or use --keep-alive",
}


def busy_cpus(placement: Placement) -> float:
    """How many of the lab's CPUs other programs keep busy."""
    cpus = placement.guests | placement.balancer | placement.load
    before_s = counters.cpu_times_s(cpus)[0]
    started = time.monotonic()
    time.sleep(WATCH_S)
    return (counters.cpu_times_s(cpus)[0] - before_s) / (time.monotonic() - started)


def of_the_host(info: RunInfo, busy: float) -> Iterator[str]:
    governor = info.host.get("governor")
    if governor not in (None, "performance"):
        yield (
            f"the CPU governor is {governor}, so the clock speed follows the load and adds noise\n"
            "  fix: press Ctrl-C, run `sudo cpupower frequency-set -g performance`, and start anew"
        )
    if busy > BUSY_SHARE:
        yield (
            f"other programs use {busy:.0%} of a CPU on the lab's cores, which adds noise\n"
            "  fix: stop them (`top` names them), or start the lab on idle cores with taskset"
        )


def of_a_row(row: Row) -> Iterator[str]:
    if row.bottleneck:
        yield (
            f"the {row.bottleneck} is at its limit, so the speed is its own and can hide KSM's effect\n"
            f"  fix: {_REMEDIES[row.bottleneck]}"
        )
    for warning in row.warnings:
        if warning.startswith(RESTLESS):
            yield f"{warning}\n  fix: turn off the disk's timers and updates, or use --pairing toggle"
