"""The fleet: one balancer and exactly as many web guests as are asked for."""

import http.client
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lab import interrupts, process
from lab.errors import LabError
from lab.fleet import domain
from lab.fleet.balancer import Balancer, configuration
from lab.fleet.domain import BALANCER, Seat
from lab.host import processes, sysfs
from lab.host.placement import Placement
from lab.host.processes import Identity
from lab.plan.schedule import BALANCER_MIB
from lab.plan.workload import Workload
from lab.sandbox.hypervisor import Hypervisor, connect
from lab.sandbox.namespaces import sandbox

_OUT_OF_MEMORY = re.compile(r"Out of memory|oom-kill|OutOfMemoryError|deadlocked on memory")
_FAILED = re.compile(r"ksmlab: the server exited.*|Kernel panic")


@dataclass(frozen=True)
class Blueprint:
    """What every guest of a fleet is made from."""

    image: Path
    accel: str
    workload: Workload
    memory_mib: int
    slots: int
    # False for guests that boot without custody of KSM, which must then stay out of its reach.
    mergeable: bool = True
    huge_pages: bool = False
    kernel_args: str = ""
    boot_timeout_s: float = 180


@dataclass
class Guest:
    seat: Seat
    domain: Any
    qemu: Identity
    started: float = field(default_factory=time.monotonic)
    last_answer: str = "no answer"


class Fleet:
    def __init__(self, hypervisor: Hypervisor, blueprint: Blueprint, placement: Placement) -> None:
        self.box = hypervisor.box
        self.blueprint = blueprint
        self.placement = placement
        self.balancer = Balancer(self.box)
        self.guests: dict[int, Guest] = {}
        # The size of a right reply, as a guest gave it to the lab itself.
        self.reply_bytes = 0
        self._hypervisor = hypervisor
        self._template = domain.describe(self.box, blueprint.accel, mergeable=blueprint.mergeable)
        config = self.box.path(domain.BALANCER_CONFIG)
        config.write_bytes(configuration(blueprint.slots, blueprint.workload))
        config.chmod(0o644)

    @property
    def web(self) -> list[Guest]:
        return [guest for number, guest in sorted(self.guests.items()) if number]

    @property
    def pids(self) -> list[int]:
        return [guest.qemu.pid for guest in self.guests.values()]

    @property
    def url(self) -> str:
        return f"http://{BALANCER.address}{self.blueprint.workload.path}"

    def direct_url(self, guest: Guest) -> str:
        return f"http://{guest.seat.address}:{self.blueprint.workload.port}{self.blueprint.workload.path}"

    def console(self, seat: Seat) -> str:
        return sysfs.optional(self.box.path(seat.console)) or ""

    def last_words(self, guest: Guest) -> str:
        """If its QEMU has ended, the end of that QEMU's log: a crash leaves nothing on the console."""
        if guest.qemu.alive():
            return ""
        log = sysfs.optional(self.box.path(f"/var/log/libvirt/qemu/{guest.seat.name}.log"))
        return f"\nQEMU's log ends:\n{process.tail(log or '', 3)}"

    def resize(self, vms: int) -> list[Guest]:
        """Boot or stop guests until `vms` are serving; return the new web guests."""
        surplus = self.web[vms:]
        if surplus:
            self.balancer.withdraw([guest.seat.name for guest in surplus])
            self._stop(surplus)
        missing = [Seat(number) for number in range(vms + 1) if number not in self.guests]
        self._boot(missing)
        return [self.guests[seat.number] for seat in missing if seat != BALANCER]

    def check_health(self, guests: list[Guest] | None = None) -> None:
        """Put web guests, by default all, into service. Each is out of it until its check has passed."""
        names = [guest.seat.name for guest in (self.web if guests is None else guests)]
        self.balancer.check(names, self.blueprint.boot_timeout_s, hopeless=lambda: bool(self.troubles()))

    def stop_all(self) -> None:
        self._stop(list(self.guests.values()))

    def troubles(self) -> list[str]:
        """What has gone wrong in any guest since it booted."""
        return [trouble for guest in self.guests.values() if (trouble := self._trouble(guest))]

    def cpus_for(self, seat: Seat) -> frozenset[int]:
        return self.placement.balancer if seat == BALANCER else self.placement.guests

    def start(self, seat: Seat) -> Guest:
        """Start a guest without waiting for it."""
        self.box.path(seat.console).unlink(missing_ok=True)
        xml = domain.xml_for(
            self._template,
            seat,
            memory_mib=BALANCER_MIB if seat == BALANCER else self.blueprint.memory_mib,
            cpus=self.cpus_for(seat),
            node=self.placement.node,
            kernel_args=self.blueprint.kernel_args,
        )
        started, pid = self._hypervisor.start(seat.name, xml)
        self.guests[seat.number] = Guest(seat, started, Identity.of(pid))
        return self.guests[seat.number]

    def _stop(self, guests: list[Guest]) -> None:
        for guest in guests:
            self._hypervisor.stop(guest.seat.name, guest.domain)
            del self.guests[guest.seat.number]
        process.wait_for("guests to end", lambda: not any(guest.qemu.alive() for guest in guests), timeout_s=120)

    def _boot(self, seats: list[Seat]) -> None:
        """One more at a time than there are CPUs: that keeps them busy, and more would only crowd each other."""
        booting: list[Guest] = []
        while seats or booting:
            if seats and len(booting) <= len(self.placement.guests):
                booting.append(self.start(seats[0]))
                seats = seats[1:]
            else:
                # Asking costs the guests CPU too, so a slow boot is asked less often.
                time.sleep(max(0.05, (time.monotonic() - booting[0].started) / 100))
            booting = [guest for guest in booting if not self._is_up(guest)]

    def _is_up(self, guest: Guest) -> bool:
        if "ksmlab: booted" in self.console(guest.seat) and self._answers(guest):
            self._check_pinning(guest)
            return True
        trouble = self._trouble(guest)
        if trouble is None and time.monotonic() - guest.started > self.blueprint.boot_timeout_s:
            trouble = (
                f"{guest.seat.name} was not serving after {self.blueprint.boot_timeout_s:g} s ({guest.last_answer})"
            )
        if trouble:
            raise LabError(
                f"{trouble}; its console ends:\n{process.tail(self.console(guest.seat), 25)}{self.last_words(guest)}",
                "give the guests more --memory"
                if "out of memory" in trouble
                else "check the workload's start and path; a large one may need more --memory or boot_timeout_seconds",
            )
        return False

    def _answers(self, guest: Guest) -> bool:
        if guest.seat == BALANCER:
            try:
                return bool(self.balancer.ask("show info", timeout_s=5))
            except LabError:
                return False
        workload = self.blueprint.workload
        client = http.client.HTTPConnection(guest.seat.address, workload.port)
        try:
            client.sock = self.box.connect(guest.seat.address, workload.port, timeout_s=30)
            client.request("GET", workload.path)
            reply = client.getresponse()
            body = reply.read()
        except (OSError, http.client.HTTPException) as error:
            guest.last_answer = f"port {workload.port}: {error}"
            return False
        finally:
            client.close()
        guest.last_answer = f"{workload.path} gives status {reply.status}"
        if reply.status == 200:
            self.reply_bytes = len(body)
        return reply.status == 200

    def _trouble(self, guest: Guest) -> str | None:
        console = self.console(guest.seat)
        if _OUT_OF_MEMORY.search(console):
            return f"{guest.seat.name} ran out of memory"
        if failure := _FAILED.search(console):
            return f"{guest.seat.name}: {failure[0].removeprefix('ksmlab: ').strip()}"
        return None if guest.qemu.alive() else f"{guest.seat.name} died"

    def _check_pinning(self, guest: Guest) -> None:
        wanted = self.cpus_for(guest.seat)
        for thread in processes.threads(guest.qemu.pid):
            allowed = processes.status_field(thread, "Cpus_allowed_list")
            if allowed is not None and sysfs.cpu_list(allowed) != wanted:
                raise LabError(
                    f"{guest.seat.name} can run on CPUs {allowed}, not on {sysfs.spell_cpus(wanted)} as planned",
                    "start the lab outside any cpuset that narrows its CPUs",
                )


@contextmanager
def fleet(blueprint: Blueprint, placement: Placement, own: Callable[[int], None]) -> Iterator[Fleet]:
    """An empty fleet in a new sandbox. `own` is told the sandbox's PID 1 before any guest exists."""
    with interrupts.Cleanup() as cleanup:
        box = cleanup.enter_context(sandbox(blueprint.image, blueprint.accel, huge_pages=blueprint.huge_pages))
        own(box.pid)
        yield Fleet(cleanup.enter_context(connect(box)), blueprint, placement)
