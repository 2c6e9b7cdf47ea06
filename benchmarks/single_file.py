"""The row that measures ksmlab-inspect.pyz, from its start to its answer."""

import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.estimate import paused_vm
from benchmarks.measuring import Figures, judge, judge_tenfold, side_by_side
from benchmarks.sweeps import time_and_peak
from lab import interrupts, process
from lab.control import checks
from scripts.single_file import build

USUAL_VMS = 5
VM_MIB = 64


def inspect(rounds: int) -> None:
    """`ksmlab-inspect.pyz --estimate` on 50 paused VMs against 5"""
    checks.root()
    common = os.urandom(VM_MIB << 19)
    medians: dict[str, Figures] = {}
    with tempfile.TemporaryDirectory() as name, interrupts.Cleanup() as cleanup:
        pyz = Path(name, "ksmlab-inspect.pyz")
        build(pyz)
        argv = [sys.executable, "-I", "-S", str(pyz), "--estimate", "--json"]
        running = 0
        for count in (USUAL_VMS, 10 * USUAL_VMS):
            for _ in range(count - running):
                cleanup.callback(process.end, paused_vm(common))
            running = count
            seen = len(json.loads(process.run(argv, timeout_s=600))["processes"])
            assert seen == count, f"inspect sees {seen} VMs and not {count}: stop the host's own"
            medians |= side_by_side({f"{count} VMs": partial(time_and_peak, argv)}, rounds)
    usual, tenfold = medians.values()
    judge_tenfold("VMs", usual, tenfold)
    judge("peak MiB", tenfold["peak MiB"], at_most=200)
