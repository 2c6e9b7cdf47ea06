"""What `inspect` shows of a live host. It only reads."""

import os
import time
from dataclasses import asdict
from typing import TypedDict

from lab.host import checks, memory, procfs
from lab.host.ksm import Ksm
from lab.host.managers import managers

SAMPLE_S = 1.0


class Sharer(TypedDict):
    pid: int
    name: str
    vm: bool
    resident_mib: float
    pss_mib: float
    saved_mib: float


class Survey(TypedDict):
    state: str
    settings: dict[str, str]
    counters: dict[str, int | None]
    managers: list[str]
    ksmd_cpu_percent: float | None
    processes: list[Sharer]
    all_processes_visible: bool
    saved_mib: float | None
    saved_mib_by_counters: float
    unmerge_needs_mib: float
    available_mib: int


def _ksmd_cpu_percent() -> float | None:
    ksmd = procfs.find_ksmd()
    before = ksmd and procfs.cpu_seconds(ksmd)
    if ksmd is None or before is None:
        return None
    started = time.monotonic()
    time.sleep(SAMPLE_S)
    return round(100 * ((procfs.cpu_seconds(ksmd) or before) - before) / (time.monotonic() - started), 2)


def _process(pid: int) -> Sharer | None:
    try:
        held = memory.read(pid)
    except PermissionError:
        return None
    if held is None:
        return None
    name = procfs.vm_name(pid)
    return {
        "pid": pid,
        "name": name or procfs.name_of(pid),
        "vm": name is not None,
        "resident_mib": round(held.rss_kib / 1024, 1),
        "pss_mib": round(held.ram_pss_kib / 1024, 1),
        "saved_mib": round(held.saved_kib / 1024, 1),
    }


def survey() -> Survey:
    ksm = Ksm()
    checks.ksm_present(ksm)
    settings, counters, complete = ksm.settings(), ksm.counters(), os.geteuid() == 0
    found = [one for pid in memory.mergeable(procfs.pids()) if (one := _process(pid))]
    counted_mib = round(counters.pages_saved * memory.PAGE_KIB / 1024, 1)
    return {
        "state": {"0": "stopped", "1": "scanning", "2": "stopped and unmerged"}.get(settings["run"], settings["run"]),
        "settings": settings,
        "counters": asdict(counters),
        "managers": managers(settings),
        "ksmd_cpu_percent": _ksmd_cpu_percent(),
        "processes": found,
        "all_processes_visible": complete,
        "saved_mib": round(sum(one["saved_mib"] for one in found), 1) if complete else None,
        "saved_mib_by_counters": counted_mib,
        # The counters can only overstate it once ksmd has stopped, so they are the safe figure.
        "unmerge_needs_mib": counted_mib,
        "available_mib": memory.meminfo_mib("MemAvailable"),
    }
