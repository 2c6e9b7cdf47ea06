"""Time the saving as a host would see it after turning KSM on."""

import time
from typing import NamedTuple

from lab.errors import Mishap
from lab.fleet.pools import Fleet
from lab.host import procfs
from lab.host.custody import Custody
from lab.plan.arms import Arm
from lab.plan.experiment import Cell
from lab.results.ramp import Ramp
from lab.rig.arming import Guard, merge_flat_out, settings_for
from lab.rig.heartbeat import Heartbeat

SHARE = 0.9
# Looser than for an arm: the last pages cannot move the time to 90%, and a slow pass is dear.
LEVEL_TOLERANCE = 0.02
# smart_scan skips a page for up to 8 passes, so only a longer plateau is sure to be the end.
SURE_PASSES = 10
# Where passes are slow, one level pass is taken on trust once it has lasted this long.
HASTY_S = 10
# The time that is reported is that of a sample, so it is late by at most 3% and 0.1 s.
SAMPLE_GROWTH, SAMPLE_S = 1.03, 0.1


class Sample(NamedTuple):
    seconds: float
    fallen_mib: float
    ksmd_cpu_s: float


class Pass(NamedTuple):
    """The end of a whole pass."""

    number: int
    seconds: float
    pages_saved: int


def is_level(passes: list[Pass], *, patient: bool) -> bool:
    # The first pass only takes checksums, so it saves nothing and starts no plateau.
    plateau = [
        one for one in passes if one.number > 1 and one.pages_saved >= (1 - LEVEL_TOLERANCE) * passes[-1].pages_saved
    ]
    if not plateau:
        return False
    first, last = plateau[0], plateau[-1]
    return last.number - first.number >= SURE_PASSES or (not patient and last.seconds - first.seconds >= HASTY_S)


def first_at_share(samples: list[Sample], saving_mib: float) -> Sample | None:
    return next((one for one in samples[1:] if one.fallen_mib >= SHARE * saving_mib > 0), None)


def measure(cell: Cell, custody: Custody, fleet: Fleet, heartbeat: Heartbeat, *, patient: bool) -> Ramp:
    def used_mib() -> float:
        found = sum(ram.ram_pss_kib for guest in fleet.web() if (ram := guest.ram())) / 1024
        fleet.require_alive()
        return found

    plan, start_mib, first_pass = cell.plan, used_mib(), custody.ksm.counters().full_scans
    merging = settings_for(plan, custody, scanning=False)
    started, cpu_s = time.monotonic(), procfs.cpu_seconds(custody.ksmd) or 0
    custody.scan(merging | settings_for(plan, custody, scanning=True))
    guard, settings = Guard(Arm.SCANNING, 0, custody), custody.ksm.settings()
    samples, is_over = [Sample(0, 0, 0)], False
    passes = [Pass(0, 0, 0)]
    while not is_over:
        time.sleep(SAMPLE_S)
        guard.check_if_due()
        counters, elapsed_s = custody.ksm.counters(), time.monotonic() - started
        if (number := counters.full_scans - first_pass) > passes[-1].number:
            passes.append(Pass(number, elapsed_s, counters.pages_saved))
        is_over = is_level(passes, patient=patient) or elapsed_s >= plan.ramp_limit_seconds
        if is_over or elapsed_s > samples[-1].seconds * SAMPLE_GROWTH:
            fallen_mib, spent_s = start_mib - used_mib(), (procfs.cpu_seconds(custody.ksmd) or 0) - cpu_s
            samples.append(Sample(round(time.monotonic() - started, 2), round(fallen_mib, 2), spent_s))
    guard.let_scan(False)
    if (pause_s := heartbeat.longest_pause_s()) > plan.stall_seconds:
        raise Mishap(f"the lab itself stood still for {pause_s:.1f} s")
    if guard.changed:
        raise Mishap(f"someone changed KSM's settings: {', '.join(sorted(guard.changed))}")
    merge_flat_out(plan, custody, fleet)
    saving_mib = start_mib - used_mib()
    reached = first_at_share(samples, saving_mib)
    return Ramp(
        levels=cell.idle_levels,
        vms=len(fleet.web()),
        settings=settings,
        curve=[(one.seconds, one.fallen_mib) for one in samples],
        saving_mib=round(saving_mib, 2),
        seconds_to_90_percent=reached.seconds if reached else None,
        limit_seconds=plan.ramp_limit_seconds,
        ksmd_cpu_percent=round(100 * reached.ksmd_cpu_s / reached.seconds, 2) if reached else None,
    )
