"""How to set KSM on this host, in the terms of whatever rules it there. The lab itself changes nothing."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypedDict

from lab.host import ksmtuned
from lab.host.managers import UBUNTU_CONFIG

PASS_S = 600
SLEEP_MS = 20
# The rate lies between the kernel's own and ksmtuned's highest, at which ksmd takes a large part of a CPU.
LEAST_PAGES_A_SECOND = 5000
MOST_PAGES_A_SECOND = 125_000


class Switch(NamedTuple):
    """What to tell an operator: who rules KSM, how to start it and how to stop it."""

    ruler: str
    start: str
    stop: str


# Each is under its name as a manager. The first that the host has would overrule those after it.
# The commands do without sudo, which Proxmox lacks.
SWITCHES = {
    "MOM": Switch(
        "oVirt's MOM rules KSM here, and merges only while under 20% of the RAM is free.",
        "Tick Enable KSM in the cluster's Optimization tab.",
        "Untick Enable KSM in the cluster's Optimization tab, which unmerges on all its hosts.",
    ),
    "virt-handler": Switch(
        "KubeVirt rules KSM on the nodes that its ksmConfiguration.nodeLabelSelector matches.",
        "Match this one, and run: kubectl annotate --overwrite node NODE kubevirt.io/ksm-free-percent-override=1",
        "Leave this one out of it.",
    ),
    "ksmtuned": Switch(
        "ksmtuned rules KSM here.",
        "Set KSM_THRES_COEF=100 in /etc/ksmtuned.conf, and run as root: systemctl restart ksmtuned",
        "To stop both, as root: systemctl disable --now ksmtuned; echo 0 > /sys/kernel/mm/ksm/run",
    ),
    None: Switch(
        "",
        "--full has settings that outlast a reboot. To start it now, as root: echo 1 > /sys/kernel/mm/ksm/run",
        "To stop it until the next boot, as root: echo 0 > /sys/kernel/mm/ksm/run",
    ),
}


class Settings(TypedDict):
    ruled_by: str | None
    settings: dict[str, int]
    # The settings belong in this file. It is None if they are KSM's own.
    settings_file: str | None
    pass_seconds: int


def _names(managers: Sequence[str]) -> list[str]:
    return [manager.partition(" (")[0] for manager in managers]


def settings_for(
    pages: float, memory_mib: int, ksm: Mapping[str, str], managers: Sequence[str], *, turn_on: bool
) -> Settings:
    """Choose the settings with which KSM scans so many pages in good time."""
    rate = min(MOST_PAGES_A_SECOND, max(LEAST_PAGES_A_SECOND, pages / PASS_S))
    pass_s = math.ceil(pages / rate)
    ruler = next((name for name in SWITCHES if name in _names(managers)), None)
    file = None
    switch = {"run": 1}
    if ruler == "ksmtuned":
        nominal = max(1, ksmtuned.nearest_nominal_sleep(SLEEP_MS, memory_mib))
        batch = math.ceil(rate * ksmtuned.sleep_ms(nominal, memory_mib * 1024) / 1000)
        settings = {"KSM_NPAGES_MIN": batch, "KSM_NPAGES_MAX": batch, "KSM_SLEEP_MSEC": nominal}
        switch = {"KSM_THRES_COEF": 100}
        file = f"/{ksmtuned.CONFIG}"
    elif ruler:
        # A platform chooses the rate itself, and would overrule any file on the host.
        settings = {}
    elif ksm.get("advisor_mode", "none") != "none":
        pass_s = max(PASS_S, pass_s)
        settings = {"advisor_target_scan_time": pass_s}
    else:
        settings = {"pages_to_scan": math.ceil(rate * SLEEP_MS / 1000), "sleep_millisecs": SLEEP_MS}
    if turn_on and settings:
        settings |= switch
    return {"ruled_by": ruler, "settings": settings, "settings_file": file, "pass_seconds": pass_s}


def how_to_apply(advice: Settings, managers: Sequence[str]) -> Iterator[str]:
    """Tell the operator where the settings go, line by line."""
    settings = advice["settings"]
    if file := advice["settings_file"]:
        yield f"In {file}, and then restart ksmtuned:"
        yield from (f"  {name}={value}" for name, value in settings.items())
        return
    yield "In /etc/tmpfiles.d/ksm.conf, and then run `systemd-tmpfiles --create ksm.conf`:"
    yield from (f"  w /sys/kernel/mm/ksm/{name} - - - - {value}" for name, value in settings.items())
    names = _names(managers)
    if "qemu-kvm" in names:
        yield f"And in /{UBUNTU_CONFIG}, which would undo that at boot:"
        yield f"  SLEEP_MILLISECS={SLEEP_MS}"
        if "run" in settings:
            yield "  KSM_ENABLED=1"
    if others := [name for name in names if name == "tuned" or name.startswith("/")]:
        yield f"These set KSM too, and must agree: {', '.join(others)}."
