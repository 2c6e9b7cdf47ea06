"""Open the user's disks for an experiment, or refuse them."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from lab.errors import LabError
from lab.fleet.spec import OwnDisk
from lab.host import packages
from lab.host.record import Host, current_host
from lab.image import user_data
from lab.image.disk_check import Contents, examine
from lab.plan.attachments import Attachment
from lab.plan.experiment import Experiment, PlannedSetting
from lab.plan.values import Firmware

log = logging.getLogger(__name__)
TOOLS = ("qemu-img", "dnsmasq", "mformat")


def require_uefi(host: Host) -> None:
    if not host.has_uefi:
        raise LabError("no UEFI firmware for QEMU is installed", packages.install_command(["qemu-img"], host))


def _examine(setting: PlannedSetting, file: Attachment, fd: int, host: Host) -> Contents:
    asked = setting.workload.spec.firmware
    contents = examine(fd, file.path, Firmware(asked) if asked else None)
    if contents.firmware is Firmware.UEFI:
        require_uefi(host)
    return contents


def check(experiment: Experiment) -> None:
    """Refuse, in a dry run, the disks that a real run would refuse."""
    host = current_host()
    for setting in experiment.settings:
        if (file := setting.serving.disk) and "qemu-img" in host.programs:
            with file.path.open("rb") as opened_file:
                _examine(setting, file, opened_file.fileno(), host)


def _open(setting: PlannedSetting, file: Attachment, files: ExitStack, host: Host) -> OwnDisk:
    user_data_file = setting.serving.user_data
    fd = files.enter_context(file.path.open("rb")).fileno()
    contents = _examine(setting, file, fd, host)
    data = user_data.read(user_data_file.path) if user_data_file else None
    size_mib = contents.virtual_bytes >> 20
    log.info(f"reading {file.path}: {contents.format}, {size_mib:,} MiB, boots by {contents.firmware.upper()}")
    for attachment in filter(None, (file, user_data_file)):
        attachment.remember()
    log.info(f"its name in the run is {file.name}, the start of its SHA-256")
    return OwnDisk(file, fd, contents.format, contents.virtual_bytes, contents.firmware, data)


@contextmanager
def opened(experiment: Experiment, host: Host) -> Iterator[dict[PlannedSetting, OwnDisk]]:
    """Keep each setting's disk open during the block. The caller must have custody of KSM."""
    with ExitStack() as files:
        disks: dict[object, OwnDisk] = {}
        by_setting = {}
        for setting in experiment.settings:
            if file := setting.serving.disk:
                key = (file, setting.serving.user_data, setting.workload.spec.firmware)
                if key not in disks:
                    disks[key] = _open(setting, file, files, host)
                by_setting[setting] = disks[key]
        yield by_setting
