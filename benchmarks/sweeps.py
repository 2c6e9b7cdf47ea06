"""The rows that run the command line whole, and watch it from outside."""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import tomli_w

from benchmarks.baselines import by_hand
from benchmarks.measuring import Figures, announce_accelerator, judge, side_by_side, timed
from lab import paths, process
from lab.errors import LabError
from lab.host import procfs
from lab.results.point import Point
from lab.results.run import Run

MIB = 1 << 20
TIMEOUT_S = 3600
SECONDS, WARMUP_S = 2, 1
Watch = Callable[[psutil.Process, Path], None]


def _ksmlab(words: list[str | Path], folder: Path, watch: Watch, every_s: float) -> Figures:
    figures: Figures = {}
    with (folder / "log").open("wb") as log, timed(figures):
        child = process.spawn([sys.executable, paths.DATA / "bench.py", *words], stdout=log, stderr=subprocess.STDOUT)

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


def run_sweep(watch: Watch = lambda *_: None, **plan: Any) -> tuple[Figures, list[Point]]:
    settings = {
        "guest": "debian",
        "pairing": "toggle",
        "fresh_fleets": False,
        "huge_pages": False,
        "ksm": "off,merged",
        "repeats": 1,
        "seconds": SECONDS,
        "warmup_seconds": WARMUP_S,
    }
    # The by-hand side does not lengthen its warm-up either.
    settings["warmup_limit_seconds"] = WARMUP_S
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "plan.toml").write_text(tomli_w.dumps(settings | plan))
        figures = _ksmlab(["sweep", folder / "plan.toml", "--out", folder / "run"], folder, watch, every_s=1)
        figures["of which after the last point"] = time.time() - (folder / "run/points.jsonl").stat().st_mtime
        return figures, list(Run.open(folder / "run"))


def _own_processes(supervisor: psutil.Process) -> list[psutil.Process]:
    """The supervisor, the guardian, the sandbox's PID 1, libvirtd and perf: all but the guests and the load."""
    return [
        supervisor,
        *(one for one in supervisor.children(recursive=True) if not one.name().startswith(("qemu", "ab"))),
    ]


def _pss_mib(own: list[psutil.Process]) -> float:
    return sum(int(one.memory_full_info().pss) for one in own) / MIB


def sweep(rounds: int) -> None:
    """a whole sweep of 1, 2 and 4 VMs, against the by-hand way"""
    announce_accelerator()

    def own() -> Figures:
        figures, points = run_sweep(vms="1,2,4")
        return figures | {"of which merging": sum(point.merge_seconds or 0 for point in points)}

    found = side_by_side({"lab": own, "by hand": partial(by_hand, (1, 2, 4), SECONDS, WARMUP_S)}, rounds)
    judge("times faster", found["by hand"]["seconds"] / found["lab"]["seconds"], at_least=5)


def overhead(rounds: int) -> None:
    """the lab's own CPU and memory in a 12-guest sweep"""
    announce_accelerator()
    memory_mib: dict[int, list[float]] = {}
    # By the PID of each ab: (time, the lab's CPU seconds) while it ran.
    cpu: dict[int, list[tuple[float, dict[int, float]]]] = {}

    def watch(supervisor: psutil.Process, run: Path) -> None:
        own = _own_processes(supervisor)
        spent = time.monotonic(), {one.pid: procfs.cpu_seconds(one.pid) or 0 for one in own}
        loads = [one.pid for one in supervisor.children(recursive=True) if one.name() == "ab" and "-t" in one.cmdline()]
        done = (run / "points.jsonl").read_bytes().count(b"\n") if loads else -1
        memory_mib.setdefault(done, []).append(_pss_mib(own))
        for pid in loads:
            cpu.setdefault(pid, []).append(spent)

    # One sweep gives many samples of both, so this row repeats its points, not its boot.
    run_sweep(watch, vms="12", ksm="off,merged,scanning", seconds=5, concurrency=list(range(8, 8 + rounds)))
    spans = [(samples[0], samples[-1]) for samples in cpu.values() if len(samples) > 2]
    percents = [100 * sum(b[1][p] - a[1][p] for p in a[1].keys() & b[1].keys()) / (b[0] - a[0]) for a, b in spans]
    print(
        f"   CPU while ab runs, % of a core: {statistics.median(percents):.2f} [{min(percents):.2f},"
        f" {max(percents):.2f}]"
    )
    by_point = [max(samples) for done, samples in sorted(memory_mib.items()) if done >= 0]
    print(f"   Pss during each point, MiB: {' '.join(f'{value:.1f}' for value in by_point)}")
    judge("% of one core", statistics.median(percents), at_most=1)
    judge("peak Pss in MiB, set-up and report included", max(map(max, memory_mib.values())), at_most=200)


def scale(rounds: int) -> None:
    """48 guests against 12"""
    announce_accelerator()

    def side(vms: int) -> Figures:
        # Long enough for every guest to serve several requests, even when emulated.
        figures, points = run_sweep(vms=vms, seconds=5)
        return {
            "seconds per guest": figures["seconds"] / vms,
            "MiB per guest": max(point.pss_mib or 0 for point in points) / vms,
            "invalid points": sum(not point.valid for point in points),
        }

    found = side_by_side({f"{vms} guests": partial(side, vms) for vms in (12, 48)}, rounds)
    for name in ("seconds per guest", "MiB per guest"):
        judge(f"{name}, 48 / 12", found["48 guests"][name] / found["12 guests"][name], at_most=1.25)
    judge("invalid points", found["48 guests"]["invalid points"], at_most=0)


def report(rounds: int) -> None:
    """`report` on 10,000 points against 1,000"""
    recorded = Run.open(paths.RECORDINGS / "recorded-sweep")
    rows = [point for point in recorded if point.valid]
    repeats = max(point.repeat for point in rows)

    def side(count: int) -> Figures:
        peak = [0.0]
        with tempfile.TemporaryDirectory() as name:
            # The recorded rows over and over, as further repeats: bulk to time, thrown away afterwards.
            copies = (divmod(place, len(rows)) for place in range(count))
            run = Run.create(Path(name, "run"), recorded.info)
            run.append(*(rows[i].model_copy(update={"repeat": rows[i].repeat + lap * repeats}) for lap, i in copies))
            figures = _ksmlab(
                ["report", run.folder], Path(name), lambda own, _: peak.append(own.memory_info().rss), 0.1
            )
        return figures | {"peak MiB": max(peak) / MIB}

    found = side_by_side({f"{count} points": partial(side, count) for count in (1000, 10_000)}, rounds)
    for name in ("seconds", "peak MiB"):
        judge(f"{name}, 10,000 / 1,000", found["10000 points"][name] / found["1000 points"][name], at_most=10)
