"""How many more VMs fit, and what to keep free once they run. A new VM is taken to be like the mean of the others."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from statistics import fmean
from typing import TypedDict

from lab.inspect.estimate import Part, SavingEstimate
from lab.inspect.limits import Limit
from lab.inspect.processes import Process
from lab.policy import LEAST_RESERVE


class Room(TypedDict):
    more_vms_without_ksm: int | None
    # KSM adds so many to those.
    more_vms: int | None
    vm_mib: float
    reserve_mib: float
    host_reserve_mib: int
    limit: str | None
    free_mib: int


def room(estimate: SavingEstimate, vms: Sequence[Process], parts: Collection[Part], limits: Sequence[Limit]) -> Room:
    """Count under the tightest of the limits, with every VM at the size that it may grow to.

    `parts` are what the estimate found in each of the `vms`.
    """
    limit = min(limits, key=lambda limit: limit.spare_mib)
    reserve_mib = limit.owed_mib + _at_risk_mib(estimate)
    without_ksm = None
    added = None
    full_mib = 0.0
    if vms:
        # Each of these is the mean of a VM.
        at_risk_mib = fmean(map(_at_risk_mib, parts))
        net_mib = (sum(part["saving_mib"] for part in parts) - estimate["bookkeeping_mib"]) / len(vms)
        kept_mib = max(0, net_mib - at_risk_mib)
        untouched_mib = fmean(vm.untouched_kib for vm in vms) / 1024
        full_mib = fmean(vm.touched_kib + vm.qemu_kib for vm in vms) / 1024 + untouched_mib

        spare_with_ksm_mib = limit.spare_mib + kept_mib * sum(vm in limit.members for vm in vms)
        without_ksm = max(0, int(limit.spare_mib / full_mib))
        with_ksm = max(0, int(spare_with_ksm_mib / (full_mib - kept_mib)))
        added = with_ksm - without_ksm
        reserve_mib += with_ksm * (untouched_mib + at_risk_mib)
    return {
        "more_vms_without_ksm": without_ksm,
        "more_vms": added,
        "vm_mib": round(full_mib, 1),
        "reserve_mib": round(reserve_mib, 1),
        "host_reserve_mib": limit.margin_mib,
        "limit": limit.group,
        "free_mib": limit.free_mib,
    }


def _at_risk_mib(saved: SavingEstimate | Part) -> float:
    """The part of a saving that may be wanted back: zeros are RAM that is yet to be used, and writes split pages."""
    return saved["zero_mib"] + LEAST_RESERVE * (saved["saving_mib"] - saved["zero_mib"])
