"""What `inspect` shows of a live host. It only reads.

This module and all that it imports run on hosts that have nothing but Python 3.9 and its standard library.
"""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import asdict
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypedDict

from lab.errors import BadInput
from lab.host import memory, procfs
from lab.host.ksm import SCAN, Ksm, require_ksm
from lab.host.managers import managers
from lab.inspect import processes
from lab.inspect.advice import Host, HostAdvice, advise
from lab.inspect.estimate import ENDED, Reporter, SavingEstimate, predict, require_access
from lab.inspect.limits import Limit, cgroup_limits
from lab.inspect.obstacles import Obstacle, obstacles
from lab.policy import RISK, host_reserve_mib
from lab.words import some_of, visible

SAMPLE_S = 1.0


class ProcessFigures(TypedDict):
    pid: int
    name: str
    vm: bool
    launcher: str | None
    platform: str | None
    resident_mib: float
    pss_mib: float
    saved_mib: float
    unmergeable: list[Obstacle]


class _Always(TypedDict):
    state: str
    settings: dict[str, str]
    counters: dict[str, int | None]
    managers: list[str]
    ksmd_cpu_percent: float | None
    processes: list[ProcessFigures]
    all_processes_visible: bool
    saved_mib: float | None
    saved_mib_by_counters: float
    unmerge_needs_mib: float
    available_mib: int
    memory_mib: int
    risk: str | None


class Survey(_Always, total=False):
    estimate: SavingEstimate
    advice: HostAdvice


def _ksmd_cpu_percent(proc: Path) -> float | None:
    ksmd = procfs.find_ksmd(proc)
    if ksmd is None or (before := procfs.cpu_seconds(ksmd)) is None:
        return None
    started = time.monotonic()
    time.sleep(SAMPLE_S)
    after = procfs.cpu_seconds(ksmd) or before
    return round(100 * (after - before) / (time.monotonic() - started), 2)


def _figures(process: processes.Process) -> ProcessFigures:
    return {
        "pid": process.pid,
        "name": process.name,
        "vm": process.guest is not None,
        "launcher": process.guest.launcher.value if process.guest else None,
        "platform": process.guest.platform if process.guest else None,
        "resident_mib": round(process.resident_kib / 1024, 1),
        "pss_mib": round(sum(mapping.pss_kib for mapping in process.mappings) / 1024, 1),
        "saved_mib": round(process.saved_kib / 1024, 1),
        "unmergeable": obstacles(process.mappings, process.guest, process.pinned),
    }


def _chosen(running: list[processes.Process], patterns: Sequence[str]) -> list[processes.Process]:
    """The VMs that --only names, or every process if it was not given."""
    vms = [process for process in running if process.guest]
    matched = set()
    for pattern in patterns:
        pids = {vm.pid for vm in vms if vm.name == pattern or fnmatchcase(vm.name, pattern)}
        if not pids:
            names = some_of(visible(vm.name) for vm in vms) or "none"
            raise BadInput(
                f"--only: no VM's name matches '{visible(pattern)}'", f"quote the pattern; the VMs are: {names}"
            )
        matched |= pids
    return [vm for vm in vms if vm.pid in matched] if patterns else running


def survey(
    estimate: bool = False,
    progress: Reporter | None = None,
    only: Sequence[str] = (),
    jobs: int | None = None,
    root: Path = Path("/"),
) -> Survey:
    """What `inspect --json` prints. An estimate calls `progress` with the MiB read and the MiB in all.

    The host is read from `root`, but for what must be live: ksmd's CPU time, and the contents of memory.
    """
    proc = root / "proc"
    ksm = Ksm(root / "sys")
    settings = ksm.settings()
    require_ksm(settings)
    if estimate:
        require_access()
    cpu_percent = _ksmd_cpu_percent(proc)
    is_root = os.geteuid() == 0
    counters = ksm.counters()
    running = processes.find(anything_merged=counters.pages_shared > 0, proc=proc)
    chosen = _chosen(running, only)
    predicted = None
    if estimate:
        predicted = predict(chosen, settings, progress, jobs)
        ended = {entry["pid"] for entry in predicted["left_out"] if entry["reason"] == ENDED}
        running = [process for process in running if process.pid not in ended]
    saved_kib = sum(process.saved_kib for process in running)
    counted_mib = round(counters.pages_saved * memory.PAGE_KIB / 1024, 1)
    # The counters outlive the pages once ksmd has stopped, so they decide only where some process may be hidden.
    merged = saved_kib > 0 or (counters.pages_saved > 0 and not (is_root and cpu_percent is not None))
    result: Survey = {
        "state": {"0": "stopped", "1": "scanning", "2": "stopped and unmerged"}.get(settings["run"], settings["run"]),
        "settings": settings,
        "counters": asdict(counters),
        "managers": managers(settings, root),
        "ksmd_cpu_percent": cpu_percent,
        "processes": [_figures(process) for process in running],
        "all_processes_visible": is_root,
        "saved_mib": round(saved_kib / 1024, 1) if is_root else None,
        "saved_mib_by_counters": counted_mib,
        # The counters can only overstate it once ksmd has stopped, so they are the safe figure.
        "unmerge_needs_mib": counted_mib,
        "available_mib": memory.available_mib(proc),
        "memory_mib": memory.meminfo_mib("MemTotal", proc),
        "risk": RISK if settings["run"] == SCAN or merged else None,
    }
    if predicted:
        ram = Limit(None, result["available_mib"], running, host_reserve_mib(result["memory_mib"]))
        limits = [ram, *cgroup_limits([process for process in chosen if process.guest], running, root)]
        host = Host(result["memory_mib"], settings, result["managers"], limits)
        others = [process for process in running if process not in chosen]
        result["estimate"] = predicted
        result["advice"] = advise(predicted, chosen, others, host)
    return result
