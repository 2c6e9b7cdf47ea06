"""Trying the lab's tools for real, without a guest image and without touching KSM."""

import subprocess
import tempfile
import threading
import xml.etree.ElementTree as ET
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from lab import process
from lab.errors import LabError
from lab.fleet import domain
from lab.fleet.spec import GuestSpec, Seat
from lab.host import packages, perf
from lab.host.placement import Placement
from lab.load.tools import Job, Tool
from lab.plan.choices import Accel
from lab.plan.workload import Workload
from lab.sandbox.hypervisor import connect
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
        with sandbox(image, Accel.TCG, huge_pages=False) as box, connect(box) as hypervisor:
            seat, spec = Seat(1), GuestSpec(image, Accel.TCG, workload, memory_mib=96)
            template = domain.describe(box, domain.virt_install_options(spec.accel))
            guest = ET.fromstring(domain.xml_for(template, seat, spec, placement, mergeable=False))
            for boot in guest.findall("os"):
                boot[:] = [element for element in boot if element.tag not in ("kernel", "initrd", "cmdline")]
            hypervisor.start(seat.name, ET.tostring(guest, encoding="unicode"))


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
        job = Job(f"http://127.0.0.1:{server.server_port}/", concurrency=1, seconds=1, reply_bytes=len(_REPLY))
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
