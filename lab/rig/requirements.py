"""What an experiment asks of a host, in one table. The dry run, `doctor` and the real run all go through it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lab import paths
from lab.control import checks
from lab.errors import LabError
from lab.fleet import accelerator, clones
from lab.host import memory, packages, procfs, smt
from lab.host.record import Host
from lab.host.topology import Placement, place, require_second_threads
from lab.image import cache
from lab.plan.costs import ram_needed_mib
from lab.plan.experiment import Experiment, PlannedSetting
from lab.plan.factors import KSM_KEYS
from lab.plan.model import Plan
from lab.plan.values import Accel
from lab.rig import disks, swaps
from lab.sandbox.hypervisor import bindings

PROGRAMS = "programs"
ALONE = "no other mergeable memory"
ROOM_FOR_RESULTS = "disk for the results"


@dataclass(frozen=True)
class Check:
    name: str
    # Raises a LabError, with the cause and its fix, if the requirement is not met.
    test: Callable[[], object]
    # False for what only other experiments need.
    required: bool = True
    # True for the few that ask this machine and not the record: other processes, free disk space, Python's modules.
    is_live: bool = False


def placement_for(setting: PlannedSetting, host: Host) -> Placement:
    return place(host.cores, setting.cores, balancer_with_guests=setting.plan.balancer_with_guests)


def enough_ram(experiment: Experiment, host: Host, accel: Accel) -> None:
    needed_mib = ram_needed_mib(experiment.settings, experiment.pools, accel)
    if experiment.plan.ram_limit and host.available_mib < needed_mib:
        raise LabError(
            f"too little RAM: the limit, the balancer and the host need {needed_mib} MiB, and {host.available_mib} MiB"
            " are available",
            "lower --ram-limit, or free some memory",
        )
    one_set = " or one set of them (--pairing toggle)" if experiment.pools > 1 else ""
    checks.enough_ram(needed_mib, host, f"use fewer or smaller VMs (--vms, --memory){one_set}, or free some memory")


def can_fetch(setting: PlannedSetting, host: Host) -> None:
    plan = setting.plan
    if host.facts["private_kernel"] and not (plan.mirror or "").startswith("file:"):
        raise LabError(
            f"there is no image of the workload {setting.serving.image_workload.name}, and the private kernel has no"
            " network to build one",
            f"first, outside it: {host.sudo}./bench.py image build --guest {plan.guest} --workload {plan.workload}",
        )


def _alone(host: Host) -> None:
    checks.ksmd_of(host)
    checks.no_foreign_memory(memory.mergeable(procfs.pids()))


def _nothing_sets_ksm(host: Host) -> None:
    if host.ksm_boot_files:
        raise LabError(
            f"KSM is set from {', '.join(host.ksm_boot_files)}. A sweep puts those settings back when it ends",
            "nothing, but a package upgrade during a sweep can apply them again, which invalidates a measurement",
        )


def _smt_switchable(host: Host, settings: Sequence[PlannedSetting]) -> None:
    if cause := smt.LOCKED.get(host.facts["smt_control"]):
        raise LabError(f"--smt cannot be used: {cause}", "leave out --smt, or choose a plan without it, such as curve")
    if host.fragile_cpusets:
        raise LabError(
            f"--smt cannot be used: the cgroup v1 cpusets under {host.fragile_cpusets} would lose their offlined CPUs"
            " for good",
            "boot with systemd.unified_cgroup_hierarchy=1, or leave out --smt",
        )
    for setting in settings:
        if setting.smt == "on":
            require_second_threads(host.cores, setting.cores, smt_is_off=host.facts["smt_control"] == "off")


def _huge_pages(host: Host) -> None:
    if not host.has_huge_pages:
        raise LabError(
            "--huge-pages: this host has transparent huge pages turned off",
            f"echo madvise | {host.sudo}tee /sys/kernel/mm/transparent_hugepage/enabled",
        )


def _lacks(plan: Plan, host: Host) -> Iterator[LabError]:
    """Yield a refusal for each key of the plan that asks for something that this host lacks."""
    if plan.ram_limit and host.why_no_limit:
        yield LabError(
            f"this host cannot give a RAM limit: {host.why_no_limit}",
            f"run the same command in a kernel of its own, from a checkout: {host.sudo}scripts/private-kernel.sh"
            " ./bench.py sweep ... That kernel has no network, so run `ksmlab image build --workload NAME` here first",
        )
    yield from swaps.lacks(plan.swap, plan.ram_limit or 0, host)
    if plan.accel == Accel.KVM and not host.has_kvm_device:
        yield LabError("--accel kvm: this host has no /dev/kvm", f"{accelerator.KVM_FIX}, or use --accel tcg")
    if plan.use_zero_pages and "ksm_zero_pages" not in host.ksm_files:
        yield LabError(
            "use_zero_pages: this kernel neither counts nor unmerges pages that are merged into the zero page",
            "take use_zero_pages out of the plan",
        )
    for key in KSM_KEYS:
        if getattr(plan, key) != Plan.model_fields[key].default and key not in host.ksm_files:
            yield LabError(f"{key}: this kernel's KSM has no such setting", f"take {key} out of the plan")


def _refuse(error: LabError) -> None:
    raise error


def table(experiment: Experiment, host: Host, unbuilt: Sequence[PlannedSetting], out: Path | None) -> Iterator[Check]:
    """No check needs root or changes anything. `unbuilt` are the settings without an image, `out` the run's folder."""
    plan = experiment.plan
    settings = experiment.settings
    has_disks = any(setting.serving.disk for setting in settings)
    programs = packages.in_group("core", *(setting.plan.guest for setting in unbuilt))
    programs += ["ssh"] if plan.load_host else [setting.plan.tool for setting in settings]
    if has_disks:
        programs += disks.TOOLS

    yield Check("a system on which sweeps run", partial(packages.require_sweeps_supported, host))
    yield Check("an x86-64 host", partial(checks.is_x86_64, host))
    yield Check("KSM in the kernel", partial(checks.has_ksm, host))
    yield Check(PROGRAMS, partial(packages.require, programs, host))
    yield Check("libvirt's Python bindings", bindings, is_live=True)
    yield Check("no ksmtuned", partial(checks.is_untuned, host))
    yield Check(ALONE, partial(_alone, host), is_live=True)
    for setting in settings:
        yield Check(f"{setting.cores} cores under one cache", partial(placement_for, setting, host))
        for lack in _lacks(setting.plan, host):
            yield Check("what the plan's keys ask for", partial(_refuse, lack))
    for setting in unbuilt:
        if host.facts["private_kernel"]:
            yield Check("a network to build the image", partial(can_fetch, setting, host))
    yield Check("disk for the image", cache.require_room, bool(unbuilt), is_live=True)
    if has_disks:
        needed_mib = experiment.pools * max(plan.vms) * clones.OVERLAY_MIB + clones.FLOOR_MIB
        room = partial(checks.enough_disk, paths.image_cache(), needed_mib, clones.MORE_ROOM)
        yield Check("disk for the VMs' writes", room, is_live=True)
    if out:
        # A row with the raw output of its slices takes about 100 KiB; the rest is for the report and the consoles.
        yield Check(ROOM_FOR_RESULTS, partial(checks.enough_disk, out, 16 + plan.measurements // 4), is_live=True)
    # Where only a boot can tell whether KVM works, this is the least that the VMs can take.
    accel = accelerator.known(plan.accel, host) or Accel.KVM
    yield Check(f"RAM for {max(plan.vms)} VMs", partial(enough_ram, experiment, host, accel))
    yield Check("KSM is not set from tmpfiles.d", partial(_nothing_sets_ksm, host), required=False)
    yield Check("SMT can be switched (for --smt)", partial(_smt_switchable, host, settings), bool(plan.smt))
    # A plan that leaves them to the host has them wherever they exist, but does not depend on them.
    wants_huge_pages = not host.has_huge_pages and any(setting.huge_pages for setting in settings)
    yield Check("transparent huge pages", partial(_huge_pages, host), wants_huge_pages)


def unmet(all_checks: Iterable[Check]) -> list[LabError]:
    """Run the required checks, and return each refusal once, though several settings may meet it."""
    errors = {}
    for check in all_checks:
        try:
            if check.required:
                check.test()
        except LabError as error:
            errors[error.message] = error
    return list(errors.values())
