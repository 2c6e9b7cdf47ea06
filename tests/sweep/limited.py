"""The scripted rig under a RAM limit. All its numbers are made up."""

from contextlib import contextmanager
from dataclasses import replace

from lab.fleet.spec import Slot
from lab.host.cgroup import Charge
from lab.load.reading import Reading
from lab.rig.evidence import Shortage, Strain
from tests.sweep.scripted import ScriptedRig

GUEST_MIB, SHARED_MIB = 200, 120


class LimitedRig(ScriptedRig):
    """Past the limit a guest is killed; or, with swap, they stall 1% of the time for every 50 MiB too much."""

    @contextmanager
    def boot(self, setting, layout):
        self.kills, self.merged, self.written_mib = 0, 0, 0
        with super().boot(setting, layout):
            yield self

    @property
    def needed_mib(self):
        return self.vms * GUEST_MIB - max(0, min(self.merged, self.vms) - 1) * (SHARED_MIB - self.written_mib)

    @property
    def swaps(self):
        return self.setting.plan.swap != "off"

    @property
    def excess_mib(self):
        return max(0, self.needed_mib - self.setting.plan.ram_limit)

    def stall_percent(self):
        return self.excess_mib / 50 if self.swaps else 0

    def charge(self, stalled_s=0):
        plan, is_zswap = self.setting.plan, self.setting.plan.swap == "zswap"
        held = self.needed_mib - self.excess_mib
        swap = (4000 * self.swaps, self.excess_mib, self.excess_mib / 2 * is_zswap, is_zswap)
        return Charge(self.clock_s, plan.ram_limit, held, held, *swap, stalled_s, self.kills)

    def resize(self, vms):
        facts = super().resize(vms)
        if self.excess_mib and not self.swaps:
            self.kills, self.dead = 1, Slot(1)
            self._call("killed")
        return facts

    def enter(self, state, setting):
        self.merged = self.vms if state.treatment.merges else 0
        return super().enter(state, setting)

    def load(self, setting, pool, load):
        run = super().load(setting, pool, load)
        return replace(run, usage=replace(run.usage, memory_stall_s=run.usage.elapsed_s * self.stall_percent() / 100))

    def observe(self, pool, with_data=False):
        return replace(super().observe(pool), charge=self.charge())

    def shortage(self):
        return Shortage(self.kills, self.stall_percent(), self.charge().charged_mib)

    def overwrite(self, mib):
        self._call("overwrite", mib)
        self.written_mib = mib

    def strain(self, setting, seconds):
        """A running scanner wins back 5 MiB a second."""
        before = self.charge()
        while self.excess_mib and not self.swaps:
            self.kills, self.vms = self.kills + 1, self.vms - 1
        self.clock_s += seconds
        after = self.charge(seconds * self.stall_percent() / 100)
        self.written_mib = max(0, self.written_mib - 5 * seconds * self.state.treatment.scans)
        reading = Reading("ab", 1000, 1000 * seconds, failed=0, non_2xx=0, seconds=seconds, p99_ms=9)
        return Strain(reading, before, after, self.vms, 0, self.vms * GUEST_MIB - self.needed_mib)

    def drop_one(self):
        self.vms -= 1
