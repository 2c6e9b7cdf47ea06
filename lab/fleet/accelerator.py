"""KVM or emulation. /dev/kvm can open on a host where no guest ever boots, so only a boot decides."""

import json
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from lab import paths
from lab.control.journal import boot_id
from lab.errors import LabError
from lab.fleet.pools import fleet
from lab.fleet.spec import GuestSpec, Layout, Slot
from lab.host import facts, sysfs
from lab.host.topology import Placement
from lab.plan.values import Accel
from lab.sandbox.namespaces import SandboxFailed

log = logging.getLogger(__name__)
KVM_FIX = "turn on virtualization in the firmware, or nesting in the outer hypervisor"
_DEVICE = Path("/dev/kvm")
_MEMO = paths.STATE / "kvm.json"


@dataclass(frozen=True)
class Acceleration:
    accel: Accel
    reason: str


def require_device() -> None:
    if not _DEVICE.exists():
        raise LabError("--accel kvm: this host has no /dev/kvm", f"{KVM_FIX}, or use --accel tcg")


def should_have_kvm() -> bool:
    """Inside a VM, /dev/kvm often opens and boots nothing. On bare metal that is a fault, or a busy moment."""
    return _DEVICE.exists() and not facts.is_virtual_machine()


def remembered() -> Acceleration | None:
    try:
        memo = json.loads(sysfs.optional(_MEMO) or "")
        found = Acceleration(Accel(memo["accel"]), memo["reason"])
        is_void = memo["boot_id"] != boot_id() or (found.accel is Accel.TCG and should_have_kvm())
    except (ValueError, KeyError, OSError):
        return None
    return None if is_void else found


def _why_not_kvm(spec: GuestSpec, placement: Placement, timeout_s: float) -> str | None:
    try:
        with fleet(replace(spec, accel=Accel.KVM), Layout(1, merging_pool=None), placement) as guests:
            (guest,) = guests.start([Slot(1)])
            while "ksmlab: booted" not in guest.console():
                if not guest.qemu.alive():
                    return "a guest died while booting with KVM"
                if time.monotonic() - guest.started > timeout_s:
                    return f"/dev/kvm exists, but no guest booted with it in {timeout_s:g} s"
                time.sleep(0.05)
    except SandboxFailed:
        raise
    except LabError as error:
        return f"KVM does not work: {error.message.splitlines()[-1].removeprefix('  | ')}"
    return None


def probe(spec: GuestSpec, placement: Placement, timeout_s: float) -> Acceleration:
    """Try KVM afresh, and remember the answer until the next reboot."""
    if not _DEVICE.exists():
        return Acceleration(Accel.TCG, "this host has no /dev/kvm")
    log.info(f"booting a guest to see whether KVM works (at most {timeout_s:g} s)")
    reason = _why_not_kvm(spec, placement, timeout_s)
    found = Acceleration(Accel.TCG, reason) if reason else Acceleration(Accel.KVM, "a guest booted with KVM")
    paths.STATE.mkdir(mode=0o755, exist_ok=True)
    _MEMO.write_text(json.dumps({"boot_id": boot_id(), "accel": found.accel, "reason": found.reason}))
    return found


def choose(wanted: str, try_kvm: Callable[[], Acceleration]) -> Acceleration:
    if wanted == Accel.TCG:
        return Acceleration(Accel.TCG, "the plan asks for emulation")
    found = (wanted == "auto" and remembered()) or try_kvm()
    if found.accel is Accel.TCG and should_have_kvm():
        raise LabError(
            f"this host should have KVM, but {found.reason}",
            "try again, on a busy host with --set kvm_probe_seconds=120; or emulate with --accel tcg",
        )
    if found.accel is Accel.TCG and wanted == Accel.KVM:
        raise LabError(f"--accel kvm: {found.reason}", f"{KVM_FIX}, or use --accel tcg")
    return found
