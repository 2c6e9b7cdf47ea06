"""Each requirement of a sweep, met or not, with what mends it. If all are met, a sweep starts."""

import subprocess
import tempfile
import threading
import xml.etree.ElementTree as ET
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from lab import process
from lab.control import checks, custody, journal
from lab.errors import LabError
from lab.fleet import domain
from lab.fleet.accelerator import KVM_FIX, should_have_kvm
from lab.fleet.spec import GuestSpec, Slot
from lab.host import memory, packages, perf, procfs
from lab.host.ksm import Ksm
from lab.host.managers import boot_files
from lab.host.smt import Smt
from lab.host.topology import Placement
from lab.image import cache
from lab.image.installers import rehearse
from lab.image.recipe import make_recipe
from lab.load.tools import TOOLS, LoadSpec, Tool
from lab.plan.costs import ram_needed_mib
from lab.plan.experiment import Experiment
from lab.plan.values import Accel
from lab.plan.workload import Workload
from lab.rig import disks, preparation
from lab.sandbox.hypervisor import Hypervisor, bindings
from lab.sandbox.namespaces import sandbox

_REPLY = b"ksmlab\n"


def start_an_empty_guest(workload: Workload, placement: Placement) -> None:
    """The sandbox and libvirtd start, virt-install describes a guest, and QEMU takes it with nothing to boot."""
    with tempfile.TemporaryDirectory() as name:
        image = Path(name)
        image.chmod(0o755)
        for file in ("kernel", "initrd", "root.img"):
            (image / file).write_bytes(bytes(4096))
            (image / file).chmod(0o644)
        with sandbox(image, Accel.TCG, huge_pages=False) as box:
            hypervisor = Hypervisor(box)
            slot, spec = Slot(1), GuestSpec(image, Accel.TCG, workload, memory_mib=96)
            template = domain.describe(box, domain.virt_install_options(spec.accel))
            guest = ET.fromstring(domain.xml_for(template, slot, spec, placement, mergeable=False))
            for boot in guest.findall("os"):
                boot[:] = [element for element in boot if element.tag not in ("kernel", "initrd", "cmdline")]
            hypervisor.start(slot.name, ET.tostring(guest, encoding="unicode"))


def pack_a_folder() -> None:
    """As an image build ends."""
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
        """A timed load abandons its last request."""


def load_a_page(tool: Tool) -> None:
    """A second of load on loopback, read as a sweep would read it."""
    packages.require([tool.name])
    with _Server(("127.0.0.1", 0), _Page) as server, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        job = LoadSpec(f"http://127.0.0.1:{server.server_port}/", concurrency=1, seconds=1, reply_bytes=len(_REPLY))
        command = tool.command(job)
        for name, text in command.files.items():
            Path(folder, name).write_text(text)
        try:
            status, output, _ = process.attempt(
                command.argv, timeout_s=job.timeout_s, cwd=folder, env={"HOME": "."}, stderr=subprocess.STDOUT
            )
        finally:
            server.shutdown()
    if problems := tool.read(job, status, output).problems:
        raise LabError(f"{tool.name} does not work: {problems[0]}", packages.install_command([tool.name]))


def count_events() -> None:
    packages.require(["perf"])
    if not perf.available():
        said = process.attempt(["perf", "stat", "-e", "page-faults", "true"], timeout_s=60)[2]
        raise LabError(
            f"perf is installed but counts nothing\n{process.tail(said, 3)}", packages.install_command(["perf"])
        )


@dataclass(frozen=True)
class Requirement:
    name: str
    met: bool
    # False for what only some sweeps need.
    required: bool
    detail: str | None = None
    fix: str | None = None


def _check(name: str, check: Callable[[], object], *, required: bool = True) -> Requirement:
    try:
        check()
    except LabError as error:
        return Requirement(name, False, required, error.message, error.fix or "sudo make setup")
    except OSError as error:
        return Requirement(name, False, required, str(error), "sudo make setup")
    return Requirement(name, True, required)


def _idle() -> None:
    checks.root()
    with custody.lock():
        if journal.load():
            raise LabError("a killed run left the host's settings changed", "sudo ksmlab restore")


def _nobody_else() -> None:
    checks.root()
    checks.ksmd_visible()
    checks.no_foreign_memory(memory.mergeable(procfs.pids()))


def examine(experiment: Experiment) -> Iterator[Requirement]:
    plan, cell = experiment.plan, experiment.cells[0]
    recipe = make_recipe(plan, cell.workload)
    image = cache.find(recipe)

    def image_built() -> None:
        if image is None:
            raise LabError("not built yet; the first sweep builds it", "sudo ksmlab image build")

    def kvm_boots() -> None:
        preparation.require_tools()
        if image is None:
            raise LabError("not tried: only booting a guest can tell, and there is no image", "sudo ksmlab image build")
        with custody.lock():
            found = preparation.try_kvm(cell, image)
        if found.accel is not Accel.KVM:
            result = "a sweep needs --accel tcg" if should_have_kvm() else "sweeps will be emulated"
            raise LabError(f"{found.reason}; {result}", KVM_FIX)

    placement = partial(preparation.placement_for, cell)

    def guest_starts() -> None:
        preparation.require_tools()
        # Or it would disturb a sweep that is measuring.
        with custody.lock():
            if image is None:
                start_an_empty_guest(cell.workload.spec, placement())
            else:
                preparation.serve_a_page(cell, image, placement())

    def enough_ram() -> None:
        checks.enough_ram(ram_needed_mib([cell], experiment.pools, preparation.this_host().likely_accel(plan)))

    def nothing_sets_ksm() -> None:
        if files := boot_files():
            raise LabError(
                f"KSM is set from {', '.join(map(str, files))}. A sweep puts those settings back when it ends",
                "nothing, but a package upgrade during a sweep can apply them again, which invalidates a measurement",
            )

    yield _check("root", checks.root)
    yield _check("an x86-64 host", checks.x86_64)
    yield _check("KSM in the kernel", lambda: checks.ksm_writable(Ksm()))
    for program in packages.in_group("core", plan.guest):
        trial = partial(load_a_page, TOOLS[program]) if program in TOOLS else partial(packages.require, [program])
        yield _check(program, trial)
    yield _check("libvirt's Python bindings", bindings)
    yield _check("no ksmtuned", checks.no_ksmtuned)
    yield _check("no other mergeable memory", _nobody_else)
    yield _check("no other run, no journal left", _idle)
    yield _check(f"{plan.cores} cores under one cache", placement)
    yield _check("disk for the image", cache.require_room, required=image is None)
    yield _check("disk for the results", lambda: checks.room_for_results(Path("results"), plan.measurements))
    if image is None:
        yield _check(f"the {plan.guest} packages can be fetched", partial(rehearse, recipe))
        yield _check("an image can be packed", pack_a_folder)
    yield _check(f"the {plan.guest} image", image_built, required=False)
    yield _check("KVM boots a guest", kvm_boots, required=image is not None and should_have_kvm())
    yield _check(f"virt-install describes a guest, and it {'serves a page' if image else 'starts'}", guest_starts)
    yield _check(f"RAM for {max(plan.vms)} guests", enough_ram)
    yield _check("KSM is not set from tmpfiles.d", nothing_sets_ksm, required=False)
    yield _check("SMT can be switched (for --smt)", Smt().require_switchable, required=False)
    yield _check("transparent huge pages", checks.huge_pages_possible, required=False)
    yield _check("perf (for CPU counters)", count_events, required=False)
    for tool in ("siege", "wrk"):
        yield _check(f"{tool} (for --tool)", partial(load_a_page, TOOLS[tool]), required=False)
    yield _check("qemu-img, dnsmasq and mtools (for --disk)", partial(packages.require, disks.TOOLS), required=False)
    yield _check("UEFI firmware (for --disk)", disks.require_uefi, required=False)
    yield _check("ssh (for --load-host)", partial(packages.require, ["ssh"]), required=False)
