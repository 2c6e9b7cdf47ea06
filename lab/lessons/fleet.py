"""Lesson: a live dashboard over real VMs under load.

Only the main thread changes anything, so an interrupt finds nothing half done behind its back.
One background thread keeps the load going, and one reads and draws.
"""

import itertools
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from dataclasses import dataclass, field
from typing import NamedTuple

from lab import interrupts, process
from lab.control import checks
from lab.errors import LabError
from lab.host import memory, procfs
from lab.lessons.dashboard import CHANGING, TOUR, Frame, GuestBar, debrief, slide_of
from lab.lessons.slides import Result, Show, Slide
from lab.load.generator import Local
from lab.load.tools import TOOLS, LoadSpec
from lab.plan.costs import QEMU_OVERHEAD_MIB, RESERVE_MIB
from lab.plan.states import State
from lab.results.row import environment_of
from lab.rig.live import LiveFleet, one_pool
from lab.rig.preparation import Lab

MOST_VMS = 8
# What each VM holds in common with the others, and overwrites at the key w.
DATA_MIB = 64
SET_UP = [
    "                     +--> web VM 1  . . . # # # --+",
    "ab ---> HAProxy -----+--> web VM 2  . . . # # # --+--> # # #",
    "(load)  (deals it)   +--> web VM N  . . . # # # --+    one copy, kept by KSM",
    "",
    "                          . its own page   # a page that all have in common",
]
MOST_SECONDS = 3600
STATE_KEYS = {"o": State.OFF, "m": State.MERGED, "s": State.SCANNING}
STEP_KEYS = {"+": 1, "=": 1, "-": -1}
TOUR_PAUSE_S = 4
# Waits up to so many seconds for a key.
ReadKey = Callable[[float], str | None]


class _Totals(NamedTuple):
    """Running totals at one moment. A frame's rates are the difference of two."""

    at_s: float
    ksmd_cpu_s: float
    # HAProxy's count of each web VM's good replies, so an error page is never counted.
    served: dict[str, int]


@dataclass
class Classroom:
    """The running fleet, and what the three threads know of it."""

    lab: Lab
    fleet: LiveFleet
    show: Show
    title: str
    has_keys: bool
    state: State = State.OFF
    # When the fleet and the state were last reached; infinite while either changes.
    steady_since: float = 0
    status: str = ""
    writes: int = 0
    frames: list[Frame] = field(default_factory=list)
    over: threading.Event = field(default_factory=threading.Event)

    def keep_loading(self) -> None:
        local = Local(self.fleet.guests.box, self.fleet.guests.placement.load)

        def stop_when_over() -> None:
            if self.over.is_set():
                raise LabError("the lesson is over")

        while not self.over.wait(0.05):
            local.run(TOOLS["ab"], LoadSpec(self.fleet.guests.url(), 8, seconds=30), stop_when_over)

    def _totals(self) -> _Totals:
        served = {name: backend.served for name, backend in self.fleet.guests.balancer.backends().items()}
        return _Totals(time.monotonic(), procfs.cpu_seconds(self.lab.custody.ksmd) or 0, served)

    def _frame(self, before: _Totals, now: _Totals) -> Frame:
        elapsed_s = now.at_s - before.at_s
        served = {name: count - before.served[name] for name, count in now.served.items()}
        total = sum(served.values())
        bars = []
        saved_kib = 0
        # The main thread may add or stop a VM meanwhile.
        for slot, vm in sorted(self.fleet.guests.guests.copy().items()):
            if ram := memory.read(vm.qemu.pid):
                saved_kib += ram.saved_kib
                bars.append(
                    GuestBar(
                        name=slot.name,
                        resident_mib=round(ram.rss_kib / 1024, 1),
                        pss_mib=round(ram.ram_pss_kib / 1024, 1),
                        share=round(served[slot.name] / total, 3) if total and slot.name in served else None,
                        qemu_mib=round((ram.pss_kib - ram.ram_pss_kib) / 1024, 1),
                    )
                )
        return Frame(
            arm=self.state if self.steady_since <= before.at_s else CHANGING,
            status=self.status,
            rps=round(total / elapsed_s, 1),
            saved_mib=round(saved_kib / 1024, 1),
            ksmd_cpu_percent=round(100 * (now.ksmd_cpu_s - before.ksmd_cpu_s) / elapsed_s, 1),
            guests=bars,
            writes=self.writes,
        )

    def keep_drawing(self) -> None:
        before = self._totals()
        while not self.over.wait(1):
            now = self._totals()
            frame = self._frame(before, now)
            self.frames.append(frame)
            self.show(slide_of(frame, self.title, has_keys=self.has_keys))
            before = now

    def _write(self) -> None:
        data_mib = self.lab.setting.workload.spec.common_mib
        if not data_mib:
            self.status = "These VMs have no common data to overwrite."
            return
        self.steady_since = math.inf
        self.status = f"every VM overwrites its {data_mib} MiB of data ..."
        self.fleet.overwrite(data_mib)
        process.wait_for("the VMs to write", lambda: not self.fleet.writing(), timeout_s=120, every_s=0.2)
        self.writes += 1
        self.status = ""
        self.steady_since = time.monotonic()

    def press(self, key: str) -> None:
        if key == "w":
            self._write()
            return
        step = STEP_KEYS.get(key, 0)
        if not step and key not in STATE_KEYS:
            return
        vms = len(self.fleet.guests.web()) + step
        if not 1 <= vms <= MOST_VMS:
            self.status = f"The lesson keeps between 1 and {MOST_VMS} web VMs."
            return
        if step > 0:
            try:
                one_more_mib = self.lab.setting.memory_mib + QEMU_OVERHEAD_MIB[self.lab.acceleration.accel]
                # There must still be room if the class then turns KSM off.
                checks.enough_ram(one_more_mib + self._saved_mib() + RESERVE_MIB)
            except LabError:
                self.status = "The host has no RAM for another VM."
                return
        self.steady_since = math.inf
        if step:
            self.status = f"{'booting' if step > 0 else 'stopping'} a VM ..."
            self.fleet.resize(vms, under_load=True)
        state = STATE_KEYS.get(key, self.state)
        self.status = "unmerging ..." if state is State.OFF else "merging ..."
        self.fleet.enter(state, self.lab.setting)
        self.state = state
        self.status = ""
        self.steady_since = time.monotonic()

    def _saved_mib(self) -> int:
        return self.lab.custody.ksm.counters().pages_saved * memory.PAGE_KIB // 1024

    def tour(self) -> Iterator[str | None]:
        """The keys that the lesson presses by itself, with None for each second between them."""
        for key in (*TOUR, "q"):
            for _ in range(TOUR_PAUSE_S):
                time.sleep(1)
                yield None
            if key in TOUR and self.frames:
                picture = slide_of(self.frames[-1], self.title, has_keys=False).picture
                self.show(Slide(title=self.title, picture=picture, predict=TOUR[key]))
            yield key


def teach(lab: Lab, show: Show, keys: ReadKey | None) -> Result:
    """Run the dashboard until q is pressed. Without `keys`, the lesson presses those of its tour."""
    environment = environment_of(lab.acceleration.accel, lab.custody.host.facts["virtual_machine"])
    label = {"emulated": " (EMULATED: the speed is not KVM's)", "nested": " (NESTED)"}.get(environment or "", "")
    show(
        Slide(
            title=f"A fleet of web servers{label}",
            picture=SET_UP,
            text="Identical VMs run a web server, and ab keeps sending them requests. You will see how much of the"
            " host's RAM each one uses; a page that three share counts a third for each. With KSM on, pages are merged"
            " and then the scanner, ksmd, is stopped. With KSM scanning, it keeps running.",
            predict="what share of a VM's RAM can be merged: a tenth, a half, or more?",
        )
    )
    show(Slide(title="Booting", text=f"{lab.setting.plan.vms[0]} web VMs and the balancer.", seconds=1))
    with one_pool(lab, MOST_VMS) as fleet, interrupts.Cleanup() as cleanup:
        fleet.resize(lab.setting.plan.vms[0])
        room = Classroom(lab, fleet, show, f"The fleet{label}", has_keys=keys is not None)
        threads = futures.ThreadPoolExecutor(2)
        background = [threads.submit(room.keep_loading), threads.submit(room.keep_drawing)]
        cleanup.callback(futures.wait, background, timeout=10)
        cleanup.callback(room.over.set)
        watch = lab.custody.newcomer_watch()
        deadline = time.monotonic() + MOST_SECONDS
        presses = map(keys, itertools.repeat(0.5)) if keys else room.tour()
        for key in presses:
            if key == "q" or time.monotonic() > deadline:
                break
            watch()
            if troubles := fleet.troubles():
                raise LabError(troubles[0], "start the lesson again")
            for work in background:
                if work.done():
                    # It ends before the lesson does only by an error, which this raises.
                    work.result()
            if key:
                room.press(key)
    show(debrief(room.frames))
    frames = [frame.model_dump() for frame in room.frames]
    return {"accel": lab.acceleration.accel, "environment": environment, "frames": frames}
