"""Whether, and with what, a stored run may be continued."""

import math

from pydantic import TypeAdapter, ValidationError

from lab.errors import BadInput, LabError
from lab.host.topology import Placement
from lab.image import cache
from lab.plan import forms
from lab.plan.experiment import Experiment, PlannedSetting
from lab.plan.files import MAX_TOML_BYTES, read_text
from lab.plan.model import PRIVATE, Plan
from lab.plan.resolve import Begun
from lab.plan.values import Pairing
from lab.results.info import FORMAT, RunInfo
from lab.results.run import Run
from lab.results.stored import explain
from lab.rig.preparation import Kept, usable_cores
from lab.sweep import record
from lab.words import differences

_START_ANEW = "start a new run with another --out; `report` compares the two"
# By the format of a run.
_OLDER_METHODS = {
    **dict.fromkeys((1, 2), "KSM could touch the baseline's VMs"),
    3: "the balancer had too little CPU, no rule held hyperthreading to the plan, and none counted reads from swap",
}


def _damaged(run: Run, what: str) -> BadInput:
    return BadInput(f"--resume: {run.folder} is damaged: {what}", "restore it from a copy, or choose another --out")


def begun(run: Run) -> Begun:
    """The run's plan, in the form that a plan file has."""
    info = run.info
    if info.imported:
        raise BadInput(f"--resume: {run.folder} was imported, so there is no sweep to continue", "choose another --out")
    if info.format < FORMAT:
        raise BadInput(
            f"--resume: {run.folder} was begun by an older method, in which {_OLDER_METHODS[info.format]},"
            " so new rows cannot be mixed with its own",
            "`report` still reads it, and its page gives the command that starts it anew",
        )
    values = forms.as_file(info.plan)
    has_plan = all(info.plan.get(key) for key in ("ksm", "workload", "repeats"))
    if info.seed is None or not has_plan or "memory_mib" not in info.host:
        raise _damaged(run, "run.json lacks its plan, its seed or its host")
    try:
        stored = Plan.model_validate(info.plan | {key: None for key, value in info.plan.items() if value == PRIVATE})
        pairing = Pairing(stored.pairing)
    except ValidationError as errors:
        raise _damaged(run, f"run.json: plan: {explain(errors)}") from None
    except ValueError:
        raise _damaged(run, "run.json: plan.pairing is neither twins nor toggle") from None

    def own_copy(name: str) -> str:
        copy = run.workload_copy(name)
        if not copy.is_file():
            raise _damaged(run, f"{copy.relative_to(run.folder)} is missing")
        return str(copy)

    forms.rename(values, "workload", own_copy)
    return Begun(str(run.folder / "run.json"), values, info.seed, pairing)


def require_same_plan(run: Run, experiment: Experiment) -> None:
    old = run.info.plan
    new = forms.stored(experiment)
    if old.get("load_host") and not new["load_host"]:
        raise BadInput("--resume: the run had --load-host, whose value is not stored", "give it again")
    # A run may get more repeats. The other keys here are checked through the image's digest and the workloads' text.
    free = ("repeats", "description", "workload", "mirror", "gpg_key")
    changes = differences({key: value for key, value in old.items() if key not in free}, new)
    texts = record.workload_texts(experiment, run)
    if not changes and any(read_text(path, MAX_TOML_BYTES) != text for path, text in texts.items()):
        changes = "the workload is another"
    if changes:
        raise BadInput(
            f"--resume: the plan has changed: {changes}",
            "give the plan, the flags and the files that they name as they were (a run knows a file by its digest),"
            " or choose another --out",
        )


def kept(run: Run, experiment: Experiment) -> Kept:
    """The run's own images, where the cache still has them, and its own cores."""
    if len(run.info.fleets) != len(experiment.settings_by_fleet):
        raise _damaged(run, "run.json does not describe every fleet of its plan")
    cached = {image.key: image for image in cache.listing()}
    images: dict[PlannedSetting, cache.Image] = {}
    placements: dict[PlannedSetting, Placement] = {}
    usable = {cpu for core in usable_cores() for cpu in core.cpus}
    for settings, fleet in zip(experiment.settings_by_fleet, run.info.fleets, strict=True):
        try:
            placement = TypeAdapter(Placement).validate_python(fleet.placement)
        except ValidationError:
            raise _damaged(run, "run.json: placement is not valid") from None
        if not placement.guests | placement.balancer | placement.load <= usable:
            raise LabError("--resume: the host has changed: some of the run's CPUs cannot be used", _START_ANEW)
        placements |= dict.fromkeys(settings, placement)
        if image := cached.get(fleet.image.get("key", "")):
            images |= dict.fromkeys(settings, image)
    return Kept(images, placements)


def _image_digests(info: RunInfo) -> list[str | None]:
    images = [info.image, *(fleet.image for fleet in info.fleets)]
    return [image.get("digest") for image in images]


def require_same_lab(old: RunInfo, new: RunInfo) -> None:
    if _image_digests(old) != _image_digests(new):
        raise LabError("--resume: the guest image has changed", _START_ANEW)
    before = old.host | old.versions | {"accel": old.accel}
    now = new.host | new.versions | {"accel": new.accel}
    # The RAM that the kernel reports differs a little from boot to boot.
    if math.isclose(new.host["memory_mib"], old.host["memory_mib"], rel_tol=0.01):
        del now["memory_mib"]
    if changes := differences(before, now):
        raise LabError(f"--resume: the host has changed: {changes}", _START_ANEW)
