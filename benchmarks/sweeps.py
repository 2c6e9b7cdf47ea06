"""The rows that run the command line whole, and watch it from outside."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import tomli_w

from benchmarks import report_floor
from benchmarks.baselines import bare_qemu
from benchmarks.measuring import Figures, announce_accelerator, judge, judge_tenfold, lab_for, side_by_side, timed
from lab import paths, process
from lab.errors import LabError
from lab.fleet.spec import Slot
from lab.host import procfs
from lab.load.generator import children_cpu_s
from lab.load.tools import SAMPLES
from lab.results.row import Row
from lab.results.run import Run

MIB = 1 << 20
TIMEOUT_S = 3600
SECONDS, WARMUP_S = 2, 1
# Twelve with KSM, and their twins.
CURVE_GUESTS = 24
KSMLAB: tuple[str | Path, ...] = (sys.executable, paths.DATA / "bench.py")
Watch = Callable[[psutil.Process, Path], None]


def _timed_run(argv: Sequence[str | Path], folder: Path, watch: Watch = lambda *_: None, every_s: float = 1) -> Figures:
    figures: Figures = {}
    with (folder / "log").open("wb") as log, timed(figures):
        child = process.spawn(argv, stdout=log, stderr=subprocess.STDOUT)

        def ended() -> bool:
            with contextlib.suppress(psutil.Error):
                watch(psutil.Process(child.pid), folder / "run")
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(every_s)
            return child.returncode is not None

        try:
            process.wait_for("ksmlab", ended, timeout_s=TIMEOUT_S, every_s=0)
        finally:
            process.end(child)
    if child.returncode:
        raise LabError(f"ksmlab failed\n{process.tail((folder / 'log').read_text())}", "run `ksmlab doctor`")
    return figures


def time_and_peak(argv: Sequence[str | Path]) -> Figures:
    """Time a command, and sample the memory of its main process."""
    resident = [0]
    with tempfile.TemporaryDirectory() as name:
        figures = _timed_run(argv, Path(name), lambda command, _: resident.append(command.memory_info().rss), 0.02)
    return figures | {"peak MiB": max(resident) / MIB}


def run_sweep(watch: Watch = lambda *_: None, every_s: float = 1, **plan: Any) -> tuple[Figures, list[Row]]:
    settings = {
        "guest": "debian",
        "pairing": "toggle",
        "fresh_fleets": False,
        "huge_pages": False,
        "ksm": "off,merged",
        "repeats": 1,
        "seconds": SECONDS,
        "warmup_seconds": WARMUP_S,
        "warmup_limit_seconds": WARMUP_S,
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "plan.toml").write_text(tomli_w.dumps(settings | plan))
        figures = _timed_run([*KSMLAB, "sweep", folder / "plan.toml", "--out", folder / "run"], folder, watch, every_s)
        return figures, list(Run.open(folder / "run"))


def curve(rounds: int) -> None:
    """the time to the first whole curve, against what no lab could leave out"""
    announce_accelerator()
    ksmd = procfs.find_ksmd() or 0

    def own() -> Figures:
        with tempfile.TemporaryDirectory() as name:
            before_s, run = procfs.cpu_seconds(ksmd) or 0, Path(name, "run")
            figures = _timed_run([*KSMLAB, "sweep", "curve", "--guest=debian", "--repeats=1", "--out", run], Path(name))
            rows = list(Run.open(run))
        return figures | {
            "of which measured load": sum(row.seconds or 0 for row in rows if row.valid),
            "of which ksmd": (procfs.cpu_seconds(ksmd) or 0) - before_s,
            "of which warm-up": sum(row.warmup_spent_seconds or 0 for row in rows),
        }

    def bare() -> Figures:
        with lab_for(vms=CURVE_GUESTS, huge_pages="auto") as lab:
            slots = [Slot(number) for number in range(CURVE_GUESTS + 1)]
            return bare_qemu(lab, slots, len(lab.placements[lab.setting].guests) + 1)

    found = side_by_side({"lab": own, "bare QEMU": bare}, rounds)
    lab = found["lab"]
    floor_s = sum(found["bare QEMU"].values()) + lab["of which measured load"] + lab["of which ksmd"]
    judge(f"lab / floor of {floor_s:.0f} s", lab["seconds"] / floor_s, at_most=1.3)
    judge("seconds", lab["seconds"], at_most=300)


def _own_processes(supervisor: psutil.Process) -> list[psutil.Process]:
    """The supervisor, the guardian, the sandbox's PID 1, libvirtd and perf: all but the guests and the load."""
    return [
        supervisor,
        *(one for one in supervisor.children(recursive=True) if not one.name().startswith(("qemu", "ab"))),
    ]


def _pss_mib(own: list[psutil.Process]) -> float:
    return sum(int(one.memory_full_info().pss) for one in own) / MIB


def overhead(rounds: int) -> None:
    """the lab's own CPU and memory in a sweep of 12 VMs and their twins"""
    announce_accelerator()
    memory_mib: list[float] = []
    # By the number of rows so far: (time, the CPU seconds of each of the lab's processes) while slices ran.
    cpu: dict[int, list[tuple[float, dict[int, float]]]] = {}

    def watch(supervisor: psutil.Process, run: Path) -> None:
        own = _own_processes(supervisor)
        spent = time.monotonic(), {one.pid: procfs.cpu_seconds(one.pid) or 0 for one in own}
        if any(one.name() == "ab" and SAMPLES in one.cmdline() for one in supervisor.children()):
            cpu.setdefault((run / "points.jsonl").read_bytes().count(b"\n"), []).append(spent)
        memory_mib.append(_pss_mib(own))

    # One sweep gives many samples of both, so this row repeats its measurements, not its boot.
    run_sweep(watch, vms="12", pairing="twins", seconds=10, concurrency=list(range(8, 9 + rounds)))
    spans = [(samples[0], samples[-1]) for samples in cpu.values() if len(samples) > 2]
    percents = [100 * sum(b[1][p] - a[1][p] for p in a[1].keys() & b[1].keys()) / (b[0] - a[0]) for a, b in spans]
    spread = f"[{min(percents):.2f}, {max(percents):.2f}]"
    judge(f"% of one core, from the first slice to the last {spread}", statistics.median(percents), at_most=1.5)
    judge("peak Pss in MiB, set-up and report included", max(memory_mib), at_most=200)


def scale(rounds: int) -> None:
    """48 guests against 12"""
    announce_accelerator()

    def side(vms: int) -> Figures:
        # Long enough for every guest to serve several requests, even when emulated.
        figures, rows = run_sweep(vms=vms, seconds=5)
        return {
            "seconds per guest": figures["seconds"] / vms,
            "MiB per guest": max(row.pss_mib or 0 for row in rows) / vms,
            "invalid rows": sum(not row.valid for row in rows),
        }

    found = side_by_side({f"{vms} guests": partial(side, vms) for vms in (12, 48)}, rounds)
    for name in ("seconds per guest", "MiB per guest"):
        judge(f"{name}, 48 / 12", found["48 guests"][name] / found["12 guests"][name], at_most=1.25)
    judge("invalid rows", found["48 guests"]["invalid rows"], at_most=0)


def _cpu_of(argv: Sequence[str | Path], env: dict[str, str]) -> Figures:
    with tempfile.TemporaryDirectory() as name:
        before_s = children_cpu_s()
        process.run(argv, cwd=name, env=env, inherits=False, timeout_s=TIMEOUT_S)
        return {"CPU seconds": children_cpu_s() - before_s}


def _report_on(count: int) -> Figures:
    """Report on the recorded rows over and over, as further repeats: bulk to time, thrown away afterwards."""
    recorded = Run.open(paths.RECORDINGS / "recorded-sweep")
    rows = [row for row in recorded if row.valid]
    repeats = max(row.repeat for row in rows)
    copies = []
    for place in range(count):
        lap, index = divmod(place, len(rows))
        copies.append(rows[index].model_copy(update={"repeat": rows[index].repeat + lap * repeats}))
    with tempfile.TemporaryDirectory() as name:
        run = Run.create(Path(name, "run"), recorded.info, copies)
        return time_and_peak([*KSMLAB, "report", run.folder])


def report(rounds: int) -> None:
    """the CPU that `report` takes for the recorded sweep, against its floor; and 10,000 rows against 1,000"""
    command = [*KSMLAB, "report", "recorded-sweep"]
    with tempfile.TemporaryDirectory() as name:
        # Both sides get cached bytecode, as an installed lab has, and none is left in the checkout.
        env = {key: value for key, value in os.environ.items() if key not in ("SUDO_UID", "PYTHONDONTWRITEBYTECODE")}
        env["PYTHONPYCACHEPREFIX"] = f"{name}/bytecode"
        process.run(command, cwd=name, env=env, inherits=False, timeout_s=TIMEOUT_S)
        pictures = [path.name for path in Path(name).glob("*/*") if path.suffix in (".png", ".svg")]
        floor = [sys.executable, report_floor.__file__, *pictures]
        sides = {"report": partial(_cpu_of, command, env), "floor": partial(_cpu_of, floor, env)}
        cpu = side_by_side(sides, 2 * rounds + 1)
    ratio = cpu["report"]["CPU seconds"] / cpu["floor"]["CPU seconds"]
    judge(f"report / floor of {len(pictures)} empty files", ratio, at_most=2)
    sizes = side_by_side({f"{count} rows": partial(_report_on, count) for count in (1000, 10_000)}, rounds)
    judge_tenfold("rows", *sizes.values())


def footprint(rounds: int) -> None:
    """`footprint show` for 10 to 120 VMs in 30 MiB of cache, against 1 to 12 in 3 MiB"""
    sides = {}
    for scale in (1, 10):
        counts = ",".join(str(scale * count) for count in range(1, 13))
        argv = [*KSMLAB, "footprint", "show", f"--cache={3 * scale}M", f"--vms={counts}"]
        sides[f"{12 * scale} VMs"] = partial(time_and_peak, argv)
    judge_tenfold("VMs and cache", *side_by_side(sides, rounds).values())
