"""Whether this host should turn KSM on, as far as memory goes. docs/inspect.md states the rules."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from lab.host import ksmtuned
from lab.host.managers import UBUNTU_CONFIG
from lab.host.memory import PAGE_KIB
from lab.inspect.estimate import DENIED, SavingEstimate
from lab.inspect.obstacles import how_to_keep_out
from lab.inspect.processes import Process
from lab.policy import LEAST_RESERVE, WORTH, Enable, holds_little, host_reserve_mib, on_memory
from lab.words import counted

PASS_S, SLEEP_MS = 600, 20
# The kernel's own rate; and ksmtuned's highest, at which ksmd takes a large part of a CPU.
LEAST_PAGES_A_SECOND, MOST_PAGES_A_SECOND = 5000, 125_000
SPEED = (
    "Speed was not measured. On a spare host, `sudo ksmlab sweep operator --disk FILE` measures it with a copy of one"
    " of these VMs."
)


class Outsider(TypedDict):
    pid: int
    name: str
    fix: str


class HostAdvice(TypedDict):
    enable: str
    reasons: list[str]
    gain_mib: float
    more_vms: int | None
    more_vms_without_ksm: int | None
    reserve_mib: float
    settings: dict[str, int]
    # The file that the settings belong in. None if they are KSM's own.
    settings_file: str | None
    pass_seconds: int
    speed: str
    outsiders: list[Outsider]


@dataclass(frozen=True)
class Host:
    memory_mib: int
    available_mib: int
    ksm: Mapping[str, str]
    managers: Sequence[str]

    def is_ruled_by(self, name: str) -> bool:
        return any(manager.startswith(f"{name} (") for manager in self.managers)


def _on_memory(found: SavingEstimate, processes: Sequence[Process]) -> tuple[Enable, str]:
    """At least what is not zeros, out of all that they hold; at most all, out of their guests' RAM alone."""
    ram_mib = found["resident_mib"] + found["unmergeable_mib"]
    if not ram_mib:
        return Enable.NO, "No VM holds any memory."
    qemu_mib = sum(one.qemu_kib for one in processes) / 1024
    held_mib = ram_mib + qemu_mib
    net_mib = found["saving_mib"] - found["bookkeeping_mib"]
    lasting_mib, error_mib = max(0, net_mib - found["zero_mib"]), found["error_mib"]
    answer = on_memory((lasting_mib - error_mib) / held_mib, (net_mib + error_mib) / ram_mib)
    said = (
        f"Net of zeros and its own records, KSM would save {lasting_mib:,.0f} of the {held_mib:,.0f} MiB in use"
        f"{' by the VMs and QEMU' if qemu_mib else ''} ({lasting_mib / held_mib:.0%})"
    )
    if answer is Enable.UNSURE:
        return (
            answer,
            f"{said}, and at most {(net_mib + error_mib) / ram_mib:.0%} with zeros. It takes {WORTH:.0%} to pay.",
        )
    return answer, f"{said}." if answer is Enable.YES else f"{said}, short of the {WORTH:.0%} that is worth its risks."


def _doubts(found: SavingEstimate, vms: Sequence[Process], outsiders: Sequence[Outsider]) -> list[str]:
    doubts = []
    ram_mib = sum(len(mapping.span) for one in vms for mapping in one.within_reach) / 2**20
    read = [part for part in found["processes"] if part["vm"]]
    data_mib = sum(part["resident_mib"] - part["zero_mib"] for part in read)
    if holds_little(data_mib, ram_mib):
        doubts.append(
            f"The VMs hold data in only {data_mib:,.0f} of their {ram_mib:,.0f} MiB, and fuller ones may share far"
            " less. Ask again once they have done their usual work."
        )
    if any(one["reason"] == DENIED for one in found["left_out"]):
        doubts.append("Some memory could not be read.")
    if outsiders:
        doubts.append(f"KSM knows no tenants, and would merge them with {counted(len(outsiders), 'other')} too.")
    return doubts


def _more_vms(found: SavingEstimate, vms: Sequence[Process], host: Host) -> tuple[int | None, int | None]:
    """How many more fit without KSM, and how many KSM adds to those. A new VM is taken to be like their mean."""
    pids = {one.pid for one in vms}
    parts = [part for part in found["processes"] if part["pid"] in pids]
    read_mib = sum(part["resident_mib"] for part in parts)
    unread_kib = sum(one.qemu_kib + sum(m.pss_kib for m in one.mappings if m not in one.within_reach) for one in vms)
    if not (held_mib := read_mib + unread_kib / 1024):
        return None, None
    records_mib = found["bookkeeping_mib"] * read_mib / found["resident_mib"] if read_mib else 0
    lasting_mib = sum(part["saving_mib"] - part["zero_mib"] for part in parts)
    kept_mib = max(0, (1 - LEAST_RESERVE) * lasting_mib - records_mib)
    saved_now_mib = found["saving_mib"] - found["further_mib"]
    free_mib = host.available_mib - saved_now_mib - host_reserve_mib(host.memory_mib)
    without = max(0, math.floor(free_mib / (held_mib / len(vms))))
    with_ksm = max(0, math.floor((free_mib + kept_mib) / ((held_mib - kept_mib) / len(vms))))
    return without, max(0, with_ksm - without)


def _settings(pages: float, host: Host, *, turn_on: bool) -> tuple[dict[str, int], str | None, int]:
    """For whatever rules KSM here; the file that they go in; and the seconds that a pass then takes at least."""
    rate = min(MOST_PAGES_A_SECOND, max(LEAST_PAGES_A_SECOND, pages / PASS_S))
    pass_s, file = math.ceil(pages / rate), None
    if host.is_ruled_by("ksmtuned"):
        nominal = max(1, ksmtuned.nearest_nominal_sleep(SLEEP_MS, host.memory_mib))
        batch = math.ceil(rate * ksmtuned.sleep_ms(nominal, host.memory_mib * 1024) / 1000)
        settings = {"KSM_NPAGES_MIN": batch, "KSM_NPAGES_MAX": batch, "KSM_SLEEP_MSEC": nominal}
        switch, file = {"KSM_THRES_COEF": 100}, f"/{ksmtuned.CONFIG}"
    elif host.ksm.get("advisor_mode", "none") != "none":
        pass_s = max(PASS_S, pass_s)
        settings, switch = {"advisor_target_scan_time": pass_s}, {"run": 1}
    else:
        settings, switch = {"pages_to_scan": math.ceil(rate * SLEEP_MS / 1000), "sleep_millisecs": SLEEP_MS}, {"run": 1}
    return settings | switch if turn_on else settings, file, pass_s


def advise(found: SavingEstimate, chosen: Sequence[Process], others: Sequence[Process], host: Host) -> HostAdvice:
    """`found` is the estimate of the `chosen` processes."""
    read = {part["pid"] for part in found["processes"]}
    chosen = [one for one in chosen if one.pid in read]
    vms = [one for one in chosen if one.guest]
    outsiders: list[Outsider] = [
        {"pid": one.pid, "name": one.name, "fix": how_to_keep_out(one.guest)}
        for one in others
        if not one.pinned and any(mapping.mergeable for mapping in one.mappings)
    ]
    enable, reason = _on_memory(found, chosen)
    reasons = [reason]
    if enable is not Enable.NO and (doubts := _doubts(found, vms, outsiders)):
        enable, reasons = Enable.UNSURE, reasons + doubts
    if enable is not Enable.YES and found["unmergeable_mib"] >= max(1, WORTH * found["resident_mib"]):
        reasons.append(f"KSM cannot take {found['unmergeable_mib']:,.0f} MiB of it as the VMs are set up.")
    without, added = _more_vms(found, vms, host)
    settings, file, pass_s = _settings(found["resident_mib"] * 1024 / PAGE_KIB, host, turn_on=enable is Enable.YES)
    return {
        "enable": enable.value,
        "reasons": reasons,
        "gain_mib": round(max(0, found["further_mib"] - found["further_zero_mib"]), 1),
        "more_vms": added,
        "more_vms_without_ksm": without,
        "reserve_mib": round(found["zero_mib"] + LEAST_RESERVE * (found["saving_mib"] - found["zero_mib"]), 1),
        "settings": settings,
        "settings_file": file,
        "pass_seconds": pass_s,
        "speed": SPEED,
        "outsiders": outsiders,
    }


def how_to_apply(advice: HostAdvice, managers: Sequence[str]) -> list[str]:
    """Lines for the operator. The lab changes nothing."""
    settings = advice["settings"]
    if file := advice["settings_file"]:
        return [f"In {file}, and then restart ksmtuned:", *(f"  {name}={value}" for name, value in settings.items())]
    lines = ["In /etc/tmpfiles.d/ksm.conf, and then run `systemd-tmpfiles --create ksm.conf`:"]
    lines += [f"  w /sys/kernel/mm/ksm/{name} - - - - {value}" for name, value in settings.items()]
    names = [manager.partition(" (")[0] for manager in managers]
    if "qemu-kvm" in names:
        own = [f"SLEEP_MILLISECS={SLEEP_MS}", *(["KSM_ENABLED=1"] if "run" in settings else [])]
        lines += [f"And in /{UBUNTU_CONFIG}, which would undo that at boot:", *(f"  {line}" for line in own)]
    if rest := [name for name in names if name == "tuned" or name.startswith("/")]:
        lines.append(f"These set KSM too, and must agree: {', '.join(rest)}.")
    return lines
