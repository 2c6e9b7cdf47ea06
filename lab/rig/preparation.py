"""From an experiment to a lab that is ready to boot: the refusals, the images, the accelerator and the cores."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from lab.control import checks, custody
from lab.control.custody import Custody
from lab.errors import LabError
from lab.fleet import accelerator
from lab.fleet.accelerator import Acceleration
from lab.fleet.pools import fleet
from lab.fleet.spec import GuestSpec, Layout, OwnDisk
from lab.host import facts, memory, packages, procfs, topology
from lab.host.ksm import Ksm
from lab.host.smt import Smt
from lab.host.topology import Placement, most_cores, place
from lab.image import cache
from lab.image.cache import Image
from lab.image.recipe import make_recipe, resolve_guest
from lab.plan.costs import ram_needed_mib
from lab.plan.experiment import Cell, Experiment
from lab.plan.model import Plan
from lab.plan.resolve import Host
from lab.plan.values import Accel, Swap
from lab.rig import disks
from lab.rig.arming import ksm_settings
from lab.sandbox.hypervisor import bindings

log = logging.getLogger(__name__)
# A stall only spoils a measurement. One that lasts this much longer costs the fleet.
HANG_AFTER_STALL_S = 5


def this_host() -> Host:
    known = accelerator.remembered()
    return Host(
        guest=resolve_guest("auto"),
        available_mib=memory.meminfo_mib("MemAvailable"),
        accel=known.accel if known else None,
        huge_pages=memory.has_huge_pages(),
        cores=most_cores(usable_cores()),
    )


def usable_cores() -> list[topology.Core]:
    return topology.read_cores(frozenset(os.sched_getaffinity(0)))


def placement_for(cell: Cell) -> Placement:
    return place(usable_cores(), cell.cores, balancer_with_guests=cell.plan.balancer_with_guests)


def _anywhere() -> Placement:
    cpus = frozenset(os.sched_getaffinity(0))
    return Placement(cpus, cpus, cpus, None)


def guest_spec(cell: Cell, image: Image, accel: Accel, disk: OwnDisk | None = None) -> GuestSpec:
    return GuestSpec(
        image=image.folder,
        accel=accel,
        workload=cell.workload.spec,
        memory_mib=cell.memory_mib,
        huge_pages=cell.huge_pages,
        kernel_args=cell.plan.kernel_args,
        boot_timeout_s=cell.plan.boot_timeout_seconds,
        vcpus=cell.plan.vcpus,
        disk=disk,
        hang_limit_s=cell.plan.stall_seconds + HANG_AFTER_STALL_S,
        free_page_reporting=cell.plan.free_page_reporting,
    )


def _trial(cell: Cell, image: Image, accel: Accel) -> GuestSpec:
    """For a boot that tests the image or KVM, and so must not fail through the plan's memory or kernel arguments."""
    workload = cell.serving.image_workload.spec.model_copy(update={"unique_mib": 0, "common_mib": 0})
    memory_mib = workload.memory if cell.serving.disk else max(cell.memory_mib, workload.memory)
    # With huge pages it takes fewer faults, which are dear under nested KVM.
    return GuestSpec(image.folder, accel, workload, memory_mib, True, boot_timeout_s=cell.plan.boot_timeout_seconds)


def serve_a_page(cell: Cell, image: Image, placement: Placement) -> None:
    accel = Accel.TCG if cell.plan.accel == Accel.TCG else this_host().accel or Accel.TCG
    with fleet(_trial(cell, image, accel), Layout(1, merging_pool=None), placement) as guests:
        guests.resize(1)
        guests.check_health()


def try_kvm(cell: Cell, image: Image) -> Acceleration:
    return accelerator.probe(_trial(cell, image, Accel.KVM), _anywhere(), cell.plan.kvm_probe_seconds)


def require_tools() -> None:
    checks.root()
    checks.x86_64()
    packages.require(packages.in_group("core"))
    bindings()


def ensure_image(cell: Cell, *, rebuild: bool = False) -> Image:
    recipe = make_recipe(cell.plan, cell.serving.image_workload)
    if not rebuild and (image := cache.find(recipe)):
        return image
    if facts.is_private_kernel() and not (recipe.mirror or "").startswith("file:"):
        raise LabError(
            f"there is no image of the workload {recipe.workload}, and the private kernel has no network to build one",
            f"first, outside it: sudo ./bench.py image build --guest {recipe.guest} --workload {cell.plan.workload}",
        )
    packages.require(packages.in_group(recipe.guest))
    return cache.build(recipe, lambda built: serve_a_page(cell, built, _anywhere()))


def _needs(cell: Cell) -> Iterator[Callable[[], object]]:
    """The checks of what a cell asks of the host. None of them needs root."""
    plan = cell.plan
    yield partial(placement_for, cell)
    if plan.smt:
        yield Smt().require_switchable
    if plan.huge_pages:
        yield checks.huge_pages_possible
    if plan.ram_limit:
        yield checks.limit_possible
    if plan.ram_limit and plan.swap != Swap.OFF:
        yield partial(checks.swap_possible, plan.ram_limit)
    if plan.swap == Swap.ZSWAP:
        yield checks.zswap_possible
    if cell.serving.disk:
        yield partial(packages.require, disks.TOOLS)
    if plan.use_zero_pages:
        yield partial(checks.zero_pages_counted, Ksm())
    if plan.accel == Accel.KVM:
        yield accelerator.require_device
    for key in ksm_settings(plan, scanning=False) | ksm_settings(plan, scanning=True):
        if getattr(plan, key) != Plan.model_fields[key].default:
            yield partial(checks.setting_exists, Ksm(), key)


def refusals(experiment: Experiment) -> list[LabError]:
    """What would keep the sweep from starting here, as far as can be told without root and without a guest."""
    tools = {"ssh" if cell.plan.load_host else cell.plan.tool for cell in experiment.cells}
    wanted: list[Callable[[], object]] = [
        checks.x86_64,
        Ksm().require,
        checks.no_ksmtuned,
        lambda: checks.no_foreign_memory(memory.mergeable(procfs.pids())),
        partial(packages.require, [*packages.in_group("core"), *sorted(tools)]),
        *(check for cell in experiment.cells for check in _needs(cell)),
    ]
    found = {}
    for check in wanted:
        try:
            check()
        except LabError as error:
            found[error.message] = error
    return list(found.values())


@dataclass(frozen=True)
class Kept:
    """What a run that has begun goes on with, though this release would choose otherwise."""

    images: Mapping[Cell, Image] = field(default_factory=dict)
    placements: Mapping[Cell, Placement] = field(default_factory=dict)


@dataclass(frozen=True)
class Lab:
    experiment: Experiment
    custody: Custody
    acceleration: Acceleration
    images: Mapping[Cell, Image]
    # With the CPUs that the cores had when the lab opened.
    placements: Mapping[Cell, Placement]
    disks: Mapping[Cell, OwnDisk]

    @property
    def cell(self) -> Cell:
        """The only one, where nothing varies."""
        return self.experiment.cells[0]


@contextmanager
def open_lab(experiment: Experiment, kept: Kept | None = None) -> Iterator[Lab]:
    """Refuse, or prepare everything. The host's settings change only once a fleet is asked for."""
    require_tools()
    plan, cells, kept = experiment.plan, experiment.cells, kept or Kept()
    with custody.take() as held, disks.opened(experiment) as own_disks:
        for cell in cells:
            for check in _needs(cell):
                check()
        placements = {cell: kept.placements.get(cell) or placement_for(cell) for cell in cells}
        # Before an image is built for nothing: KVM is the least that it can take.
        checks.enough_ram(ram_needed_mib(cells, experiment.pools, Accel.KVM), under_a_limit=bool(plan.ram_limit))
        images = {cell: kept.images.get(cell) or ensure_image(cell) for cell in cells}
        found = accelerator.choose(plan.accel, lambda: try_kvm(cells[0], images[cells[0]]))
        if found.accel is Accel.TCG:
            log.info(f"emulating: {found.reason}. Speeds will describe the emulator, not KVM")
        checks.enough_ram(ram_needed_mib(cells, experiment.pools, found.accel), under_a_limit=bool(plan.ram_limit))
        yield Lab(experiment, held, found, images, placements, own_disks)
