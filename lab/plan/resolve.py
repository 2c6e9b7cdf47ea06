"""Flags, file, defaults and host become one experiment."""

import functools
import itertools
import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lab.errors import BadInput
from lab.plan import attachments
from lab.plan.costs import ram_needed_mib
from lab.plan.experiment import Experiment, PlannedSetting
from lab.plan.factors import FACTORS, LISTED, Level
from lab.plan.files import read_plan, validate
from lab.plan.flags import Flags, make_plan
from lab.plan.model import Plan
from lab.plan.states import Contrast, State, fix_contrast
from lab.plan.values import MAX_GUESTS, Accel, Pairing, Swap
from lab.plan.workload import WorkloadFile, read_workload, serving


def _against_twins(plan: Plan, settings: Sequence[PlannedSetting], contrast: Contrast) -> tuple[str, str] | None:
    """What in the plan rules twins out, and what would mend it."""
    states = dict(plan.states)
    baseline = states.pop(contrast.baseline or "", None)
    if plan.ram_limit:
        return "each state needs the RAM limit to itself", "leave out --ram-limit"
    if plan.seconds is None:
        return "the plan is in requests, and slices are lengths of time", "use --seconds"
    if not states:
        return "there is only one state", "give --ksm two states"
    if baseline is not State.OFF:
        return (
            "the baseline is not the state off, and one set of VMs must stay unmerged",
            "add off to --ksm, as the baseline",
        )
    some_merge = any(state.treatment.merges for state in states.values())
    if some_merge and State.OFF in states.values():
        return "a second off state would get VMs that another state has merged", "take that state out"
    # The advisor times a pass by the wall clock (scan_time_advisor in mm/ksm.c), pauses included.
    if State.SCANNING in states.values() and any(setting.plan.advisor_mode != "none" for setting in settings):
        return "twins pause ksmd half of the time, which misleads the kernel's advisor", "leave out advisor_mode"
    return None


def choose(
    plan: Plan, settings: Sequence[PlannedSetting], contrast: Contrast, accel: Accel, available_mib: int
) -> tuple[Pairing, str]:
    """The pairing, and the reason for it."""
    if plan.pairing != Pairing.TOGGLE and (obstacle := _against_twins(plan, settings, contrast)):
        cause, fix = obstacle
        if plan.pairing == Pairing.TWINS:
            raise BadInput(f"pairing: twins cannot be used: {cause}", f"{fix}, or use --pairing toggle")
        return Pairing.TOGGLE, cause
    if plan.pairing != "auto":
        return Pairing(plan.pairing), "the plan asks for it"
    needed_mib = ram_needed_mib(settings, 2, accel)
    if needed_mib > available_mib:
        return Pairing.TOGGLE, f"twins would need {needed_mib:,} MiB of RAM, and {available_mib:,} MiB are available"
    return Pairing.TWINS, "two sets of VMs fit in RAM, and the plan is in seconds"


# A search for the wall ends at this many times the VMs that the limit holds at their full size.
MOST_OVERCOMMIT = 8


@dataclass(frozen=True)
class Host:
    """The part of the host's record that the plan's `auto`s depend on. `rig.preparation.for_plans` takes it."""

    guest: str
    available_mib: int
    # This is None where only a boot can tell whether KVM works.
    accel: Accel | None = None
    huge_pages: bool = False
    # The web VMs can have this many cores, and still be what limits the speed.
    cores: int = 2
    # The swap that is free at each level, in order of preference.
    swap_mib: Mapping[Swap, int] = field(default_factory=dict)

    def likely_accel(self, plan: Plan) -> Accel:
        """The accelerator to plan for. While KVM is in doubt it is the emulator, which needs more RAM and more time."""
        if plan.accel == "auto":
            return self.accel or Accel.TCG
        return Accel(plan.accel)


@dataclass(frozen=True)
class Begun:
    """A stored run that is to be continued."""

    source: str
    # These are its plan's values, as a plan file would give them.
    values: Mapping[str, Any]
    seed: int | None
    pairing: Pairing


def _workloads(names: Sequence[Level]) -> dict[Level, WorkloadFile]:
    """Read each workload, and number those whose names clash, because rows know a workload by its name alone."""
    workloads: dict[Level, WorkloadFile] = {}
    for name in names:
        workload = read_workload(str(name))
        taken = {earlier.name.lower() for earlier in workloads.values()}
        candidates = itertools.chain([workload.name], (f"{workload.name[:36]}-{n}" for n in itertools.count(2)))
        free_name = next(candidate for candidate in candidates if candidate.lower() not in taken)
        workloads[name] = workload._replace(name=free_name)
    return workloads


def _settings(plan: Plan, source: str) -> tuple[PlannedSetting, ...]:
    """Make a setting of each combination of the factors' levels."""
    workloads = _workloads(_asked(plan, "workload"))
    # The cache has each disk hashed only once.
    attach = functools.cache(attachments.attach)
    common = plan.model_dump(exclude={"vary", "contrast"})
    settings = []
    for combination in itertools.product(*plan.grid.values()):
        levels = dict(zip(plan.grid, combination, strict=True))
        setting_plan = validate(Plan, common | levels, lambda _: source)
        served = serving(setting_plan, workloads[setting_plan.workload], attach)
        shown_levels = {key: level for key, level in levels.items() if key not in LISTED or len(plan.grid[key]) > 1}
        if "workload" in shown_levels:
            shown_levels["workload"] = workloads[setting_plan.workload].name
        if "disk" in shown_levels and served.disk:
            shown_levels["disk"] = served.disk.name
        settings.append(PlannedSetting(shown_levels, setting_plan, served))
    if len({tuple(setting.levels.values()) for setting in settings}) < len(settings):
        raise BadInput("vary disk: two of the disks have the same content", "give each once")
    return tuple(settings)


def _asked(plan: Plan, key: str) -> Sequence[Level]:
    """The levels that the plan gives a key, whether it varies or not."""
    return plan.vary.get(key, [getattr(plan, key)])


def _best_swap(plan: Plan, host: Host) -> Swap:
    limit_mib = max(int(limit or 0) for limit in _asked(plan, "ram_limit"))
    return next((level for level, free_mib in host.swap_mib.items() if free_mib >= limit_mib), Swap.OFF)


def _for_this_host(plan: Plan, host: Host, swap: Swap) -> Plan:
    """The plan with what it leaves to the host filled in, so that a run stores what was used."""
    chosen: dict[str, Level] = {
        "guest": host.guest,
        "huge_pages": host.huge_pages,
        "cores": host.cores,
        "swap": swap.value,
    }
    first_levels = {}
    vary = dict(plan.vary)
    for key, auto in chosen.items():
        asked = _asked(plan, key)
        levels = tuple(dict.fromkeys(auto if level in (None, "auto") else level for level in asked))
        # A plan that compares swap with none runs on a host without swap too, with one level less.
        if len(levels) < len(asked) and key != "swap":
            spelt = FACTORS[key].spell_level(auto)
            raise BadInput(f"vary {key}: auto is {spelt} on this host, so that level is given twice", "leave out auto")
        first_levels[key] = levels[0]
        vary[key] = levels
        if len(levels) == 1:
            del vary[key]
    return plan.model_copy(update=first_levels | {"vary": vary})


def _counts_to_search(settings: Sequence[PlannedSetting]) -> tuple[int, ...]:
    full_size = max(math.ceil((setting.plan.ram_limit or 0) / setting.memory_mib) for setting in settings)
    return tuple(range(1, min(MAX_GUESTS, MOST_OVERCOMMIT * full_size) + 1))


def resolve(name: str | None, flags: Flags, host: Host, begun: Begun | None = None) -> Experiment:
    """Settle everything that the plan leaves open.

    `name` is a plan's file or a shipped plan. Without it, a run that has `begun` gives the values.
    """
    values: Mapping[str, Any] = {}
    source = "the flags"
    if name:
        values, source = read_plan(name)
    elif begun:
        values = begun.values
        source = begun.source
    given = make_plan(values, source, flags)
    swap = _best_swap(given, host)
    plan = _for_this_host(given, host, swap)
    settings = _settings(plan, source)
    finds_the_wall = bool(plan.ram_limit) and "vms" not in plan.model_fields_set
    if finds_the_wall:
        counts = {"vms": _counts_to_search(settings)}
        plan = plan.model_copy(update=counts)
        settings = tuple(replace(setting, plan=setting.plan.model_copy(update=counts)) for setting in settings)
    asked = plan.contrast
    if plan.ram_limit and not asked.vms:
        # Under a RAM limit every count of VMs is of interest, not only those above the knee.
        asked = asked.model_copy(update={"vms": plan.vms})
    contrast = fix_contrast(asked, plan.states, plan.vms, plan.smt or (), plan.concurrency)
    if begun and plan.pairing == "auto":
        pairing = begun.pairing
        reason = "the run began so"
    else:
        pairing, reason = choose(plan, settings, contrast, host.likely_accel(plan), host.available_mib)
    known_seed = begun.seed if begun and plan.seed is None else plan.seed
    seed = secrets.randbelow(2**32) if known_seed is None else known_seed
    return Experiment(
        plan=plan.model_copy(update={"seed": seed, "pairing": pairing.value}),
        settings=settings,
        contrast=contrast,
        seed=seed,
        seed_was_drawn=known_seed is None,
        pairing=pairing,
        pairing_reason=reason,
        finds_the_wall=finds_the_wall,
        lacks_swap_disk="auto" in _asked(given, "swap") and swap is not Swap.HOST,
    )
