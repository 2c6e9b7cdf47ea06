"""Boot VMs with the plugin, send them requests one at a time, and then let ksmd merge them."""

import logging
import time
from dataclasses import replace
from datetime import date
from functools import reduce

import numpy as np

from lab.errors import FleetError
from lab.fleet.guest import Guest
from lab.fleet.pools import Fleet
from lab.fleet.spec import Layout, Slot
from lab.footprint.log import Log
from lab.host import facts, frames
from lab.plan.experiment import PlannedSetting
from lab.plan.states import State
from lab.results.trace import GUESTS, LINES_PER_PAGE, MOST_LINES, MOST_REQUESTS, Numbers, Source, Trace, TracedGuest
from lab.rig.live import LiveRig
from lab.rig.preparation import Lab
from lab.sandbox.namespaces import LAB

PLUGIN = f"{LAB}/plugin.so"
# These come first, while QEMU translates the guest's code anew, and are not kept.
LEAD_IN_REQUESTS = 5
# A slow or large page gets fewer requests, so that a trace stays short.
MOST_SECONDS = 45
# The plan keys of a trace. The model places pages one by one, so the VMs have no huge ones. A host's
# own max_page_sharing could keep three VMs from one frame, so it gets the kernel's default.
PLAN = {
    "vms": GUESTS,
    "accel": "tcg",
    "huge_pages": False,
    "pairing": "toggle",
    "ksm": "merged",
    "max_page_sharing": 256,
}
VARY = ["kernel_args=nokaslr,"]


def _ram(guest: Guest) -> range:
    """Where its QEMU has mapped the VM's RAM. The smaller areas are its firmware."""
    return max(guest.ram().areas, key=len)


def _request(fleet: Fleet, guest: Guest) -> None:
    if guest.fetch(fleet.spec.workload) is None:
        raise FleetError(
            guest.trouble() or f"{guest.slot.name} failed a traced request: {guest.last_answer}",
            "check that the workload serves every request, as root with `ksmlab shell --workload FILE`",
        )


def _send_requests(fleet: Fleet, logs: list[Log]) -> None:
    """The VMs take turns, so that each has finished with a request before its next begins."""
    for guest, log in zip(fleet.web(), logs, strict=True):
        log.start(_ram(guest))
    for guest in fleet.web() * LEAD_IN_REQUESTS:
        _request(fleet, guest)
    deadline = time.monotonic() + MOST_SECONDS
    for _ in range(MOST_REQUESTS):
        for guest, log in zip(fleet.web(), logs, strict=True):
            log.next_request()
            _request(fleet, guest)
        if time.monotonic() > deadline or any(log.count > MOST_LINES / 2 for log in logs):
            break
    for log in logs:
        log.next_request()


def _frames(guest: Guest) -> Numbers:
    """For each page of the VM's RAM, the host's frame if others map it too, or else 0."""
    numbers = []
    for window in frames.windows(guest.qemu.pid, [_ram(guest)]):
        shared = dict(window.shared())
        numbers += [shared.get(place, 0) for place in range(len(window.kinds))]
    return np.array(numbers)


def _within(pages: Numbers, lines: Numbers) -> Numbers:
    """Number the lines as if the RAM held only these pages."""
    places = np.searchsorted(pages, lines // LINES_PER_PAGE)
    return (places * LINES_PER_PAGE + lines % LINES_PER_PAGE).astype(np.uint32)


def combine(logged: list[tuple[list[Numbers], Numbers]], host_frames: list[Numbers]) -> list[TracedGuest]:
    """A page is shared if every VM has its frame, at a page that no request wrote.

    For each VM, `logged` has what `Log.read` gave, and `host_frames` what `_frames` did.
    """
    for (_, written), own_frames in zip(logged, host_frames, strict=True):
        own_frames[written] = 0
    common = np.union1d([0], reduce(np.intersect1d, host_frames))
    guests = []
    for (requests, _), own_frames in zip(logged, host_frames, strict=True):
        pages = np.unique(np.concatenate(requests) // LINES_PER_PAGE)
        # Shared frames are stored by their rank, which says nothing of the host. The first is 0, for a VM's own.
        ranks = np.searchsorted(common, own_frames[pages]) * np.isin(own_frames[pages], common)
        guests.append(TracedGuest(pages, ranks.astype(np.uint32), [_within(pages, lines) for lines in requests]))
    return guests


def _trace_fleet(lab: Lab, setting: PlannedSetting, plugin: bytes) -> list[TracedGuest]:
    with LiveRig(lab).boot(setting, Layout(GUESTS)) as live:
        fleet = live.guests
        fleet.box.path(PLUGIN).write_bytes(plugin)
        fleet.box.path(PLUGIN).chmod(0o644)
        fleet.spec = replace(fleet.spec, plugin=PLUGIN)
        logs = [Log(fleet.box.path(Slot(number).plugin_log)) for number in range(1, GUESTS + 1)]
        live.resize(GUESTS)
        _send_requests(fleet, logs)
        live.enter(State.MERGED, setting)
        return combine([log.read() for log in logs], [_frames(guest) for guest in fleet.web()])


def record(lab: Lab, plugin: bytes) -> Trace:
    fleets = {}
    for setting in lab.experiment.settings:
        kaslr = "without" if setting.plan.kernel_args else "with"
        logging.getLogger(__name__).info(f"tracing {GUESTS} VMs {kaslr} KASLR")
        fleets[setting.plan.kernel_args] = _trace_fleet(lab, setting, plugin)
    image = lab.images[lab.setting]
    source = Source(
        recorded=str(date.today()),
        guest=image.guest,
        kernel=image.kernel,
        workload=lab.setting.workload.name,
        qemu=facts.tool_versions()["qemu"],
    )
    return Trace(source, fleets)
