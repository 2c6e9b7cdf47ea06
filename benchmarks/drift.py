"""A planted drift in the host's speed, as under an outer hypervisor that has other guests to run.

A host's own drift is large on one day and absent on the next, so it cannot show how well a pairing cancels drift.
"""

import contextlib
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.sweeps import TIMEOUT_S

# The VMs are stopped for a share of each period, which is far shorter than a slice.
PERIOD_S = 0.02
PERIODS_A_CALL = 50
# That share moves evenly from one drawn value to the next. It is meant to give toggle a noise of about a fifth, as the
# drift of a busy shared host can.
MOST_SHARE = 0.5
DRAWN_EVERY_S = 15


class Drift:
    def __init__(self, seed: int) -> None:
        self._times_s = time.monotonic() + np.arange(0, TIMEOUT_S, DRAWN_EVERY_S)
        self._shares = np.random.default_rng(seed).uniform(0, MOST_SHARE, len(self._times_s))

    def slow_down(self, sweep: psutil.Process, _run: Path) -> None:
        """For a second, take the present share of the time from all of the sweep's VMs alike."""
        vms = [child for child in sweep.children(recursive=True) if child.name().startswith("qemu-system")]
        for _ in range(PERIODS_A_CALL):
            share = float(np.interp(time.monotonic(), self._times_s, self._shares))
            with contextlib.ExitStack() as stopped:
                for vm in vms:
                    stopped.callback(vm.resume)
                    vm.suspend()
                time.sleep(share * PERIOD_S)
            time.sleep((1 - share) * PERIOD_S)
