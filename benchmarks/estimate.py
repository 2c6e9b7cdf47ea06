"""The row that measures `inspect --estimate`."""

import json
import mmap
import os
import random
import subprocess
import sys
import tempfile
from array import array
from pathlib import Path

from benchmarks.measuring import Figures, judge, side_by_side, timed
from lab import interrupts, paths, process
from lab.control import custody
from lab.control.merging import merge_until_level
from lab.host import memory, sysfs
from lab.inspect import sampling
from lab.inspect.tally import Tally

VMS, VM_MIB, BATCH_PAGES = 4, 1024, 4096
LARGE_HOST_GIB = 256
# The command, hashing no more pages than its first argument says.
SAMPLING = (
    "import sys; from lab.cli.main import main; from lab.inspect import sampling\n"
    "sampling.MOST_PAGES = int(sys.argv.pop(1)); main()"
)
TIB_PAGES = (1 << 30) // memory.PAGE_KIB


def paused_vm(common: bytes) -> process.Child:
    """Start a VM whose RAM is half `common` and half its own. None of it is zeros, which are quicker to read."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(common)
        file.write(os.urandom(len(common)))
        file.flush()
        # prealloc copies each page of a private mapping, which makes it anonymous.
        ram = f"memory-backend-file,id=ram,size={2 * len(common)},mem-path={file.name},share=off,prealloc=on"
        quiet = ["-S", "-nodefaults", "-display", "none", "-qmp", "stdio"]
        argv = ["qemu-system-x86_64", *quiet, "-object", ram, "-machine", "pc,accel=tcg,memory-backend=ram"]
        child = process.spawn(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        assert child.stdin and child.stdout
        child.stdin.write(b'{"execute": "qmp_capabilities"}\n')
        assert any(b"return" in line for line in child.stdout), "QEMU did not start"
    return child


def _bare_read(pids: list[int]) -> Figures:
    """The same pages through the same file, in reads of the same size, with nothing done to them."""
    buffer, figures = memoryview(mmap.mmap(-1, 64 * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)), Figures()
    areas = {pid: max(found.areas, key=len) for pid in pids if (found := memory.read(pid))}
    with timed(figures):
        for pid, area in areas.items():
            with open(f"/proc/{pid}/mem", "rb", 0) as content:  # noqa: PTH123
                for address in area[:: len(buffer)]:
                    os.preadv(content.fileno(), [buffer], address)
    return figures


def _inspect(jobs: int, host_gib: int) -> Figures:
    """With the share of pages hashed that a host of that size would get."""
    most_pages = sampling.MOST_PAGES * VMS * VM_MIB // (host_gib * 1024)
    argv = [sys.executable, "-B", "-c", SAMPLING, str(most_pages), "inspect", "--estimate", "--json", f"--jobs={jobs}"]
    found = json.loads(process.run(argv, timeout_s=600, cwd=paths.PACKAGE.parent))["estimate"]
    gib = found["resident_mib"] / 1024
    return {"seconds": found["seconds"], "GiB a second": gib / found["seconds"], "MiB estimated": found["saving_mib"]}


def _count_a_tebibyte() -> Figures:
    """Few hosts have that much, so the command's own tally is fed digests: 64 VMs, in pairs that share a half."""
    import lab.cli.app  # noqa: F401

    share, pids = sampling.MOST_PAGES / TIB_PAGES, range(64)
    tally, chosen = Tally(share), int(BATCH_PAGES * share)
    for pid in pids:
        common = random.Random(pid // 2)
        for _ in range(TIB_PAGES // len(pids) // BATCH_PAGES):
            tally.add(pid, array("q", common.randbytes(chosen * 4) + os.urandom(chosen * 4)))
            tally.add_unsampled(pid, BATCH_PAGES - chosen)
    outcome = tally.outcome(pids, 256, use_zero_pages=False)
    status = sysfs.table(Path("/proc/self/status").read_text())
    return {"MiB at its peak": status["VmHWM"] / 1024, "% sampled": 100 * outcome.sampled}


def _tebibyte() -> Figures:
    argv = [sys.executable, "-B", "-m", "benchmarks.estimate"]
    return dict(json.loads(process.run(argv, timeout_s=900, cwd=paths.PACKAGE.parent)))


def estimate(rounds: int) -> None:
    """`inspect --estimate` on 4 GiB against a bare read, sampled as on a large host; and its memory for 1 TiB"""
    with custody.take() as held, interrupts.Cleanup() as cleanup:
        common, pids = os.urandom(VM_MIB << 19), []
        for _ in range(VMS):
            cleanup.callback(process.end, vm := paused_vm(common))
            held.own(vm.pid)
            pids.append(vm.pid)
        sides = {
            "bare read": lambda: _bare_read(pids),
            "1 worker": lambda: _inspect(1, LARGE_HOST_GIB),
            "2 workers": lambda: _inspect(2, LARGE_HOST_GIB),
            "1 worker, every page": lambda: _inspect(1, VMS * VM_MIB // 1024),
        }
        found = side_by_side(sides, 3 * rounds)
        merge_until_level(held)
        saved_mib = held.ksm.counters().pages_saved * memory.PAGE_KIB / 1024
    judge("one worker over a bare read", found["1 worker"]["seconds"] / found["bare read"]["seconds"], at_most=2)
    judge("two workers' speed over one's", found["1 worker"]["seconds"] / found["2 workers"]["seconds"], at_least=1.7)
    judge("% off what KSM then saved", 100 * abs(found["2 workers"]["MiB estimated"] / saved_mib - 1), at_most=5)
    judge("MiB for 1 TiB", side_by_side({"1 TiB": _tebibyte}, rounds)["1 TiB"]["MiB at its peak"], at_most=200)


if __name__ == "__main__":
    print(json.dumps(_count_a_tebibyte()))
