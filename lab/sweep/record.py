"""What a run stores of its experiment and its lab."""

import tomllib
from collections.abc import Set
from dataclasses import asdict
from pathlib import Path

import tomli_w

from lab.fleet.domain import KERNEL_ARGS
from lab.fleet.spec import OwnDisk
from lab.host import facts
from lab.image.cache import digest_of
from lab.plan import attachments, forms
from lab.plan.experiment import Experiment, PlannedSetting
from lab.results import files
from lab.results.files import scrub
from lab.results.info import FleetInfo, RunInfo
from lab.results.run import Run
from lab.rig.preparation import Lab


def _without_paths(setting: PlannedSetting) -> str:
    """The workload as it was written; or, if it names files, with their digests in their place."""
    values = tomllib.loads(setting.workload.text)
    digests = {key: getattr(setting.serving, key).name for key in attachments.KEYS if key in values}
    return tomli_w.dumps(values | digests) if digests else setting.workload.text


def workload_texts(experiment: Experiment, run: Run) -> dict[Path, str]:
    return {
        run.workload_copy(setting.workload.name): _without_paths(setting) for setting in reversed(experiment.settings)
    }


def keep_workloads(experiment: Experiment, run: Run) -> None:
    for path, text in workload_texts(experiment, run).items():
        files.make_folder(path.parent)
        files.replace(path, text.encode())


def _disk(setting: PlannedSetting, disk: OwnDisk) -> dict[str, str | int | None]:
    return {
        "sha256": disk.file.sha256,
        "format": disk.format,
        "firmware": disk.firmware.value,
        "virtual_mib": disk.virtual_bytes >> 20,
        "user_data_sha256": setting.serving.user_data.sha256 if setting.serving.user_data else None,
    }


def _fleets(lab: Lab) -> list[FleetInfo]:
    # Hashed afresh: the digest must be that of the files that boot.
    digests = {folder: digest_of(folder) for folder in {image.folder for image in lab.images.values()}}
    fleets = []
    for setting, *_ in lab.experiment.settings_by_fleet:
        image = lab.images[setting]
        placement = lab.placements[setting]
        # A cached image is named after the first workload that it was built for, which may be a copy of this one.
        corrections = {"digest": digests[image.folder], "workload": setting.serving.image_workload.name}
        cpus = {part: sorted(value) if isinstance(value, Set) else value for part, value in asdict(placement).items()}
        fleets.append(
            FleetInfo(
                levels=setting.fleet_levels,
                image=image.model_dump() | corrections,
                placement=cpus,
                caches_kib=lab.custody.host.facts_for(placement.guests)["caches_kib"],
                kernel_args=f"{KERNEL_ARGS} {setting.plan.kernel_args}".strip(),
                memory_mib=setting.memory_mib,
                balancer_merged=lab.experiment.merges_balancer(setting),
                disk=_disk(setting, lab.disks[setting]) if setting in lab.disks else None,
            )
        )
    return fleets


def describe(lab: Lab, tool_versions: dict[str, str | None]) -> RunInfo:
    experiment = lab.experiment
    fleets = _fleets(lab)
    return RunInfo(
        commit=facts.commit(),
        plan=forms.stored(experiment),
        contrast=experiment.contrast,
        seed=experiment.seed,
        measurements=None if experiment.finds_the_wall else experiment.plan.measurements,
        accel=lab.acceleration.accel,
        accel_reason=scrub(lab.acceleration.reason),
        pairing_reason=experiment.pairing_reason,
        host=lab.custody.host.facts_for(lab.placements[lab.setting].guests),
        versions=facts.tool_versions() | tool_versions,
        image=fleets[0].image,
        placement=fleets[0].placement,
        kernel_args=fleets[0].kernel_args,
        fleets=fleets,
        ksm_found=lab.custody.found.ksm,
        finished=False,
    )
