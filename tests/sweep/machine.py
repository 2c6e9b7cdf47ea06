"""The pretend host under the scripted rig: its kernel's switch of SMT, and what its CPUs can serve.

The costs are made up, but for their ratios: those are the shipped sweep's. The speeds are of the order of KVM's.
"""

import functools
import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

from lab.host.smt import Smt
from tests.gallery.hosts import HOSTS

# Seconds of a whole fast core for each request.
BALANCER_S = 0.000_095
LOAD_TOOL_S = {"ab": 0.000_008, "wrk": 0.000_004, "siege": 0.000_120}
# A web VM's cost rises as the VMs crowd the cache: the balancer's is 0.95 of it with one VM, and 0.35 with many.
WEB_S = (0.000_100, 0.000_155, 0.000_195, 0.000_220, 0.000_240, 0.000_270)
# A merged VM needs this share of that, so where the VMs are the limit they are 11% faster.
MERGED_SHARE = 0.9
# The share of the balancer's work that QEMU's one network thread does.
NETWORK_SHARE = 1 / 3
SECOND_THREAD_ADDS = 0.25
E_CORE_SPEED = 0.6

_ROOTS = tempfile.TemporaryDirectory()


@functools.cache
def built(name, online, smt_control):
    """Return the root and the record of a gallery's host, as found or with other CPUs online. Nothing changes them."""
    described = HOSTS[name]
    root = Path(tempfile.mkdtemp(dir=_ROOTS.name))
    return root, described.build(root, online, smt_control)


class Machine(Smt):
    """A gallery's host. The two writes to /sys act as the kernel's do, and all reading is the product's own."""

    def __init__(self, name):
        self.name = name
        self._show()
        self.found = self.host
        self.found_online = self.online()

    def _show(self, online=None, smt_control=None):
        root, self.host = built(self.name, online, smt_control)
        super().__init__(root / "sys")

    def switch(self, control):
        """Going from off to on brings up every CPU, also those that were taken offline by hand."""
        described = HOSTS[self.name]
        if control != self.control():
            online = described.cpus if control == "on" else {core[0] for core in described.cores} & self.online()
            self._show(frozenset(online), control)

    def set_online(self, wanted):
        if frozenset(wanted) != self.online():
            self._show(frozenset(wanted), self.control())


class Pace(NamedTuple):
    """A speed, and how many CPUs each part keeps busy at it."""

    rps: float
    web: float
    balancer: float = 0
    load_tool: float = 0


def _busy_cpus(work, cpus, described):
    """How many of the CPUs it takes to do `work` fast cores' worth. A core's second thread adds only a little."""
    speeds = [E_CORE_SPEED if core[0] in described.e_cores else 1 for core in described.cores if cpus & set(core)]
    busy_cores = work / statistics.fmean(speeds)
    if busy_cores <= len(speeds):
        return busy_cores
    return len(speeds) + (busy_cores - len(speeds)) / SECOND_THREAD_ADDS


@functools.cache
def fastest(name, placement, tool, vms, *, merged):
    """Find the speed at which the first part runs out of CPU."""
    web_s = WEB_S[min(vms, len(WEB_S)) - 1] * (MERGED_SHARE if merged else 1)
    parts = [(placement.guests, web_s), (placement.balancer, BALANCER_S), (placement.load, LOAD_TOOL_S[tool])]

    def pace_at(rps):
        """None if the CPUs cannot do it."""
        busy = []
        for cpus, cost_s in parts:
            # Parts whose CPUs overlap slow each other down.
            neighbours = [part for part in parts if part[0] & cpus]
            shared = frozenset().union(*(part_cpus for part_cpus, _ in neighbours))
            shared_s = sum(part_s for _, part_s in neighbours)
            all_busy = _busy_cpus(rps * shared_s, shared, HOSTS[name])
            if all_busy > len(shared):
                return None
            busy.append(all_busy * cost_s / shared_s)
        pace = Pace(rps, *busy)
        # No thread can use more than one CPU: a VM's vCPU, the balancer's network, each of its vCPUs, or the load tool.
        network = pace.balancer * NETWORK_SHARE
        threads = (pace.web / vms, network, (pace.balancer - network) / placement.balancer_vcpus, pace.load_tool)
        return pace if max(threads) <= 1 else None

    possible = 1
    impossible = 1_000_000
    while impossible - possible > 1:
        middle = (possible + impossible) // 2
        if pace_at(middle):
            possible = middle
        else:
            impossible = middle
    return pace_at(possible)
