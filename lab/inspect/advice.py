"""Whether this host should turn KSM on, or keep it on, as far as memory goes. docs/inspect.md states the rules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from lab.host.ksm import SCAN
from lab.host.memory import PAGE_KIB
from lab.inspect.estimate import DENIED, SavingEstimate
from lab.inspect.limits import Limit
from lab.inspect.obstacles import how_to_keep_out
from lab.inspect.processes import Process
from lab.inspect.room import Room, room
from lab.inspect.settings import Settings, settings_for
from lab.policy import WORTH, Enable, holds_little, on_memory
from lab.words import counted

SPEED = "On a spare host, this measures the speed of copies of a VM: sudo ksmlab sweep operator --disk FILE"


class Outsider(TypedDict):
    pid: int
    name: str
    fix: str


class HostAdvice(Room, Settings):
    enable: str
    # The first is the one that decided.
    reasons: list[str]
    already_on: bool
    survives_unmerging: bool
    net_saving_mib: float
    used_mib: float
    swapped_mib: float
    gain_mib: float
    speed: str
    outsiders: list[Outsider]


@dataclass(frozen=True)
class Host:
    memory_mib: int
    ksm: Mapping[str, str]
    managers: Sequence[str]
    limits: Sequence[Limit]

    @property
    def uses_ksm(self) -> bool:
        """Pages stay merged after ksmd has been stopped, as ksmtuned stops it whenever there is RAM to spare."""
        return self.ksm["run"] == SCAN or any(limit.saved_mib for limit in self.limits)

    @property
    def survives_unmerging(self) -> bool:
        return all(limit.saved_mib <= limit.free_mib for limit in self.limits)


def _on_memory(
    estimate: SavingEstimate, net_mib: float, used_mib: float, swapped_mib: float, freed_mib: float
) -> tuple[Enable, str]:
    """Decide by the least and the most that KSM could save, and give the reason."""
    ram_mib = estimate["resident_mib"] + estimate["unmergeable_mib"]
    if not ram_mib + swapped_mib:
        return Enable.NO, "No VM holds any memory."
    # At least, nothing that is zeros or unseen stays merged, and QEMU counts as memory in use. At most, all of it does.
    unseen_mib = swapped_mib + freed_mib
    least = max(0, net_mib - estimate["error_mib"]) / (used_mib + swapped_mib)
    most_mib = estimate["saving_mib"] - estimate["bookkeeping_mib"] + estimate["error_mib"] + unseen_mib
    most = most_mib / (ram_mib + unseen_mib)
    enable = on_memory(least, most)
    if enable is Enable.YES:
        return enable, "The saving is worth it; speed was not measured."
    if estimate["unmergeable_mib"] >= max(1, WORTH * estimate["resident_mib"]):
        return enable, f"KSM cannot take {estimate['unmergeable_mib']:,.0f} MiB as the VMs are set up."
    if enable is Enable.NO:
        return enable, f"The saving is short of the {WORTH:.0%} that is worth its risks."
    return enable, f"It takes {WORTH:.0%} to pay. {least:.0%} is sure, and {most:.0%} with zeros and unseen memory."


def advise(estimate: SavingEstimate, chosen: Sequence[Process], others: Sequence[Process], host: Host) -> HostAdvice:
    """`estimate` is that of the `chosen` processes."""
    parts = {part["pid"]: part for part in estimate["processes"] if part["vm"]}
    vms = [process for process in chosen if process.pid in parts]
    outsiders: list[Outsider] = [
        {"pid": process.pid, "name": process.name, "fix": how_to_keep_out(process.guest)}
        for process in others
        if not process.pinned and any(mapping.mergeable for mapping in process.mappings)
    ]
    used_mib = estimate["resident_mib"] + estimate["unmergeable_mib"] + sum(vm.qemu_kib for vm in vms) / 1024
    net_mib = max(0, estimate["saving_mib"] - estimate["zero_mib"] - estimate["bookkeeping_mib"])
    swapped_mib = sum(vm.swapped_kib for vm in vms) / 1024
    reached = [vm for vm in vms if vm.within_reach]
    touched_mib = sum(vm.touched_kib for vm in reached) / 1024
    untouched_mib = sum(vm.untouched_kib for vm in reached) / 1024
    data_mib = touched_mib - sum(part["zero_mib"] for part in parts.values())
    size_mib = touched_mib + untouched_mib
    # Some zeros that KSM has freed look like RAM that the guest never touched: those of the huge pages that it
    # split, and on older kernels all that it merged into the kernel's zero page.
    freed_mib = untouched_mib if host.uses_ksm else 0

    # Each rule overrides those before it, and puts its reason first.
    enable, reason = _on_memory(estimate, net_mib, used_mib, swapped_mib, freed_mib)
    reasons = [reason]
    if enable is not Enable.NO and holds_little(data_mib, size_mib):
        enable = Enable.UNSURE
        reasons.insert(0, f"The VMs hold data in {data_mib:,.0f} of {size_mib:,.0f} MiB; full ones may share less.")
    if any(entry["reason"] == DENIED for entry in estimate["left_out"]):
        enable = Enable.UNSURE
        reasons.insert(0, "Some memory could not be read.")
    if not host.survives_unmerging:
        enable = Enable.YES
        reasons.insert(0, "The host lives on what it saves.")
    if enable is not Enable.NO and outsiders:
        enable = Enable.UNSURE
        reasons.insert(0, f"KSM knows no tenants, and would merge these with {counted(len(outsiders), 'other')}.")

    pages = estimate["resident_mib"] * 1024 / PAGE_KIB
    return {
        "enable": enable.value,
        "reasons": reasons,
        "already_on": host.uses_ksm,
        "survives_unmerging": host.survives_unmerging,
        "net_saving_mib": round(net_mib, 1),
        "used_mib": round(used_mib, 1),
        "swapped_mib": round(swapped_mib, 1),
        "gain_mib": round(max(0, estimate["further_mib"] - estimate["further_zero_mib"]), 1),
        **room(estimate, vms, parts.values(), host.limits),
        **settings_for(pages, host.memory_mib, host.ksm, host.managers, turn_on=enable is Enable.YES),
        "speed": SPEED,
        "outsiders": outsiders,
    }
