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
    """Past the limit a VM is killed, unless there is swap. What then exceeds the limit is cold up to `cold_mib` a VM.

    As in real runs, a fast swap disk stalls nothing: every request reads one page from it for each 10 MiB of hot data
    there. With zswap or zram, the VMs stall 1% of the time for every 50 MiB too much.
    """

    cold_mib = 0

    @contextmanager
    def boot(self, setting, layout):
        self.kills = 0
        self.merged = 0
        self.written_mib = 0
        self.reads = 0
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
        return self.excess_mib / 50 if self.setting.plan.swap in ("zswap", "zram") else 0

    def reads_for_each_request(self):
        hot_mib = max(0, self.excess_mib - self.vms * self.cold_mib)
        return hot_mib / 10 if self.setting.plan.swap == "host" else 0

    def charge(self, stalled_s=0):
        plan = self.setting.plan
        held_mib = self.needed_mib - self.excess_mib
        return Charge(
            at_s=self.clock_s,
            limit_mib=plan.ram_limit,
            charged_mib=held_mib,
            anonymous_mib=held_mib,
            swap_limit_mib=4000 * self.swaps,
            swap_mib=self.excess_mib,
            zswap_mib=self.excess_mib / 2 * (plan.swap == "zswap"),
            zswap_is_on=plan.swap == "zswap",
            stalled_s=stalled_s,
            kills=self.kills,
            major_faults=self.reads,
            swapped_in_pages=8 * self.reads,
            zram_mib=self.excess_mib / 2 * (plan.swap == "zram"),
        )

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
        self.reads += round(run.outcome.reading.complete * self.reads_for_each_request())
        return replace(run, usage=replace(run.usage, memory_stall_s=run.usage.elapsed_s * self.stall_percent() / 100))

    def observe(self, pool, with_data=False):
        return replace(super().observe(pool), charge=self.charge())

    def shortage(self):
        return Shortage(self.kills, self.stall_percent(), self.charge().charged_mib)

    def overwrite(self, mib):
        self._call("overwrite", mib)
        self.written_mib = mib

    def strain(self, setting, seconds, judged=False):
        """A running scanner wins back 5 MiB a second."""
        before = self.charge()
        while self.excess_mib and not self.swaps:
            self.kills, self.vms = self.kills + 1, self.vms - 1
        self.clock_s += seconds
        after = self.charge(seconds * self.stall_percent() / 100)
        reads = round(1000 * seconds * self.reads_for_each_request()) if judged else 0
        self.written_mib = max(0, self.written_mib - 5 * seconds * self.state.treatment.scans)
        reading = Reading("ab", 1000, 1000 * seconds, failed=0, non_2xx=0, seconds=seconds, p99_ms=9)
        return Strain(reading, before, after, self.vms, 0, self.vms * GUEST_MIB - self.needed_mib, reads)

    def drop_one(self):
        self.vms -= 1
