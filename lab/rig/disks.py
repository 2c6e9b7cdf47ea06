"""Open the user's disks for an experiment, or refuse them."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from lab import process
from lab.control import checks
from lab.errors import LabError
from lab.fleet import clones
from lab.fleet.spec import OwnDisk
from lab.host import packages
from lab.image import user_data
from lab.image.disk_check import Contents, examine
from lab.plan.attachments import Attachment
from lab.plan.experiment import Cell, Experiment
from lab.plan.values import Firmware

log = logging.getLogger(__name__)
TOOLS = ("qemu-img", "dnsmasq", "mformat")


def require_uefi() -> None:
    """libvirt chooses the firmware from these descriptions."""
    files = (file for folder in ("/usr/share", "/etc") for file in Path(folder).glob("qemu/firmware/*.json"))
    if not any('"x86_64"' in file.read_text() for file in files):
        raise LabError("no UEFI firmware for QEMU is installed", packages.install_command(["qemu-img"]))


def _examine(cell: Cell, file: Attachment, fd: int) -> Contents:
    asked = cell.workload.spec.firmware
    return examine(fd, file.path, Firmware(asked) if asked else None)


def check(experiment: Experiment) -> None:
    """For a dry run: refuse the disks that a real one would."""
    for cell in experiment.cells:
        if (file := cell.serving.disk) and process.which("qemu-img"):
            with file.path.open("rb") as opened_file:
                _examine(cell, file, opened_file.fileno())


def _open(cell: Cell, file: Attachment, files: ExitStack) -> OwnDisk:
    extra, fd = cell.serving.user_data, files.enter_context(file.path.open("rb")).fileno()
    found = _examine(cell, file, fd)
    if found.firmware is Firmware.UEFI:
        require_uefi()
    data = user_data.read(extra.path) if extra else None
    log.info(
        f"reading {file.path}: {found.format}, {found.virtual_bytes >> 20:,} MiB, boots by {found.firmware.upper()}"
    )
    for one in filter(None, (file, extra)):
        one.remember()
    log.info(f"its name in the run is {file.name}, the start of its SHA-256")
    return OwnDisk(file, fd, found.format, found.virtual_bytes, found.firmware, data)


@contextmanager
def opened(experiment: Experiment) -> Iterator[dict[Cell, OwnDisk]]:
    """For whoever has custody of KSM."""
    clones.remove_overlays()
    wanted = {cell: cell.serving.disk for cell in experiment.cells if cell.serving.disk}
    if wanted:
        packages.require(TOOLS)
        needed_mib = experiment.pools * max(experiment.plan.vms) * clones.OVERLAY_MIB + clones.FLOOR_MIB
        checks.enough_disk(clones.scratch(), needed_mib, clones.MORE_ROOM)
    with ExitStack() as files:
        disks: dict[object, OwnDisk] = {}
        by_cell = {}
        for cell, file in wanted.items():
            key = (file, cell.serving.user_data, cell.workload.spec.firmware)
            by_cell[cell] = disks[key] = disks.get(key) or _open(cell, file, files)
        yield by_cell
