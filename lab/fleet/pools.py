"""The fleet: one balancer and, in each pool, exactly as many web VMs as are asked for."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from lab import interrupts, process
from lab.errors import FleetError, LabError
from lab.fleet import clones, domain
from lab.fleet.balancer import POOL_PORTS, Balancer, configuration
from lab.fleet.clones import Clones
from lab.fleet.guest import Guest, boot_failure
from lab.fleet.spec import BALANCER, GuestSpec, Layout, Slot
from lab.host import procfs
from lab.host.procfs import Identity
from lab.host.topology import Placement
from lab.plan.values import spell_counts
from lab.sandbox.hypervisor import Hypervisor
from lab.sandbox.namespaces import sandbox


class Fleet:
    def __init__(
        self, hypervisor: Hypervisor, spec: GuestSpec, layout: Layout, placement: Placement, copies: Clones | None
    ) -> None:
        self.box = hypervisor.box
        self.spec = spec
        self.layout = layout
        self.placement = placement
        self.balancer = Balancer(self.box, spec.hang_limit_s)
        self.guests: dict[Slot, Guest] = {}
        # This is the size of a right reply, as a VM gave it to the lab itself.
        self.reply_bytes = 0
        self._hypervisor = hypervisor
        self._clones = copies
        self._template = domain.describe(self.box, domain.virt_install_options(spec.accel))
        self._web_template = domain.describe(self.box, domain.disk_options(spec)) if spec.disk else self._template
        config = self.box.path(domain.BALANCER_CONFIG)
        config.write_bytes(configuration(layout, spec.workload))
        config.chmod(0o644)

    def web(self, pool: int | None = None) -> list[Guest]:
        """The web VMs of one pool, or of all."""
        return [guest for slot, guest in sorted(self.guests.items()) if slot != BALANCER and pool in (None, slot.pool)]

    @property
    def mergeable(self) -> list[Guest]:
        return [guest for guest in list(self.guests.values()) if guest.mergeable]

    def url(self, pool: int = 0) -> str:
        port = f":{POOL_PORTS[pool]}".removesuffix(":80")
        return f"http://{BALANCER.address}{port}{self.spec.workload.path}"

    def direct_url(self, guest: Guest) -> str:
        return f"http://{guest.slot.address}:{self.spec.workload.port}{self.spec.workload.path}"

    def resize(self, vms: int) -> list[Guest]:
        """Boot or stop VMs until `vms` are serving in each pool; return the new web VMs."""
        if surplus := [guest for guest in self.web() if guest.slot.number > vms]:
            self.remove(surplus)
        # The pools take turns at going first, so that neither is the older.
        pools = range(self.layout.pools)
        slots: list[Slot] = []
        for number in range(1, vms + 1):
            slots += [Slot(number, pool) for pool in (pools if number % 2 else reversed(pools))]
        missing = [slot for slot in (BALANCER, *slots) if slot not in self.guests]
        self._boot(missing)
        return [self.guests[slot] for slot in missing if slot != BALANCER]

    def check_health(self, guests: list[Guest] | None = None) -> None:
        """Put web VMs, by default all, into service. Each is out of it until its check has passed."""

        def watch() -> None:
            if troubles := self.troubles():
                raise FleetError(troubles[0])

        slots = [guest.slot for guest in (self.web() if guests is None else guests)]
        self.balancer.check(slots, self.spec.boot_timeout_s, watch)

    def troubles(self, pool: int | None = None) -> list[str]:
        """List what has gone wrong in the balancer and in one pool, or in all."""
        guests = [guest for slot, guest in list(self.guests.items()) if slot == BALANCER or pool in (None, slot.pool)]
        return [trouble for guest in guests if (trouble := guest.trouble())]

    def require_alive(self) -> None:
        """Raise if a VM has died or hangs. This is cheap enough to repeat during a load."""
        for guest in list(self.guests.values()):
            if failure := guest.failure():
                raise FleetError(failure)
        if self._clones:
            self._clones.require_sound()

    def give_up_on_the_busy(self) -> None:
        """Declare that each VM which still holds a request hangs. Call this when no reply has come for too long."""
        self.require_alive()
        try:
            backends = self.balancer.backends()
            hanging = [guest for guest in self.web() if backends[guest.slot.name].sessions]
        except FleetError:
            hanging = [self.guests[BALANCER]]
        for guest in hanging:
            guest.hang = f"{guest.slot.name} gave no reply for over {self.spec.hang_limit_s:g} s"
        self.require_alive()

    def drain(self) -> float:
        """Wait until no request is under way. Return the longest time, in seconds, for which none of them ended."""
        under_way = 0
        changed = time.monotonic()
        longest_s = 0.0
        while True:
            self.require_alive()
            sessions = sum(backend.sessions for backend in self.balancer.backends().values())
            now = time.monotonic()
            longest_s = max(longest_s, now - changed)
            if not sessions:
                return longest_s
            if sessions != under_way:
                under_way = sessions
                changed = now
            elif now - changed > self.spec.hang_limit_s:
                self.give_up_on_the_busy()
                raise FleetError("HAProxy does not finish its requests")
            time.sleep(0.02)

    def start(self, slots: list[Slot]) -> list[Guest]:
        """Start VMs side by side, without waiting for their boot."""
        with ExitStack() as files:
            for slot in slots:
                self.box.path(slot.console).unlink(missing_ok=True)
                if self._clones and slot != BALANCER:
                    files.enter_context(self._clones.files_for(slot))
            return process.for_each(self._start_one, slots, at_once=len(slots))

    def _start_one(self, slot: Slot) -> Guest:
        mergeable = self.layout.merges_balancer if slot == BALANCER else slot.pool == self.layout.merging_pool
        template = self._template if slot == BALANCER else self._web_template
        xml = domain.xml_for(template, slot, self.spec, self.placement, mergeable=mergeable)
        libvirt_domain, pid = self._hypervisor.start(slot.name, xml)
        self.guests[slot] = Guest(
            slot, self._hypervisor, libvirt_domain, Identity.of(pid), mergeable, self.spec.hang_limit_s
        )
        return self.guests[slot]

    def remove(self, guests: list[Guest]) -> None:
        self.balancer.withdraw([guest.slot for guest in guests])
        for guest in guests:
            guest.require_running()
            self._hypervisor.stop(guest.slot.name, guest.domain)
            del self.guests[guest.slot]
        process.wait_for("VMs to end", lambda: not any(guest.qemu.alive() for guest in guests), timeout_s=120)

    def _boot(self, slots: list[Slot]) -> None:
        """Boot VMs until all serve, one more at a time than the CPUs can run. More would only crowd each other."""
        at_once = len(self.placement.guests) // self.spec.vcpus + 1
        starting: list[Guest] = []
        while slots or starting:
            if next_slots := slots[: at_once - len(starting)]:
                starting += self.start(next_slots)
                slots = slots[len(next_slots) :]
            else:
                # Asking costs the VMs CPU too, so a slow boot is asked less often.
                time.sleep(max(0.05, (time.monotonic() - starting[0].started) / 100))
            are_up = process.for_each(self._is_up, starting, at_once=at_once)
            starting = [guest for guest, is_up in zip(starting, are_up, strict=True) if not is_up]
            if self.spec.group:
                # To make room for a new VM, the kernel may kill an older one.
                self.require_alive()

    def _is_up(self, guest: Guest) -> bool:
        copies = None if guest.slot == BALANCER else self._clones
        has_address = copies.has_address(guest.slot) if copies else None
        has_booted = has_address if copies else "ksmlab: booted" in guest.console()
        if has_booted and self._answers(guest):
            self._check_pinning(guest)
            return True
        if copies:
            copies.require_sound()
        if guest.trouble() or time.monotonic() - guest.started > self.spec.boot_timeout_s:
            raise boot_failure(guest, self.spec, has_address=has_address)
        return False

    def _answers(self, guest: Guest) -> bool:
        if guest.slot == BALANCER:
            try:
                return bool(self.balancer.ask("show info", timeout_s=5))
            except LabError:
                return False
        body = guest.fetch(self.spec.workload)
        if body is None:
            return False
        self.reply_bytes = len(body)
        return True

    def _check_pinning(self, guest: Guest) -> None:
        wanted = self.placement.balancer if guest.slot == BALANCER else self.placement.guests
        for allowed in procfs.affinities(guest.qemu.pid) - {wanted}:
            raise LabError(
                f"{guest.slot.name} can run on CPUs {spell_counts(allowed)}, not on {spell_counts(wanted)} as planned",
                "start the lab outside any cpuset that narrows its CPUs",
            )


@contextmanager
def fleet(
    spec: GuestSpec, layout: Layout, placement: Placement, own: Callable[[int], None] = lambda _: None
) -> Iterator[Fleet]:
    """An empty fleet in a new sandbox. `own` is told the sandbox's PID 1 before any VM exists."""
    with interrupts.Cleanup() as cleanup:
        folder = cleanup.enter_context(clones.scratch_folder()) if spec.disk else None
        box = cleanup.enter_context(sandbox(spec.image, spec.accel, huge_pages=spec.huge_pages, group=spec.group))
        own(box.pid)
        hypervisor = Hypervisor(box)
        copies = clones.set_up(box, spec.disk, layout, folder) if spec.disk and folder else None
        yield Fleet(hypervisor, spec, layout, placement, copies)
