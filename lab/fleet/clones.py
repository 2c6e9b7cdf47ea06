"""What copies of a user's disk need around them: an overlay and a NoCloud seed each, and a DHCP server."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lab import interrupts, paths, process
from lab.errors import LabError
from lab.fleet.spec import Layout, OwnDisk, Slot
from lab.host import procfs, sysfs
from lab.host.record import current_host
from lab.plan.attachments import Stamp
from lab.plan.values import Firmware
from lab.sandbox import mounts
from lab.sandbox.namespaces import BRIDGE, LAB, OWN_ADDRESS, Sandbox, qemu_user
from lab.sandbox.templates import render

# As seen from inside the sandbox.
BASE = f"{LAB}/disk"
OVERLAYS = f"{LAB}/overlays"
_DHCP_LOG = f"{LAB}/dnsmasq.log"
# Each VM needs this much free disk space, and together they must leave the floor to the host.
OVERLAY_MIB = 256
FLOOR_MIB = 256
MORE_ROOM = "free some space, or point KSMLAB_CACHE at a larger disk"
_HERE = Path(__file__).parent
# OVMF from 202505 on no longer falls back to a shell of its own. Its packages have one as a file, for the seed to boot.
_UEFI_SHELLS = (Path("/usr/share/efi-shell-x64/shellx64.efi"), Path("/usr/share/edk2/ovmf/Shell.efi"))


def scratch() -> Path:
    """Only whoever has custody of KSM uses it. A private kernel shares the cache with its host, but not the lock."""
    if current_host().facts["private_kernel"]:
        return paths.image_cache() / "private-kernel" / f"overlays-{procfs.boot_id()}"
    return paths.image_cache() / "overlays"


def remove_overlays() -> None:
    shutil.rmtree(scratch(), ignore_errors=True)


class Clones:
    def __init__(self, box: Sandbox, disk: OwnDisk, folder: Path) -> None:
        self._box = box
        self._disk = disk
        self._folder = folder
        # Where the DHCP log stood when the VM in each slot started.
        self._log_start: dict[Slot, int] = {}

    def require_sound(self) -> None:
        """Refuse if the user's disk has changed or the host's is nearly full. This is cheap enough for a load."""
        if Stamp.of(os.fstat(self._disk.fd)) != self._disk.file.stamp:
            raise LabError(
                f"disk: something else has written to {self._disk.file.path} since the lab read it",
                "give the lab a copy that nothing else uses",
            )
        if shutil.disk_usage(self._folder).free >> 20 < FLOOR_MIB:
            raise LabError(f"the VMs' writes have left under {FLOOR_MIB} MiB free in {scratch().parent}", MORE_ROOM)

    def _make_seed(self, slot: Slot, seed: Path) -> None:
        contents = {
            "meta-data": f"instance-id: ksmlab-{slot.name}\nlocal-hostname: {slot.name}\n".encode(),
            "user-data": self._disk.user_data or b"#cloud-config\n{}\n",
            "startup.nsh": (_HERE / "startup.nsh").read_bytes(),
        }
        process.run(["mformat", "-C", "-T", "8192", "-h", "2", "-s", "32", "-v", "CIDATA", "-i", seed, "::"])
        if self._disk.firmware is Firmware.UEFI and (shell := next(filter(Path.exists, _UEFI_SHELLS), None)):
            process.run(["mmd", "-i", seed, "::EFI", "::EFI/BOOT"])
            contents["EFI/BOOT/BOOTX64.EFI"] = shell.read_bytes()
        for name, data in contents.items():
            process.run(["mcopy", "-i", seed, "-", f"::{name}"], feed=data)

    @contextmanager
    def files_for(self, slot: Slot) -> Iterator[None]:
        """Make a VM's overlay and seed. They are unlinked once QEMU has them open, so they go however the VM ends."""
        self.require_sound()
        overlay, seed = (self._folder / f"{slot.name}.{suffix}" for suffix in ("qcow2", "seed"))
        try:
            backing = ("-u", "-b", BASE, "-F", self._disk.format)
            process.run(["qemu-img", "create", "-f", "qcow2", *backing, overlay, str(self._disk.virtual_bytes)])
            self._make_seed(slot, seed)
            for file in (overlay, seed):
                os.chown(file, *qemu_user())
            self._log_start[slot] = len(self._dhcp_log())
            yield
        finally:
            for file in self._folder.glob(f"{slot.name}.*"):
                file.unlink()

    def _dhcp_log(self) -> str:
        return sysfs.text_of(self._box.path(_DHCP_LOG))

    def has_address(self, slot: Slot) -> bool:
        return f"DHCPACK({BRIDGE}) {slot.address} {slot.mac}" in self._dhcp_log()[self._log_start[slot] :]


def _start_dhcp(box: Sandbox, layout: Layout) -> None:
    slots = [slot for pool in range(layout.pools) for slot in layout.slots_of(pool)]
    box.path(f"{LAB}/dnsmasq.conf").write_text(
        render(_HERE / "dnsmasq.conf.j2", bridge=BRIDGE, address=OWN_ADDRESS, log=_DHCP_LOG, slots=slots)
    )
    # It leaves for the background, and ends with the sandbox.
    process.run([*box.enter(mounts=True), "dnsmasq", f"--conf-file={LAB}/dnsmasq.conf"])


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Overlays hold the guests' data, so on the host only root may enter."""
    with interrupts.Cleanup() as cleanup:
        cleanup.callback(remove_overlays)
        scratch().mkdir(0o700, parents=True, exist_ok=True)
        folder = scratch() / "fleet"
        folder.mkdir(exist_ok=True)
        folder.chmod(0o711)
        yield folder


def set_up(box: Sandbox, disk: OwnDisk, layout: Layout, folder: Path) -> Clones:
    with mounts.read_only(disk.fd, disk.file.path) as base, mounts.writable(folder) as overlays:
        mounts.attach(box, base, BASE)
        mounts.attach(box, overlays, OVERLAYS)
    _start_dhcp(box, layout)
    return Clones(box, disk, folder)
