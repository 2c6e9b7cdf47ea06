"""Each requirement of a sweep, met or not, with what mends it. If all are met, a sweep starts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lab.errors import LabError
from lab.fleet.accelerator import KVM_FIX, should_have_kvm
from lab.host import checks, custody, journal, memory, packages, procfs
from lab.host.ksm import Ksm
from lab.host.managers import boot_files
from lab.host.smt import Smt
from lab.image import cache
from lab.image.installers import rehearse
from lab.image.recipe import make_recipe
from lab.load.tools import TOOLS
from lab.plan.choices import Accel
from lab.plan.costs import ram_needed_mib
from lab.plan.experiment import Experiment
from lab.rig import disks, preparation, trials
from lab.sandbox.hypervisor import bindings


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
    checks.no_foreign_memory(memory.mergeable(procfs.pids()))


def examine(experiment: Experiment, say: preparation.Say) -> Iterator[Requirement]:
    plan, cell = experiment.plan, experiment.cells[0]
    recipe = make_recipe(plan, cell.workload)
    image = cache.find(recipe)

    def image_built() -> None:
        if image is None:
            raise LabError("not built yet; the first sweep builds it", "sudo ksmlab image build")

    def kvm_boots() -> None:
        preparation.require_tools()
        if image is None:
            raise LabError("not tried: only booting a guest can tell, and there is no image", "sudo ksmlab image build")
        with custody.lock():
            found = preparation.try_kvm(cell, image, say)
        if found.accel is not Accel.KVM:
            result = "a sweep needs --accel tcg" if should_have_kvm() else "sweeps will be emulated"
            raise LabError(f"{found.reason}; {result}", KVM_FIX)

    placement = partial(preparation.placement_for, cell)

    def guest_starts() -> None:
        preparation.require_tools()
        # Or it would disturb a sweep that is measuring.
        with custody.lock():
            if image is None:
                trials.start_an_empty_guest(cell.workload.spec, placement())
            else:
                preparation.serve_a_page(cell, image, placement())

    def enough_ram() -> None:
        checks.enough_ram(ram_needed_mib([cell], experiment.pools, preparation.this_host().likely_accel(plan)))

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
        yield _check(f"the {plan.guest} packages can be fetched", partial(rehearse, recipe))
        yield _check("an image can be packed", trials.pack_a_folder)
    yield _check(f"the {plan.guest} image", image_built, required=False)
    yield _check("KVM boots a guest", kvm_boots, required=image is not None and should_have_kvm())
    yield _check(f"virt-install describes a guest, and it {'serves a page' if image else 'starts'}", guest_starts)
    yield _check(f"RAM for {max(plan.vms)} guests", enough_ram)
    yield _check("KSM is not set from tmpfiles.d", nothing_sets_ksm, required=False)
    yield _check("SMT can be switched (for --smt)", Smt().require_switchable, required=False)
    yield _check("transparent huge pages", checks.huge_pages_possible, required=False)
    yield _check("perf (for CPU counters)", trials.count_events, required=False)
    for tool in ("siege", "wrk"):
        yield _check(f"{tool} (for --tool)", partial(trials.load_a_page, TOOLS[tool]), required=False)
    yield _check("qemu-img, dnsmasq and mtools (for --disk)", partial(packages.require, disks.TOOLS), required=False)
    yield _check("UEFI firmware (for --disk)", disks.require_uefi, required=False)
    yield _check("ssh (for --load-host)", partial(packages.require, ["ssh"]), required=False)
