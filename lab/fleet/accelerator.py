"""KVM or emulation. /dev/kvm can open on a host where no guest ever boots, so only a boot decides."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from lab import paths
from lab.errors import LabError
from lab.fleet.domain import Seat
from lab.fleet.guests import Blueprint, fleet
from lab.host import sysfs
from lab.host.journal import boot_id
from lab.host.placement import Placement
from lab.sandbox.namespaces import SandboxFailed

KVM_FIX = "turn on virtualization in the firmware, or nesting in the outer hypervisor"
_MEMO = paths.STATE / "kvm.json"


@dataclass(frozen=True)
class Choice:
    accel: str
    reason: str


def remembered() -> Choice | None:
    try:
        memo = json.loads(sysfs.optional(_MEMO) or "")
        return Choice(memo["accel"], memo["reason"]) if memo["boot_id"] == boot_id() else None
    except (ValueError, KeyError, OSError):
        return None


def _why_not_kvm(blueprint: Blueprint, placement: Placement, timeout_s: float) -> str | None:
    try:
        with fleet(replace(blueprint, accel="kvm", mergeable=False), placement, own=lambda _: None) as guests:
            guest = guests.start(Seat(1))
            while "ksmlab: booted" not in guests.console(guest.seat):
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


def probe(blueprint: Blueprint, placement: Placement, timeout_s: float, say: Callable[[str], None]) -> Choice:
    """Try KVM afresh, and remember the answer until the next reboot."""
    if not Path("/dev/kvm").exists():
        return Choice("tcg", "this host has no /dev/kvm")
    say(f"booting a guest to see whether KVM works (at most {timeout_s:g} s)")
    reason = _why_not_kvm(blueprint, placement, timeout_s)
    choice = Choice("tcg", reason) if reason else Choice("kvm", "a guest booted with KVM")
    paths.STATE.mkdir(mode=0o755, exist_ok=True)
    _MEMO.write_text(json.dumps({"boot_id": boot_id(), "accel": choice.accel, "reason": choice.reason}))
    return choice


def choose(wanted: str, try_kvm: Callable[[], Choice]) -> Choice:
    if wanted == "tcg":
        return Choice("tcg", "the plan asks for emulation")
    choice = (wanted == "auto" and remembered()) or try_kvm()
    if wanted == "kvm" and choice.accel != "kvm":
        raise LabError(f"--accel kvm: {choice.reason}", f"{KVM_FIX}, or use --accel tcg")
    return choice
