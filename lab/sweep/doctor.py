"""Each requirement of a sweep, met or not, with what mends it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from lab.errors import LabError
from lab.fleet.accelerator import KVM_FIX
from lab.host import checks, custody, journal, memory, packages, processes
from lab.host.ksm import Ksm
from lab.host.placement import place
from lab.host.smt import Smt
from lab.image import cache
from lab.image.recipe import make_recipe
from lab.plan.model import Plan
from lab.plan.schedule import ram_needed_mib
from lab.plan.workload import WorkloadFile
from lab.sandbox.hypervisor import bindings
from lab.sweep import setup


@dataclass(frozen=True)
class Requirement:
    name: str
    met: bool
    # False for what only some sweeps need.
    required: bool
    detail: str | None = None
    fix: str | None = None


def _check(name: str, check: Callable[[], object], *, required: bool = True) -> Requirement:
    try:
        check()
    except LabError as error:
        return Requirement(name, False, required, error.message, error.fix)
    return Requirement(name, True, required)


def _idle() -> None:
    checks.root()
    with custody.lock():
        if journal.load():
            raise LabError("a killed run left the host's settings changed", "sudo ksmlab restore")


def _nobody_else() -> None:
    checks.root()
    checks.ksmd_visible()
    checks.no_foreign_memory(memory.mergeable(processes.pids()))


def examine(plan: Plan, workload: WorkloadFile, say: setup.Say) -> Iterator[Requirement]:
    image = cache.find(make_recipe(plan, workload))

    def image_built() -> None:
        if image is None:
            raise LabError("not built yet; the first sweep builds it", "sudo ksmlab image build")

    def kvm_boots() -> None:
        setup.require_tools()
        if image is None:
            raise LabError("not tried: only booting a guest can tell, and there is no image", "sudo ksmlab image build")
        with custody.lock():
            choice = setup.try_kvm(plan, workload, image, say)
        if choice.accel != "kvm":
            raise LabError(f"{choice.reason}; sweeps will be emulated", KVM_FIX)

    needed_mib = ram_needed_mib(
        max(plan.vms), setup.guest_memory_mib(plan, workload), setup.likely_accel(plan) or "kvm"
    )
    yield _check("root", checks.root)
    yield _check("an x86-64 host", checks.x86_64)
    yield _check("KSM in the kernel", lambda: checks.ksm_present(Ksm()))
    for program in packages.in_group("core", plan.guest):
        yield _check(program, partial(packages.require, [program]))
    yield _check("libvirt's Python bindings", bindings)
    yield _check("no ksmtuned", checks.no_ksmtuned)
    yield _check("no other mergeable memory", _nobody_else)
    yield _check("no other run, no journal left", _idle)
    yield _check(f"RAM for {max(plan.vms)} guests", lambda: checks.enough_ram(needed_mib))
    yield _check(f"{plan.cores} cores under one cache", lambda: place(setup.usable_cores(), plan.cores))
    yield _check("disk for the image", cache.require_room, required=image is None)
    yield _check(f"the {plan.guest} image", image_built, required=False)
    yield _check("KVM boots a guest", kvm_boots, required=False)
    yield _check("SMT can be switched (for --smt)", Smt().require_switchable, required=False)
    yield _check("huge pages (for --huge-pages)", checks.huge_pages_possible, required=False)
    for program, purpose in (("perf", "CPU counters"), ("siege", "--tool"), ("wrk", "--tool"), ("ssh", "--load-host")):
        yield _check(f"{program} (for {purpose})", partial(packages.require, [program]), required=False)
