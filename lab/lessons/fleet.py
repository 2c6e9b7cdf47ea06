"""Lesson: a live dashboard over real VMs under load.

Only the main thread changes anything, so an interrupt finds nothing half done behind its back.
One background thread keeps the load going, and one reads and draws.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypedDict

from lab import interrupts
from lab.errors import LabError
from lab.host import checks, memory, procfs
from lab.host.facts import host_facts
from lab.lessons.slides import Result, Show, Slide
from lab.load.generator import Local
from lab.load.tools import TOOLS, Job
from lab.plan.arms import Arm
from lab.plan.costs import QEMU_OVERHEAD_MIB, RESERVE_MIB
from lab.results.point import environment_of
from lab.rig.live import LiveRig, one_pool
from lab.rig.preparation import Lab

MOST_VMS = 8
MOST_SECONDS = 3600
ARM_KEYS = {"o": Arm.OFF, "m": Arm.MERGED, "s": Arm.SCANNING}
KEYS = "keys:  + add a VM   - remove one   o off   m merged   s scanning   q quit"
# Without a terminal the lesson plays these keys, a few seconds apart.
TOUR, TOUR_PAUSE_S = "m+s-oq", 4
QUESTIONS = {
    Arm.OFF: "press m. How much of each guest's RAM will turn out to be the same as another's?",
    Arm.MERGED: "press +. How much RAM will one more guest cost once it has merged? Then press s: what does ksmd cost?",
    Arm.SCANNING: "press o. Where does the saved memory go, and will the request rate change?",
}
BAR_WIDTH = 30
# Waits up to so many seconds for a key.
ReadKey = Callable[[float], str | None]


class GuestBar(TypedDict):
    name: str
    resident_mib: float
    pss_mib: float
    # Of the requests.
    share: float | None


class Frame(TypedDict):
    arm: str
    status: str
    rps: float
    saved_mib: float
    ksmd_cpu_percent: float
    guests: list[GuestBar]


def dashboard(frame: Frame) -> list[str]:
    largest = max((guest["resident_mib"] for guest in frame["guests"]), default=1) or 1
    lines = [
        f"arm {frame['arm']:<9} saved {frame['saved_mib']:>5.0f} MiB   {frame['rps']:>7.0f} requests/s"
        f"   ksmd {frame['ksmd_cpu_percent']:>3.0f}% CPU",
        "",
        f"{'guest':<9}{'RAM: # its cost  . saved':<{BAR_WIDTH + 2}}cost MiB  saved MiB  requests",
    ]
    for guest in frame["guests"]:
        cost, whole = (round(mib / largest * BAR_WIDTH) for mib in (guest["pss_mib"], guest["resident_mib"]))
        share = "" if guest["share"] is None else f"{guest['share']:.0%}"
        figures = f"{guest['pss_mib']:>10.0f}{guest['resident_mib'] - guest['pss_mib']:>11.0f}{share:>10}"
        lines.append(f"{guest['name']:<9}{('#' * cost).ljust(whole, '.'):<{BAR_WIDTH}}{figures}")
    return [*lines, "", frame["status"] or KEYS]


@dataclass
class Classroom:
    lab: Lab
    rig: LiveRig
    show: Show
    title: str
    arm: Arm = Arm.OFF
    # When the fleet and the arm were last reached; infinite while either changes.
    steady_since: float = 0
    status: str = ""
    frames: list[Frame] = field(default_factory=list)
    over: threading.Event = field(default_factory=threading.Event)
    failures: list[Exception] = field(default_factory=list)

    def keep_loading(self) -> None:
        local = Local(self.rig.fleet.box, self.rig.fleet.placement.load)

        def stop_when_over() -> None:
            if self.over.is_set():
                raise LabError("the lesson is over")

        while not self.over.wait(0.05):
            local.run(TOOLS["ab"], Job(self.rig.fleet.url(), 8, seconds=30), stop_when_over)

    def _totals(self) -> tuple[float, float, dict[str, int]]:
        served = {name: backend.served for name, backend in self.rig.fleet.balancer.backends().items()}
        return time.monotonic(), procfs.cpu_seconds(self.lab.custody.ksmd) or 0, served

    def _frames(self) -> Iterator[Frame]:
        """The rate is HAProxy's count of good replies, so an error page is never counted."""
        before = self._totals()
        while not self.over.wait(1):
            now = self._totals()
            elapsed_s, served = now[0] - before[0], {name: count - before[2][name] for name, count in now[2].items()}
            total = sum(served.values())
            held = {
                guest.seat.name: memory.read(guest.qemu.pid)
                for _, guest in sorted(self.rig.fleet.guests.copy().items())
            }
            guests: list[GuestBar] = [
                {
                    "name": name,
                    "resident_mib": round(one.rss_kib / 1024, 1),
                    "pss_mib": round(one.ram_pss_kib / 1024, 1),
                    "share": round(served[name] / total, 3) if total and name in served else None,
                }
                for name, one in held.items()
                if one
            ]
            yield {
                "arm": self.arm if self.steady_since <= before[0] else "changing",
                "status": self.status,
                "rps": round(total / elapsed_s, 1),
                "saved_mib": round(sum(one.saved_kib for one in held.values() if one) / 1024, 1),
                "ksmd_cpu_percent": round(100 * (now[1] - before[1]) / elapsed_s, 1),
                "guests": guests,
            }
            before = now

    def keep_drawing(self) -> None:
        for frame in self._frames():
            self.frames.append(frame)
            self.show(Slide(title=self.title, picture=dashboard(frame), predict=QUESTIONS[self.arm], seconds=1))

    def in_background(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                if not self.over.is_set():
                    self.failures.append(error)

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def press(self, key: str) -> None:
        vms = len(self.rig.fleet.web()) + {"+": 1, "=": 1, "-": -1}.get(key, 0)
        if not 1 <= vms <= MOST_VMS:
            self.status = f"The lesson keeps between 1 and {MOST_VMS} web VMs. Press another key."
            return
        if vms > len(self.rig.fleet.web()):
            try:
                one_more_mib = self.lab.cell.memory_mib + QEMU_OVERHEAD_MIB[self.lab.acceleration.accel]
                checks.enough_ram(one_more_mib + self._saved_mib() + RESERVE_MIB)
            except LabError:
                self.status = "The host has no RAM for another guest. Press another key."
                return
        if vms == len(self.rig.fleet.web()) and key not in ARM_KEYS:
            return
        self.steady_since = math.inf
        if vms != len(self.rig.fleet.web()):
            self.status = f"{'booting' if vms > len(self.rig.fleet.web()) else 'stopping'} a guest ..."
            self.rig.resize(vms, check_all=False)
        arm = ARM_KEYS.get(key, self.arm)
        self.status = "unmerging ..." if arm is Arm.OFF else "merging afresh ..."
        self.rig.enter(arm, self.lab.cell)
        self.arm, self.status, self.steady_since = arm, "", time.monotonic()

    def _saved_mib(self) -> int:
        return self.lab.custody.ksm.counters().pages_saved * memory.PAGE_KIB // 1024


def tour() -> ReadKey:
    keys, waited_s = iter(TOUR), 0.0

    def next_key(timeout_s: float) -> str | None:
        nonlocal waited_s
        time.sleep(timeout_s)
        waited_s = (waited_s + timeout_s) % TOUR_PAUSE_S
        return None if waited_s else next(keys)

    return next_key


def teach(lab: Lab, show: Show, read_key: ReadKey) -> Result:
    environment = environment_of(lab.acceleration.accel, host_facts()["virtual_machine"])
    label = {"emulated": " (EMULATED: the rate is not KVM's)", "nested": " (NESTED)"}.get(environment or "", "")
    show(
        Slide(
            title=f"A fleet of web servers{label}",
            text="Identical VMs run Apache behind a load balancer, and ab keeps sending them requests. You will see"
            " what each guest's RAM costs the host. A page that three guests share costs each a third."
            " The arm `off` merges nothing; `merged` merges and then stops the scanner; `scanning` leaves it running.",
            predict="what share of a guest's RAM can be merged: a tenth, a half, or more?",
        )
    )
    show(Slide(title="Booting", text=f"{lab.cell.plan.vms[0]} web VMs and the balancer.", seconds=1))
    with one_pool(lab, MOST_VMS) as rig, interrupts.Cleanup() as cleanup:
        rig.resize(lab.cell.plan.vms[0])
        room = Classroom(lab, rig, show, f"The fleet, live{label}")
        for work in (room.keep_loading, room.keep_drawing):
            cleanup.callback(room.in_background(work).join, 10)
        cleanup.callback(room.over.set)
        watch, deadline = lab.custody.newcomer_watch(), time.monotonic() + MOST_SECONDS
        while (key := read_key(0.5)) != "q" and time.monotonic() < deadline:
            watch()
            if troubles := rig.troubles():
                raise LabError(troubles[0], "start the lesson again")
            if room.failures:
                raise room.failures[0]
            if key:
                room.press(key)
    return {"accel": lab.acceleration.accel, "environment": environment, "frames": room.frames}
