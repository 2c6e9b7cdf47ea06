"""What a run stores of its experiment and its lab."""

from dataclasses import asdict
from pathlib import Path

from pydantic import JsonValue

from lab.fleet.domain import KERNEL_ARGS
from lab.host import facts
from lab.image.cache import digest_of
from lab.plan.experiment import Experiment
from lab.plan.model import PRIVATE_KEYS
from lab.results import files
from lab.results.files import PRIVATE, scrub
from lab.results.run import FleetInfo, RunInfo
from lab.rig.preparation import Lab


def workload_copy(folder: Path, name: str | None) -> Path:
    """`name` is for a run that varies the workload."""
    return folder / ("workload.toml" if name is None else f"workloads/{name}.toml")


def workload_texts(experiment: Experiment, folder: Path) -> dict[Path, str]:
    varies = "workload" in experiment.plan.vary
    return {
        workload_copy(folder, cell.workload.name if varies else None): cell.workload.text for cell in experiment.cells
    }


def keep_workloads(experiment: Experiment, folder: Path) -> None:
    for path, text in workload_texts(experiment, folder).items():
        files.make_folder(path.parent)
        files.replace(path, text.encode())


def shareable(experiment: Experiment) -> dict[str, JsonValue]:
    """The plan without paths and private values."""
    values = experiment.plan.model_dump(mode="json")
    names = list(dict.fromkeys(cell.workload.name for cell in experiment.cells))
    values["workload"] = names[0]
    if "workload" in values["vary"]:
        values["vary"]["workload"] = names
    return values | {key: PRIVATE for key in PRIVATE_KEYS if values[key] is not None}


def _fleets(lab: Lab) -> list[FleetInfo]:
    # Hashed afresh: the digest must be that of the files that boot.
    digests = {folder: digest_of(folder) for folder in {image.folder for image in lab.images.values()}}
    fleets = []
    for cell, *_ in lab.experiment.cells_by_fleet:
        image, placement = lab.images[cell], lab.placements[cell]
        fleets.append(
            FleetInfo(
                levels=cell.fleet_levels,
                image=image.model_dump() | {"digest": digests[image.folder]},
                placement={k: sorted(v) if isinstance(v, frozenset) else v for k, v in asdict(placement).items()},
                caches_kib=facts.caches_kib(min(placement.guests)),
                kernel_args=f"{KERNEL_ARGS} {cell.plan.kernel_args}".strip(),
                memory_mib=cell.memory_mib,
                balancer_merged=lab.experiment.merges_balancer(cell),
            )
        )
    return fleets


def describe(lab: Lab, tool_versions: dict[str, str | None]) -> RunInfo:
    experiment, fleets = lab.experiment, _fleets(lab)
    return RunInfo(
        plan=shareable(experiment),
        contrast=experiment.contrast,
        seed=experiment.seed,
        measurements=experiment.plan.measurements,
        accel=lab.acceleration.accel,
        accel_reason=scrub(lab.acceleration.reason),
        pairing_reason=experiment.pairing_reason,
        host=dict(facts.host_facts(lab.placements[lab.cell].guests)),
        versions=facts.tool_versions() | tool_versions,
        image=fleets[0].image,
        placement=fleets[0].placement,
        kernel_args=fleets[0].kernel_args,
        fleets=fleets,
        ksm_found=lab.custody.found.ksm,
    )
