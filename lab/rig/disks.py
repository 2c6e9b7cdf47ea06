"""Open the user's disks for an experiment, or refuse them."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from lab.control import checks
from lab.errors import BadInput, LabError
from lab.fleet import clones
from lab.fleet.spec import OwnDisk
from lab.host import packages
from lab.image.disk_check import examine
from lab.plan.attachments import Attachment
from lab.plan.experiment import Cell, Experiment
from lab.plan.files import read_text
from lab.plan.values import Firmware

log = logging.getLogger(__name__)
TOOLS = ("qemu-img", "dnsmasq", "mformat")
MAX_USER_DATA_BYTES = 1 << 20
# cloud-init ignores, without a word, user data that begins with anything else.
_STARTS = ("#cloud-", "#!", "#include", "#part-handler", "## template:", "content-type:", "mime-version:", "from ")
_GZIP = b"\x1f\x8b"


def read_user_data(path: Path) -> bytes:
    text = read_text(path, MAX_USER_DATA_BYTES).lstrip()
    if (data := path.read_bytes()).startswith(_GZIP):
        return data
    if not text.lower().startswith(_STARTS):
        raise BadInput(
            f"user_data: cloud-init would ignore {path}, since its first line does not say what it is",
            "begin it with the line #cloud-config, or a script with #!/bin/sh",
        )
    return text.encode()


def require_uefi() -> None:
    """libvirt chooses the firmware from these descriptions."""
    files = (file for folder in ("/usr/share", "/etc") for file in Path(folder).glob("qemu/firmware/*.json"))
    if not any('"x86_64"' in file.read_text() for file in files):
        raise LabError("no UEFI firmware for QEMU is installed", packages.install_command(["qemu-img"]))


def _open(cell: Cell, file: Attachment, files: ExitStack) -> OwnDisk:
    asked, extra = cell.workload.spec.firmware, cell.serving.user_data
    fd = files.enter_context(file.path.open("rb")).fileno()
    found = examine(fd, file.path, Firmware(asked) if asked else None)
    if found.firmware is Firmware.UEFI:
        require_uefi()
    user_data = read_user_data(extra.path) if extra else None
    log.info(
        f"reading {file.path}: {found.format}, {found.virtual_bytes >> 20:,} MiB, boots by {found.firmware.upper()}"
    )
    for one in filter(None, (file, extra)):
        one.remember()
    log.info(f"its name in the run is {file.name}, the start of its SHA-256")
    return OwnDisk(file, fd, found.format, found.virtual_bytes, found.firmware, user_data)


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
