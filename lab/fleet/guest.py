"""One running VM: whether it serves, what has gone wrong in its guest, and its QEMU."""

import http.client
import os
import re
import time
import xml.etree.ElementTree as ET
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from lab import process
from lab.errors import FleetError
from lab.fleet.spec import GuestSpec, Slot
from lab.host import memory, procfs, sysfs
from lab.host.procfs import Identity
from lab.plan.workload import Workload
from lab.sandbox.hypervisor import Hypervisor

_OUT_OF_MEMORY = re.compile(r"Out of memory|oom-kill|OutOfMemoryError|deadlocked on memory")
_FAILED = re.compile(r"ksmlab: the server exited.*|Kernel panic|TX timeout")
# Firmware and systemd draw on the console as on a terminal.
_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|[]P][^\x07\x1b\n]*|.)|[\x00-\x08\x0b-\x1f]")
# A server that is still starting refuses the connection or answers 503. One that answers 500 for this long is broken.
ERROR_LIMIT_S = 30
_POLLING = ["halt_poll_success_ns", "halt_poll_fail_ns"]


def plain(console: str) -> str:
    """Strip a console's text of terminal escapes."""
    return _ESCAPES.sub("", console).strip()


@dataclass
class Guest:
    slot: Slot
    hypervisor: Hypervisor
    domain: Any
    qemu: Identity
    mergeable: bool
    hang_limit_s: float
    started: float = field(default_factory=time.monotonic)
    last_answer: str = "no answer"
    last_status: int | None = None
    # When the server was asked for the first of the answers of 500 that it has given in a row.
    _failing_since_s: float = 0
    # This says why the VM was given up, once it has been.
    hang: str | None = None
    # These hold QEMU's CPU time when it was first seen stopped, and when that was.
    _stopped_cpu_s: float | None = None
    _stopped_at_s: float = 0

    def console(self) -> str:
        return plain(sysfs.text_of(self.hypervisor.box.path(self.slot.console)))

    def last_words(self) -> str:
        """If its QEMU has ended, the end of that QEMU's log: a crash leaves nothing on the console."""
        if self.qemu.alive():
            return ""
        log = sysfs.text_of(self.hypervisor.box.path(f"/var/log/libvirt/qemu/{self.slot.name}.log"))
        return f"\nQEMU's log ends:\n{process.tail(log, 3)}"

    def trouble(self) -> str | None:
        """What has gone wrong since it booted."""
        console = self.console()
        if _OUT_OF_MEMORY.search(console):
            return f"{self.slot.name} ran out of memory"
        if failure := _FAILED.search(console):
            return f"{self.slot.name}: {failure[0].removeprefix('ksmlab: ').strip()}"
        return self.failure()

    def failure(self) -> str | None:
        """Whether its QEMU has ended, or hangs. Cheap enough to repeat during a load."""
        state = self.qemu.state()
        if state is None:
            return f"{self.slot.name} died"
        if state in procfs.STOPPED:
            cpu_s = procfs.cpu_seconds(self.qemu.pid)
            now = time.monotonic()
            if cpu_s != self._stopped_cpu_s:
                self._stopped_cpu_s = cpu_s
                self._stopped_at_s = now
            elif now - self._stopped_at_s > self.hang_limit_s:
                self.hang = f"{self.slot.name} was stopped by a signal for over {self.hang_limit_s:g} s"
        return self.hang

    def require_running(self) -> None:
        """Wait for a stopped QEMU to go on, or give it up. A call to libvirt would hang on it for minutes."""
        while self.qemu.state() in procfs.STOPPED:
            if failure := self.failure():
                raise FleetError(failure)
            time.sleep(0.05)

    def fetch(self, workload: Workload) -> bytes | None:
        """The workload's page; None unless it comes with status 200."""
        if self.last_status != 500:
            self._failing_since_s = time.monotonic()
        self.last_status = None
        client = http.client.HTTPConnection(self.slot.address, workload.port)
        try:
            client.sock = self.hypervisor.box.connect(self.slot.address, workload.port, timeout_s=30)
            client.request("GET", workload.path)
            reply = client.getresponse()
            body = reply.read()
        except (OSError, http.client.HTTPException) as error:
            self.last_answer = f"port {workload.port}: {error}"
            return None
        finally:
            client.close()
        self.last_answer = f"{workload.path} gives status {reply.status}"
        self.last_status = reply.status
        # A user's own disk starts its services in an order that the lab does not know, so it gets the whole wait.
        if (
            reply.status == 500
            and workload.builds_an_image
            and time.monotonic() - self._failing_since_s > ERROR_LIMIT_S
        ):
            self.hang = f"{self.slot.name}: {self.last_answer}, and has for {ERROR_LIMIT_S} s"
        return body if reply.status == 200 else None

    def ram(self) -> memory.Memory:
        guest_ram = memory.read(self.qemu.pid, memory.GUEST_RAM)
        if guest_ram is None:
            raise FleetError(f"{self.slot.name} died")
        return guest_ram

    def halt_polling_s(self) -> float | None:
        """The time for which KVM has spun its halted vCPUs. The host counts it as their CPU time."""
        vcpus = self._ask("query-stats", target="vcpu", providers=[{"provider": "kvm", "names": _POLLING}])
        values: list[int] = []
        for vcpu in vcpus or ():
            values += [stat["value"] for stat in vcpu["stats"]]
        return sum(values) / 1e9 if values else None

    def disk_bytes(self) -> int:
        """Return the bytes that the VM has read and written so far."""
        return sum(
            disk["stats"]["rd_bytes"] + disk["stats"]["wr_bytes"] for disk in self._ask("query-blockstats") or ()
        )

    def reports_free_pages(self) -> bool:
        """Tell whether the guest's kernel has agreed to report free pages. QEMU knows from version 7.2 on."""
        status = self._ask("x-query-virtio-status", path="/machine/peripheral/balloon0/virtio-backend") or {}
        return "VIRTIO_BALLOON_F_REPORTING" in str(status.get("guest-features"))

    def keyboard(self) -> BinaryIO:
        """Open the serial console, on which the lab's own image has a shell. QEMU reads it only while it is open."""
        terminal = self.hypervisor.box.path(
            ET.fromstring(self.domain.XMLDesc()).findall(".//serial/source")[0].attrib["path"]
        )
        return os.fdopen(os.open(terminal, os.O_WRONLY | os.O_NOCTTY), "wb", buffering=0)

    def _ask(self, command: str, **arguments: object) -> Any:
        self.require_running()
        return self.hypervisor.ask_qemu(self.slot.name, self.domain, command, **arguments)


_LONGER = "a slow boot needs --set boot_timeout_seconds=SECONDS"


def boot_failure(guest: Guest, spec: GuestSpec, *, has_address: bool | None) -> FleetError:
    """Explain why a VM did not come up. `has_address` is None for the lab's own image, which needs no DHCP."""
    name = guest.slot.name
    waited = f"{spec.boot_timeout_s:g} s"
    trouble = guest.trouble()
    if trouble and "out of memory" in trouble:
        fix = "give the VMs more --memory"
    elif has_address is None:
        trouble = trouble or f"{name} was not serving after {waited} ({guest.last_answer})"
        fix = "check the workload's start and path; a large one may need more --memory or boot_timeout_seconds"
        if guest.last_status:
            fix = (
                "the server runs, but the workload's path must give status 200: check the path and the files that it"
                " needs, and have `start` wait for what the page depends on, such as a database"
            )
    elif trouble:
        fix = "check that the disk boots from virtio, and has --memory enough"
    elif not has_address:
        trouble = f"{name} asked for no address by DHCP within {waited}"
        fix = (
            f"have it use DHCP on {spec.workload.interface} whatever its MAC, or name the card that it expects with"
            f" --set interface=ens3. If it did not boot, try the other of --set firmware=bios|uefi; {_LONGER}"
        )
    else:
        trouble = f"{name} has its address, but was not serving after {waited} ({guest.last_answer})"
        fix = (
            "check --port and --path, which must give status 200, and that the server starts at boot, listens on all"
            f" addresses and is let through the guest's firewall. Guests can install nothing; {_LONGER}"
        )
    console = guest.console()
    ending = f"Its console ends:\n{process.tail(console, 25)}" if console else "Its serial console is empty."
    return FleetError(f"{trouble}\n{ending}{guest.last_words()}", fix)
