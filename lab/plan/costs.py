"""The RAM and the time that an experiment will take."""

from collections.abc import Iterable

from lab.plan.experiment import PlannedSetting
from lab.plan.schedule import Block
from lab.plan.values import Accel

BALANCER_MIB = 256
# Left for the host itself.
RESERVE_MIB = 512
# QEMU's own memory beside the VM's RAM. The emulator also keeps the code that it has translated.
QEMU_OVERHEAD_MIB = {Accel.KVM: 64, Accel.TCG: 192}
# Rough costs for the estimate; once a sweep runs, its own pace replaces them.
_SANDBOX_S = 3
_BOOT_S = {Accel.KVM: 1.5, Accel.TCG: 3.5}
_DISK_BOOT_S = {Accel.KVM: 10, Accel.TCG: 35}
# What an idle VM of the lab's own has touched, and so what one pass of ksmd covers.
_PAGES_PER_VM = 30_000
_REQUESTS_PER_S = {Accel.KVM: 4000, Accel.TCG: 150}
# Lead-ins, and starting the load tool for each slice.
_SLICING = 1.25


def ram_needed_mib(settings: Iterable[PlannedSetting], pools: int, accel: Accel) -> int:
    """The largest fleet, with nothing merged, or else its limit; and the reserve."""
    overhead = QEMU_OVERHEAD_MIB[accel]
    web_mib = max(
        setting.plan.ram_limit or pools * max(setting.plan.vms) * (setting.memory_mib + overhead)
        for setting in settings
    )
    return web_mib + BALANCER_MIB + overhead + RESERVE_MIB


def _boot_s(setting: PlannedSetting, accel: Accel) -> float:
    # Under a RAM limit, VMs boot one at a time and not several at once.
    return (_DISK_BOOT_S if setting.serving.disk else _BOOT_S)[accel] * (3 if setting.plan.ram_limit else 1)


def timeline_s(setting: PlannedSetting, vms: int, accel: Accel) -> float:
    """A fleet of its own, and three passes at the setting's rate or else a burst."""
    plan = setting.plan
    scan_s = 3 * vms * _PAGES_PER_VM / plan.pages_to_scan * max(1, plan.sleep_millisecs) / 1000
    watched_s = plan.burst_limit_seconds / 2 if plan.burst_mib else min(scan_s, plan.ramp_limit_seconds)
    return _SANDBOX_S + (vms + 1) * _boot_s(setting, accel) + watched_s


def blocks_s(blocks: Iterable[Block], pools: int, accel: Accel) -> list[float]:
    """Roughly how long each block takes, with the VMs that it must boot first."""
    costs = []
    previous: Block | None = None
    for block in blocks:
        plan = block.setting.plan
        if previous and previous.fleet == block.fleet:
            ready_s = pools * max(0, block.vms - previous.vms) * _boot_s(block.setting, accel)
        else:
            ready_s = _SANDBOX_S + (pools * block.vms + 1) * _boot_s(block.setting, accel)
        previous = block
        load_s = plan.seconds or (plan.requests or 0) / _REQUESTS_PER_S[accel]
        loads = len(block.labels)
        if pools > 1:
            # Under twins the baseline takes a load of its own beside each other state.
            loads = 2 * (loads - 1)
            load_s *= _SLICING
        # Merging, and reading the VMs' memory, take longer with each VM.
        costs.append(ready_s + loads * (plan.warmup_seconds + load_s + 0.25 * block.vms + 0.5))
    return costs
