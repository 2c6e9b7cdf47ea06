"""KVM or emulation. /dev/kvm can open on a host where no VM ever boots, so only a boot decides."""

import json
import logging
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

from lab import paths
from lab.errors import LabError
from lab.fleet.pools import fleet
from lab.fleet.spec import GuestSpec, Layout, Slot
from lab.host import procfs
from lab.host.record import Host
from lab.host.topology import Placement
from lab.plan.values import Accel
from lab.sandbox.namespaces import SandboxFailed

log = logging.getLogger(__name__)
KVM_FIX = "turn on virtualization in the firmware, or nesting in the outer hypervisor"


@dataclass(frozen=True)
class Acceleration:
    accel: Accel
    reason: str


def remembered(host: Host) -> Accel | None:
    """Return the result of this boot's trial of KVM. On a host that should have KVM, a failure is not believed."""
    accel = host.kvm_trial.get("accel")
    if accel is None or (accel == Accel.TCG and host.should_have_kvm):
        return None
    return Accel(accel)


def known(wanted: str, host: Host) -> Accel | None:
    """What a run would use. None where only a boot can tell."""
    if wanted != "auto":
        return Accel(wanted)
    if host.should_have_kvm:
        return Accel.KVM
    return remembered(host) if host.has_kvm_device else Accel.TCG


def _why_not_kvm(spec: GuestSpec, placement: Placement, timeout_s: float) -> str | None:
    try:
        with fleet(replace(spec, accel=Accel.KVM), Layout(1, merging_pool=None), placement) as guests:
            (guest,) = guests.start([Slot(1)])
            while "ksmlab: booted" not in guest.console():
                if not guest.qemu.alive():
                    return "a VM died while booting with KVM"
                if time.monotonic() - guest.started > timeout_s:
                    return f"/dev/kvm exists, but no VM booted with it in {timeout_s:g} s"
                time.sleep(0.05)
    except SandboxFailed:
        raise
    except LabError as error:
        return f"KVM does not work: {error.message.splitlines()[-1].removeprefix('  | ')}"
    return None


def probe(spec: GuestSpec, placement: Placement, timeout_s: float, host: Host) -> Acceleration:
    """Try KVM afresh, and remember the answer until the next reboot."""
    if not host.has_kvm_device:
        return Acceleration(Accel.TCG, "this host has no /dev/kvm")
    log.info(f"booting a VM to see whether KVM works (at most {timeout_s:g} s)")
    reason = _why_not_kvm(spec, placement, timeout_s)
    acceleration = Acceleration(Accel.TCG, reason) if reason else Acceleration(Accel.KVM, "a VM booted with KVM")
    paths.STATE.mkdir(mode=0o755, exist_ok=True)
    trial = asdict(acceleration) | {"boot_id": procfs.boot_id()}
    (paths.STATE / "kvm.json").write_text(json.dumps(trial))
    return acceleration


def choose(wanted: str, host: Host, try_kvm: Callable[[], Acceleration]) -> Acceleration:
    """Decide between KVM and emulation, with a trial boot unless the plan or an earlier trial settles it."""
    if wanted == Accel.TCG:
        return Acceleration(Accel.TCG, "the plan asks for emulation")
    if wanted == "auto" and (accel := remembered(host)):
        return Acceleration(accel, host.kvm_trial["reason"])
    acceleration = try_kvm()
    if acceleration.accel is Accel.TCG and host.should_have_kvm:
        raise LabError(
            f"this host should have KVM, but {acceleration.reason}",
            "try again, on a busy host with --set kvm_probe_seconds=120; or emulate with --accel tcg",
        )
    if acceleration.accel is Accel.TCG and wanted == Accel.KVM:
        raise LabError(f"--accel kvm: {acceleration.reason}", f"{KVM_FIX}, or use --accel tcg")
    return acceleration
