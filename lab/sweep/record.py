"""What run.json says about a sweep, and whether a stored run may be continued."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from lab.errors import BadInput, LabError
from lab.fleet.domain import KERNEL_ARGS
from lab.host import facts
from lab.image.cache import digest_of
from lab.plan.contrast import fix_contrast
from lab.plan.model import PRIVATE_KEYS, Plan
from lab.plan.workload import WorkloadFile
from lab.results.files import scrub
from lab.results.run import Run, RunInfo
from lab.sweep.setup import Lab

PRIVATE = "(private)"
WORKLOAD_COPY = "workload.toml"


def shareable(plan: Plan, workload: WorkloadFile) -> dict[str, Any]:
    values = plan.model_dump(mode="json") | {"workload": workload.name}
    return values | {key: PRIVATE for key in PRIVATE_KEYS if values[key] is not None}


def stored_values(run: Run) -> dict[str, Any]:
    """A run's plan, in the form that a plan file has. Private settings must be given again."""
    values = {key: value for key, value in run.info.plan.items() if value is not None and value != PRIVATE}
    return values | {"workload": str(run.folder / WORKLOAD_COPY)}


def describe(lab: Lab, tool_version: str | None) -> RunInfo:
    plan = lab.plan
    placement = {
        part: sorted(cpus) if isinstance(cpus, frozenset) else cpus for part, cpus in asdict(lab.placement).items()
    }
    return RunInfo(
        plan=shareable(plan, lab.workload),
        contrast=fix_contrast(plan.contrast, plan.arms, plan.vms, plan.smt or (), plan.concurrency),
        seed=plan.seed,
        measurements=plan.measurements,
        accel=lab.choice.accel,
        accel_reason=scrub(lab.choice.reason),
        host=facts.host_facts(lab.placement.guests),
        versions=facts.tool_versions() | {plan.tool: tool_version},
        # Hashed afresh: the digest must be that of the files that boot.
        image=lab.image.model_dump() | {"digest": digest_of(lab.image.folder)},
        placement=placement,
        kernel_args=f"{KERNEL_ARGS} {plan.kernel_args}".strip(),
        ksm_found=lab.custody.found.ksm,
    )


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """Only what the stored run knows: a later release may record more."""
    changed = [key for key in old if key in new and old[key] != new[key]]
    return "; ".join(f"{key} was {str(old[key])[:60]} and is {str(new[key])[:60]}" for key in changed)


def require_same_plan(run: Run, plan: Plan, workload: WorkloadFile) -> None:
    if run.info.imported:
        raise BadInput(f"{run.folder} was imported, so there is no sweep to resume", "choose another --out")
    old = {key: value for key, value in run.info.plan.items() if key not in ("description", "workload")}
    changes = _differences(old, shareable(plan, workload))
    copy = run.folder / WORKLOAD_COPY
    if not changes and copy.exists() and copy.read_text(encoding="utf-8") != workload.text:
        changes = "the workload is another"
    if changes:
        raise BadInput(
            f"--resume: the plan has changed: {changes}",
            "give the plan and flags as they were, or choose another --out",
        )


def require_same_lab(old: RunInfo, new: RunInfo) -> None:
    fix = "start a new run with another --out; `report` compares the two"
    if old.image.get("digest") != new.image["digest"]:
        raise LabError("--resume: the guest image has changed", fix)

    def machine(info: RunInfo) -> dict[str, Any]:
        # The RAM that the kernel reports differs a little from boot to boot.
        same_ram = abs(info.host["memory_mib"] - old.host["memory_mib"]) < 0.01 * old.host["memory_mib"]
        ram: dict[str, Any] = {"memory_mib": old.host["memory_mib"]} if same_ram else {}
        # The caches follow from the CPU and the placement, and older runs recorded those of CPU 0.
        ram["caches_kib"] = None
        return info.host | ram | info.versions | {"accel": info.accel, "placement": info.placement}

    if changes := _differences(machine(old), machine(new)):
        raise LabError(f"--resume: the host has changed: {changes}", fix)
