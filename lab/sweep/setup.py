"""From a plan to a lab that is ready to boot: the refusals, the image, the accelerator and the cores."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from lab.fleet import accelerator, guests
from lab.fleet.accelerator import Choice
from lab.fleet.guests import Blueprint, Fleet
from lab.host import checks, custody, packages, topology
from lab.host.custody import Custody
from lab.host.placement import Placement, place
from lab.image import cache
from lab.image.cache import Image
from lab.image.recipe import make_recipe
from lab.plan.model import Plan
from lab.plan.schedule import ram_needed_mib
from lab.plan.workload import WorkloadFile
from lab.sandbox.hypervisor import bindings

Say = Callable[[str], None]


def usable_cores() -> list[topology.Core]:
    return topology.read_cores(frozenset(os.sched_getaffinity(0)))


def _anywhere() -> Placement:
    cpus = frozenset(os.sched_getaffinity(0))
    return Placement(cpus, cpus, cpus, None)


def guest_memory_mib(plan: Plan, workload: WorkloadFile) -> int:
    return plan.memory or workload.spec.memory


def _blueprint(plan: Plan, workload: WorkloadFile, image: Image, accel: str) -> Blueprint:
    return Blueprint(
        image=image.folder,
        accel=accel,
        workload=workload.spec,
        memory_mib=guest_memory_mib(plan, workload),
        slots=max(plan.vms),
        huge_pages=plan.huge_pages,
        kernel_args=plan.kernel_args,
        boot_timeout_s=plan.boot_timeout_seconds,
    )


def _trial(plan: Plan, workload: WorkloadFile, image: Image, accel: str) -> Blueprint:
    """For a boot that tests the image or KVM, and so must not fail through the plan's memory or kernel arguments."""
    blueprint = _blueprint(plan, workload, image, accel)
    memory_mib = max(blueprint.memory_mib, workload.spec.memory)
    # With huge pages it takes fewer faults, which are dear under nested KVM.
    return replace(blueprint, memory_mib=memory_mib, slots=1, mergeable=False, huge_pages=True, kernel_args="")


def likely_accel(plan: Plan) -> str | None:
    """The accelerator, where it is known without booting anything."""
    if plan.accel != "auto":
        return plan.accel
    return choice.accel if (choice := accelerator.remembered()) else None


def require_tools(*programs: str) -> None:
    checks.root()
    checks.x86_64()
    packages.require([*packages.in_group("core"), *programs])
    bindings()


def ensure_image(plan: Plan, workload: WorkloadFile, say: Say, *, rebuild: bool = False) -> Image:
    recipe = make_recipe(plan, workload)
    if not rebuild and (image := cache.find(recipe)):
        return image
    packages.require(packages.in_group(recipe.guest))

    def prove(built: Image) -> None:
        known = accelerator.remembered()
        accel = known.accel if known and plan.accel != "tcg" else "tcg"
        serve_a_page(plan, workload, built, accel, _anywhere())

    return cache.build(recipe, prove, say)


def serve_a_page(plan: Plan, workload: WorkloadFile, image: Image, accel: str, placement: Placement) -> None:
    with guests.fleet(_trial(plan, workload, image, accel), placement, own=lambda _: None) as fleet:
        fleet.resize(1)
        fleet.check_health()


def try_kvm(plan: Plan, workload: WorkloadFile, image: Image, say: Say) -> Choice:
    return accelerator.probe(_trial(plan, workload, image, "kvm"), _anywhere(), plan.kvm_probe_seconds, say)


@dataclass(frozen=True)
class Lab:
    plan: Plan
    workload: WorkloadFile
    custody: Custody
    image: Image
    choice: Choice
    placement: Placement

    @contextmanager
    def fleet(self, slots: int | None = None) -> Iterator[Fleet]:
        """An empty fleet, with ksmd stopped and confined to the guests' cores."""
        self.custody.unmerge()
        self.custody.confine_ksmd(self.placement.guests)
        blueprint = _blueprint(self.plan, self.workload, self.image, self.choice.accel)
        with guests.fleet(
            replace(blueprint, slots=slots or blueprint.slots), self.placement, self.custody.own
        ) as fleet:
            yield fleet


@contextmanager
def open_lab(plan: Plan, workload: WorkloadFile, say: Say) -> Iterator[Lab]:
    """Refuse, or prepare everything. The host's settings change only once a fleet is asked for."""
    require_tools()
    with custody.take(say) as held:
        if plan.smt:
            held.smt.require_switchable()
        if plan.huge_pages:
            checks.huge_pages_possible()
        if plan.use_zero_pages:
            checks.zero_pages_counted(held.ksm)
        placement = place(usable_cores(), plan.cores, balancer_with_guests=plan.balancer_with_guests)
        memory_mib = guest_memory_mib(plan, workload)
        checks.enough_ram(ram_needed_mib(max(plan.vms), memory_mib, likely_accel(plan) or "kvm"))
        image = ensure_image(plan, workload, say)
        choice = accelerator.choose(plan.accel, lambda: try_kvm(plan, workload, image, say))
        if choice.accel == "tcg":
            say(f"emulating: {choice.reason}. Speeds will describe the emulator, not KVM")
        checks.enough_ram(ram_needed_mib(max(plan.vms), memory_mib, choice.accel))
        yield Lab(plan, workload, held, image, choice, placement)
