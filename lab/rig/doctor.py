"""Each requirement of a sweep, met or not, with what mends it. If all are met, a sweep starts."""

import os
import tempfile
import threading
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from lab import process
from lab.control import checks, custody, journal
from lab.errors import LabError
from lab.fleet import domain
from lab.fleet.accelerator import KVM_FIX
from lab.fleet.spec import GuestSpec, Slot
from lab.host import packages, perf
from lab.host.record import Host, current_host, read_host
from lab.host.topology import Placement
from lab.image.cache import Image
from lab.image.installers import rehearse
from lab.image.recipe import make_recipe
from lab.load.generator import run_here
from lab.load.tools import TOOLS, LoadSpec, Tool
from lab.plan.experiment import Experiment, PlannedSetting
from lab.plan.values import Accel
from lab.plan.workload import Workload
from lab.results.finding import RESULTS
from lab.rig import disks, preparation, requirements
from lab.rig.requirements import Check
from lab.sandbox.hypervisor import Hypervisor
from lab.sandbox.namespaces import sandbox

_REPLY = b"ksmlab\n"


def start_an_empty_guest(workload: Workload, placement: Placement) -> None:
    """Check, without an image, that the sandbox and libvirtd start and that QEMU accepts virt-install's VM."""
    with tempfile.TemporaryDirectory() as name:
        image = Path(name)
        image.chmod(0o755)
        for file in ("kernel", "initrd", "root.img"):
            (image / file).write_bytes(bytes(4096))
            (image / file).chmod(0o644)
        with sandbox(image, Accel.TCG, huge_pages=False) as box:
            hypervisor = Hypervisor(box)
            slot = Slot(1)
            spec = GuestSpec(image, Accel.TCG, workload, memory_mib=96)
            template = domain.describe(box, domain.virt_install_options(spec.accel))
            description = ET.fromstring(domain.xml_for(template, slot, spec, placement, mergeable=False))
            for boot in description.findall("os"):
                boot[:] = [element for element in boot if element.tag not in ("kernel", "initrd", "cmdline")]
            hypervisor.start(slot.name, ET.tostring(description, encoding="unicode"))


def pack_a_folder() -> None:
    """Try the programs that pack a folder at the end of an image build."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "root").mkdir()
        process.run(["mke2fs", "-q", "-t", "ext4", "-d", folder / "root", folder / "root.img", "4M"])
        process.run(["cpio", "--create", "--format=newc", "--file", "initrd"], feed=b"root\n", cwd=folder)
        for packer in ("xz", "zstd"):
            process.run([packer, "--keep", "--quiet", "initrd"], cwd=folder)


class _Page(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Length", str(len(_REPLY)))
        self.end_headers()
        self.wfile.write(_REPLY)

    def log_message(self, format: str, *args: object) -> None:
        pass


class _Server(ThreadingHTTPServer):
    def handle_error(self, request: object, client_address: object) -> None:
        """Stay quiet, because a timed load abandons its last request."""


def load_a_page(tool: Tool) -> None:
    """Run the tool for a second on loopback, and read its output as a sweep would."""
    packages.require([tool.name])
    with _Server(("127.0.0.1", 0), _Page) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        job = LoadSpec(f"http://127.0.0.1:{server.server_port}/", concurrency=1, seconds=1, reply_bytes=len(_REPLY))
        try:
            problems = run_here(tool, job).reading.problems
        finally:
            server.shutdown()
    if problems:
        raise LabError(f"{tool.name} does not work: {problems[0]}", packages.install_command([tool.name]))


def count_events() -> None:
    packages.require(["perf"])
    if not perf.available():
        stderr = process.attempt(["perf", "stat", "-e", "page-faults", "true"])[2]
        raise LabError(
            f"perf is installed but counts nothing\n{process.tail(stderr, 3)}", packages.install_command(["perf"])
        )


def _judge(check: Check) -> dict[str, Any]:
    """Run a check, and return its line of `doctor --json`."""
    detail = None
    fix = None
    try:
        check.test()
    except (LabError, OSError) as error:
        detail = str(error)
        fix = getattr(error, "fix", None) or "as root: scripts/setup.sh"
    return {"name": check.name, "met": detail is None, "required": check.required, "detail": detail, "fix": fix}


def _idle(host: Host) -> None:
    checks.root()
    with custody.lock():
        if journal.load():
            raise LabError("a killed run left the host's settings changed", f"{host.sudo}ksmlab restore")


def _program(name: str, purpose: str = "", *, required: bool = False) -> Check:
    test = partial(load_a_page, TOOLS[name]) if name in TOOLS else partial(packages.require, [name])
    return Check(name + purpose, test, required)


def _trials_with_guests(setting: PlannedSetting, image: Image | None, host: Host) -> Iterator[Check]:
    """Yield the checks that need the image or start a VM."""
    guest = setting.plan.guest

    def image_built() -> None:
        if image is None:
            raise LabError("not built yet; the first sweep builds it", f"{host.sudo}ksmlab image build")

    def kvm_boots() -> None:
        preparation.require_tools(host)
        if image is None:
            raise LabError(
                "not tried: only booting a VM can tell, and there is no image", f"{host.sudo}ksmlab image build"
            )
        with custody.lock():
            trial = preparation.try_kvm(setting, image, host)
        if trial.accel is not Accel.KVM:
            result = "a sweep needs --accel tcg" if host.should_have_kvm else "sweeps will be emulated"
            raise LabError(f"{trial.reason}; {result}", KVM_FIX)

    def guest_starts() -> None:
        preparation.require_tools(host)
        placement = requirements.placement_for(setting, host)
        # The lock keeps this VM from disturbing a sweep that is measuring.
        with custody.lock():
            if image is None:
                start_an_empty_guest(setting.workload.spec, placement)
            else:
                # The host is read anew, to take in the result of the trial of KVM.
                preparation.serve_a_page(setting, image, placement, read_host())

    if image is None:
        yield Check(
            f"the {guest} packages can be fetched", partial(rehearse, make_recipe(setting.plan, setting.workload))
        )
        yield Check("an image can be packed", pack_a_folder)
    yield Check(f"the {guest} image", image_built, required=False)
    yield Check("KVM boots a VM", kvm_boots, required=image is not None and host.should_have_kvm)
    yield Check(f"virt-install describes a VM, and it {'serves a page' if image else 'starts'}", guest_starts)


def checks_and_trials(experiment: Experiment, host: Host, image: Image | None) -> Iterator[Check]:
    """The table that a sweep goes through, with a line for each program, and with the trials where they belong."""
    setting = experiment.settings[0]
    # Until a VM has booted with KVM, the RAM must do for the emulator, which needs more.
    in_doubt = replace(host, kvm_trial=host.kvm_trial or {"accel": Accel.TCG})
    yield Check("root", checks.root)
    for check in requirements.table(experiment, in_doubt, [] if image else [setting], RESULTS):
        if check.name == requirements.PROGRAMS:
            yield from (_program(name, required=True) for name in packages.in_group("core"))
            yield from (_program(name, required=not image) for name in packages.in_group(setting.plan.guest))
        elif check.name == requirements.ALONE and os.geteuid() != 0:
            # Only root sees everyone's memory, so for other users this line fails for lack of root.
            yield Check(check.name, checks.root)
        else:
            yield check
        if check.name == requirements.ALONE:
            yield Check("no other run, no journal left", partial(_idle, host))
        if check.name == requirements.ROOM_FOR_RESULTS:
            yield from _trials_with_guests(setting, image, host)
    yield Check("perf (for CPU counters)", count_events, required=False)
    yield _program("siege", " (for --tool)")
    yield _program("wrk", " (for --tool)")
    yield Check("qemu-img, dnsmasq and mtools (for --disk)", partial(packages.require, disks.TOOLS), required=False)
    yield Check("UEFI firmware (for --disk)", partial(disks.require_uefi, host), required=False)
    yield _program("ssh", " (for --load-host)")


def examine(experiment: Experiment) -> Iterator[dict[str, Any]]:
    return map(_judge, checks_and_trials(experiment, current_host(), preparation.cached_image(experiment.settings[0])))
