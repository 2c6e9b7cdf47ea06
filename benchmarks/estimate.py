"""The row that measures `inspect --estimate`."""

import json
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
from lab.host.frames import WINDOW_PAGES
from lab.inspect.tally import Tally
from lab.load.generator import children_cpu_s

VMS, VM_MIB = 4, 512
TIB_PAGES = (1 << 30) // memory.PAGE_KIB


def _paused_vm(common: bytes) -> process.Child:
    """Half of its RAM is the same in every VM and none of it is zeros, which are quicker to read."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(common)
        file.write(os.urandom(len(common)))
        file.flush()
        # prealloc copies each page of a private mapping, which makes it anonymous.
        ram = f"memory-backend-file,id=ram,size={VM_MIB}M,mem-path={file.name},share=off,prealloc=on"
        quiet = ["-S", "-nodefaults", "-display", "none", "-qmp", "stdio"]
        argv = ["qemu-system-x86_64", *quiet, "-object", ram, "-machine", "pc,accel=tcg,memory-backend=ram"]
        child = process.spawn(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        assert child.stdin and child.stdout
        child.stdin.write(b'{"execute": "qmp_capabilities"}\n')
        assert any(b"return" in line for line in child.stdout), "QEMU did not start"
    return child


def _inspect() -> Figures:
    figures: Figures = {}
    before_s = children_cpu_s()
    with timed(figures, "whole command, seconds"):
        output = process.run([*process.python_module("lab"), "inspect", "--estimate", "--json"], timeout_s=600)
    found = json.loads(output)["estimate"]
    gib = found["resident_mib"] / 1024
    return figures | {
        "GiB a second": gib / found["seconds"],
        "whole command, CPU seconds": children_cpu_s() - before_s,
        "MiB estimated": found["saving_mib"],
    }


def _count_a_tebibyte() -> Figures:
    """Few hosts have that much, so the command's own tally is fed digests: 64 VMs, in pairs that share a half."""
    import lab.cli.app  # noqa: F401

    tally, pids = Tally(), range(64)
    for pid in pids:
        common = random.Random(pid // 2)
        for _ in range(TIB_PAGES // len(pids) // WINDOW_PAGES):
            tally.add(pid, array("q", common.randbytes(WINDOW_PAGES * 4) + os.urandom(WINDOW_PAGES * 4)))
    outcome = tally.outcome(pids, 256, use_zero_pages=False)
    off_by = sum(share.saved for share in outcome.shares.values()) - TIB_PAGES / 4
    status = sysfs.table(Path("/proc/self/status").read_text())
    return {
        "MiB at its peak": status["VmHWM"] / 1024,
        "% sampled": 100 * outcome.sampled,
        "MiB of stated error": outcome.error * memory.PAGE_KIB / 1024,
        "MiB of real error": abs(off_by) * memory.PAGE_KIB / 1024,
    }


def _tebibyte() -> Figures:
    argv = [sys.executable, "-B", "-m", "benchmarks.estimate"]
    return dict(json.loads(process.run(argv, timeout_s=900, cwd=paths.PACKAGE.parent)))


def estimate(rounds: int) -> None:
    """`inspect --estimate` on 2 GiB of guest RAM, and its memory for 1 TiB"""
    with custody.take() as held, interrupts.Cleanup() as cleanup:
        common = os.urandom(VM_MIB << 19)
        for _ in range(VMS):
            cleanup.callback(process.end, vm := _paused_vm(common))
            held.own(vm.pid)
        found = side_by_side({"unmerged": _inspect}, rounds)
        merge_until_level(held)
        print(f"   KSM then saved {held.ksm.counters().pages_saved * memory.PAGE_KIB / 1024:.1f} MiB")
        found |= side_by_side({"merged": _inspect}, rounds)
    for side, figures in found.items():
        judge(f"GiB a second, {side}", figures["GiB a second"], at_least=1)
    judge("MiB for 1 TiB", side_by_side({"1 TiB": _tebibyte}, rounds)["1 TiB"]["MiB at its peak"], at_most=200)


if __name__ == "__main__":
    print(json.dumps(_count_a_tebibyte()))
