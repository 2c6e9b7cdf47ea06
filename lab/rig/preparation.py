"""From an experiment to a lab that is ready to boot: the refusals, the images, the accelerator and the cores."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from lab.control import checks, custody
from lab.control.custody import Custody
from lab.errors import LabError
from lab.fleet import accelerator, clones
from lab.fleet.accelerator import Acceleration
from lab.fleet.pools import fleet
from lab.fleet.spec import GuestSpec, Layout, OwnDisk
from lab.host import packages, topology
from lab.host.record import Host, current_host
from lab.host.topology import Placement, default_cores
from lab.image import cache
from lab.image.cache import Image
from lab.image.recipe import make_recipe
from lab.plan import resolve
from lab.plan.experiment import Experiment, PlannedSetting
from lab.plan.values import Accel
from lab.rig import disks, requirements, swaps
from lab.sandbox.hypervisor import bindings

log = logging.getLogger(__name__)
# A stall only spoils a measurement. One that lasts this much longer costs the fleet.
HANG_AFTER_STALL_S = 5


def for_plans(host: Host) -> resolve.Host:
    """The part of the record that a plan's `auto`s depend on."""
    return resolve.Host(
        host.guest,
        host.available_mib,
        accelerator.known("auto", host),
        host.has_huge_pages,
        default_cores(host.cores),
        swaps.free_mib(host),
    )


def this_host() -> resolve.Host:
    return for_plans(current_host())


def usable_cores() -> list[topology.Core]:
    """Read the cores as they are now. After a switch of SMT, the host's record is out of date."""
    return topology.read_cores(frozenset(os.sched_getaffinity(0)))


def _anywhere() -> Placement:
    cpus = frozenset(os.sched_getaffinity(0))
    return Placement(cpus, cpus, cpus, None)


def guest_spec(setting: PlannedSetting, image: Image, accel: Accel, disk: OwnDisk | None = None) -> GuestSpec:
    return GuestSpec(
        image=image.folder,
        accel=accel,
        workload=setting.workload.spec,
        memory_mib=setting.memory_mib,
        huge_pages=setting.huge_pages,
        kernel_args=setting.plan.kernel_args,
        boot_timeout_s=setting.plan.boot_timeout_seconds,
        vcpus=setting.plan.vcpus,
        disk=disk,
        hang_limit_s=setting.plan.stall_seconds + HANG_AFTER_STALL_S,
        free_page_reporting=setting.plan.free_page_reporting,
    )


def _trial(setting: PlannedSetting, image: Image, accel: Accel) -> GuestSpec:
    """Describe a VM that tests the image or KVM. The plan's memory and kernel arguments must not make it fail."""
    workload = setting.serving.image_workload.spec.model_copy(update={"unique_mib": 0, "common_mib": 0})
    memory_mib = workload.memory if setting.serving.disk else max(setting.memory_mib, workload.memory)
    # With huge pages it takes fewer faults, which are dear under nested KVM.
    return GuestSpec(image.folder, accel, workload, memory_mib, True, boot_timeout_s=setting.plan.boot_timeout_seconds)


def serve_a_page(setting: PlannedSetting, image: Image, placement: Placement, host: Host) -> None:
    """Prove that the image works, by booting one VM from it behind the balancer."""
    accel = Accel.TCG if setting.plan.accel == Accel.TCG else accelerator.remembered(host) or Accel.TCG
    with fleet(_trial(setting, image, accel), Layout(1, merging_pool=None), placement) as guests:
        guests.resize(1)
        guests.check_health()


def try_kvm(setting: PlannedSetting, image: Image, host: Host) -> Acceleration:
    return accelerator.probe(_trial(setting, image, Accel.KVM), _anywhere(), setting.plan.kvm_probe_seconds, host)


def require_tools(host: Host) -> None:
    """Refuse unless this host can boot a VM. Such a boot outside an experiment leaves KSM alone."""
    checks.root()
    checks.is_x86_64(host)
    packages.require(packages.in_group("core"), host)
    bindings()


def cached_image(setting: PlannedSetting) -> Image | None:
    return cache.find(make_recipe(setting.plan, setting.serving.image_workload))


def build_image(setting: PlannedSetting, host: Host) -> Image:
    requirements.can_fetch(setting, host)
    packages.require(packages.in_group(setting.plan.guest), host)
    recipe = make_recipe(setting.plan, setting.serving.image_workload)
    return cache.build(recipe, lambda built: serve_a_page(setting, built, _anywhere(), host))


def refusals(experiment: Experiment, out: Path) -> list[LabError]:
    """What would keep the sweep from starting here, as far as can be told without root and without a VM."""
    unbuilt = [setting for setting in experiment.settings if not cached_image(setting)]
    return requirements.unmet(requirements.table(experiment, current_host(), unbuilt, out))


@dataclass(frozen=True)
class Kept:
    """What a run that has begun goes on with, though this release would choose otherwise."""

    images: Mapping[PlannedSetting, Image] = field(default_factory=dict)
    placements: Mapping[PlannedSetting, Placement] = field(default_factory=dict)


@dataclass(frozen=True)
class Lab:
    """All that is prepared once for an experiment, and that each of its fleets boots from."""

    experiment: Experiment
    custody: Custody
    acceleration: Acceleration
    images: Mapping[PlannedSetting, Image]
    # These name the CPUs that the cores had when the lab opened.
    placements: Mapping[PlannedSetting, Placement]
    disks: Mapping[PlannedSetting, OwnDisk]

    @property
    def setting(self) -> PlannedSetting:
        """The experiment's first setting, which is its only one if nothing varies."""
        return self.experiment.settings[0]


@contextmanager
def open_lab(experiment: Experiment, kept: Kept | None = None, out: Path | None = None) -> Iterator[Lab]:
    """Refuse, or prepare everything. The host's settings change only once a fleet is asked for."""
    settings = experiment.settings
    kept = kept or Kept()
    with custody.take() as held:
        host = held.host
        clones.remove_overlays()
        unbuilt = [setting for setting in settings if not (setting in kept.images or cached_image(setting))]
        if unmet := requirements.unmet(requirements.table(experiment, host, unbuilt, out)):
            raise unmet[0]
        placements = {
            setting: kept.placements.get(setting) or requirements.placement_for(setting, host) for setting in settings
        }
        with disks.opened(experiment, host) as own_disks:
            images = {
                setting: kept.images.get(setting) or cached_image(setting) or build_image(setting, host)
                for setting in settings
            }
            chosen = accelerator.choose(
                experiment.plan.accel, host, lambda: try_kvm(settings[0], images[settings[0]], host)
            )
            if chosen.accel is Accel.TCG:
                log.info(f"emulating: {chosen.reason}. Speeds will describe the emulator, not KVM")
            requirements.enough_ram(experiment, host, chosen.accel)
            yield Lab(experiment, held, chosen, images, placements, own_disks)
