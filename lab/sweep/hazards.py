"""What would spoil a sweep, said early and with its remedy."""

import logging
import time
from collections.abc import Iterator, Sequence

from lab.host import counters, packages, sysfs
from lab.host.record import Host, current_host
from lab.host.topology import Placement
from lab.plan.values import Pairing
from lab.results.info import RunInfo
from lab.results.row import Row
from lab.results.run import Run
from lab.sweep.cautions import RESTLESS

log = logging.getLogger(__name__)
WATCH_S = 0.5
# Of one CPU. The kernel counts in ticks of 10 ms, so an idle host can show a few percent.
BUSY_SHARE = 0.25
# These governors keep the clock low under load too. The others raise it within milliseconds.
_SLOW_GOVERNORS = ("powersave", "conservative", "userspace")
# Under these drivers the CPU chooses its own speed, and powersave is merely the usual governor's name.
_SELF_SCALING_DRIVERS = ("intel_pstate", "amd-pstate-epp")


def busy_cpus(placement: Placement) -> float:
    """How many of the lab's CPUs other programs keep busy."""
    cpus = placement.guests | placement.balancer | placement.load
    before_s = counters.cpu_times_s(cpus)[0]
    started = time.monotonic()
    time.sleep(WATCH_S)
    return (counters.cpu_times_s(cpus)[0] - before_s) / (time.monotonic() - started)


def of_the_host(info: RunInfo, busy: float) -> Iterator[str]:
    """`busy` is how many of the lab's CPUs other programs keep busy."""
    governor = info.host.get("governor")
    if governor in _SLOW_GOVERNORS and info.host.get("frequency_driver") not in _SELF_SCALING_DRIVERS:
        yield (
            f"the CPU governor is {governor}, which holds the clock speed down\n"
            "  fix: as root, run `echo performance | tee /sys/devices/system/cpu/cpu*/cpufreq/scaling_governor`,"
            " and start anew"
        )
    if busy > BUSY_SHARE:
        yield (
            f"other programs use {busy:.0%} of a CPU on the lab's cores, which adds noise\n"
            "  fix: stop them (`top` names them), or start the lab on idle cores with taskset"
        )


def announce(run: Run, hazards: Sequence[str]) -> None:
    """Warn of each, and keep it in the run for the report. Those of an earlier sitting stay."""
    for hazard in hazards:
        log.warning(hazard)
    run.amend(warnings=list(dict.fromkeys([*run.info.warnings, *hazards])))


def _remedy(row: Row, host: Host) -> str:
    """Each remedy works on this host, and none is what the row has already. A heavier workload helps in any case."""
    remedies = []
    if row.bottleneck == "load generator":
        if row.tool != "wrk" and packages.can_have("wrk", host):
            remedies.append("--tool wrk")
        elif row.tool == "siege":
            remedies.append("--tool ab")
    if row.bottleneck == "balancer":
        vm_cpus = sysfs.cpu_list(row.guest_cpus or "")
        if len([core for core in host.online_cores if core.cpus & vm_cpus]) > 1:
            remedies.append("fewer --cores")
    elif not row.keep_alive:
        remedies.append("--keep-alive")
    if row.bottleneck == "relay":
        remedies.append("no --load-host")
    return f"use {', or '.join([*remedies, 'a heavier --workload such as php'])}"


def of_a_row(row: Row, host: Host | None = None) -> Iterator[str]:
    if row.bottleneck:
        yield (
            f"the {row.bottleneck} is at its limit, so the speed is its own and can hide KSM's effect\n"
            f"  fix: {_remedy(row, host or current_host())}"
        )
    for warning in row.warnings:
        if warning.startswith(RESTLESS):
            or_one_set = ", or use --pairing toggle" if row.pairing is Pairing.TWINS else ""
            yield f"{warning}\n  fix: turn off the disk's timers and updates{or_one_set}"
