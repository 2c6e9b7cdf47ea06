"""Each requirement of a sweep, met or not, with what mends it. If all are met, a sweep starts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lab.errors import LabError
from lab.fleet.accelerator import KVM_FIX
from lab.host import checks, custody, journal, memory, packages, processes
from lab.host.ksm import Ksm
from lab.host.managers import boot_files
from lab.host.placement import Placement, place
from lab.host.smt import Smt
from lab.image import cache
from lab.image.recipe import make_recipe
from lab.load.tools import TOOLS
from lab.plan.model import Plan
from lab.plan.schedule import ram_needed_mib
from lab.plan.workload import WorkloadFile
from lab.sandbox.hypervisor import bindings
from lab.sweep import setup, trials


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
        return Requirement(name, False, required, error.message, error.fix or "sudo make setup")
    except OSError as error:
        return Requirement(name, False, required, str(error), "sudo make setup")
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

    def placement() -> Placement:
        return place(setup.usable_cores(), plan.cores)

    def guest_starts() -> None:
        setup.require_tools()
        # Unlike a sweep's, this guest is not mergeable, so it may run beside anything but another sweep's measurement.
        with custody.lock():
            if image is None:
                trials.start_an_empty_guest(placement())
            else:
                setup.serve_a_page(plan, workload, image, setup.likely_accel(plan) or "tcg", placement())

    def enough_ram() -> None:
        accel = setup.likely_accel(plan) or "tcg"
        checks.enough_ram(ram_needed_mib(max(plan.vms), setup.guest_memory_mib(plan, workload), accel))

    def nothing_sets_ksm() -> None:
        if files := boot_files():
            raise LabError(
                f"KSM is set from {', '.join(map(str, files))}. A sweep puts those settings back when it ends",
                "nothing, but a package upgrade during a sweep can apply them again, which invalidates a measurement",
            )

    yield _check("root", checks.root)
    yield _check("an x86-64 host", checks.x86_64)
    yield _check("KSM in the kernel", lambda: checks.ksm_writable(Ksm()))
    for program in packages.in_group("core", plan.guest):
        trial = (
            partial(trials.load_a_page, TOOLS[program]) if program in TOOLS else partial(packages.require, [program])
        )
        yield _check(program, trial)
    yield _check("libvirt's Python bindings", bindings)
    yield _check("no ksmtuned", checks.no_ksmtuned)
    yield _check("no other mergeable memory", _nobody_else)
    yield _check("no other run, no journal left", _idle)
    yield _check(f"{plan.cores} cores under one cache", placement)
    yield _check("disk for the image", cache.require_room, required=image is None)
    yield _check("disk for the results", lambda: checks.room_for_results(Path("results"), plan.measurements))
    if image is None:
        yield _check("an image can be packed", trials.pack_a_folder)
    yield _check(f"the {plan.guest} image", image_built, required=False)
    yield _check("KVM boots a guest", kvm_boots, required=False)
    yield _check(f"virt-install describes a guest, and it {'serves a page' if image else 'starts'}", guest_starts)
    yield _check(f"RAM for {max(plan.vms)} guests", enough_ram)
    yield _check("KSM is not set from tmpfiles.d", nothing_sets_ksm, required=False)
    yield _check("SMT can be switched (for --smt)", Smt().require_switchable, required=False)
    yield _check("huge pages (for --huge-pages)", checks.huge_pages_possible, required=False)
    yield _check("perf (for CPU counters)", trials.count_events, required=False)
    for tool in ("siege", "wrk"):
        yield _check(f"{tool} (for --tool)", partial(trials.load_a_page, TOOLS[tool]), required=False)
    yield _check("ssh (for --load-host)", partial(packages.require, ["ssh"]), required=False)
