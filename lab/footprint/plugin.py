"""Compile the tracing plugin for this host's QEMU."""

import os
from pathlib import Path

from lab import process
from lab.errors import LabError
from lab.host import packages

QEMU = "qemu-system-x86_64"
SOURCE = Path(__file__).with_suffix(".c")
# Every QEMU takes a range of versions of its interface, and each range so far begins at or holds one of these.
VERSIONS = (1, 2, 7)


def build() -> bytes:
    """The plugin as a shared library, which QEMU has been seen to load."""
    packages.require(["gcc"])
    # A file without a name leaves nothing behind, however the lab ends.
    with os.fdopen(os.memfd_create("plugin"), "rb") as library:
        path = f"/proc/{os.getpid()}/fd/{library.fileno()}"
        for version in VERSIONS:
            try:
                process.run(["gcc", "-shared", "-fPIC", "-O2", f"-DVERSION={version}", "-o", path, SOURCE])
            except LabError as error:
                raise LabError(f"the plugin does not compile: {error}", packages.install_command(["gcc"])) from None
            trial = [
                QEMU,
                "-plugin",
                path,
                "-machine",
                "none",
                "-accel",
                "tcg",
                "-display",
                "none",
                "-monitor",
                "stdio",
            ]
            status, _, complaint = process.attempt(trial, timeout_s=60, feed=b"quit\n")
            if status == 0:
                return library.read()
    raise LabError(
        f"this host's QEMU cannot load the plugin that traces a guest; Fedora's takes none\n{process.tail(complaint)}",
        "trace on Debian, where a VM without KVM will do, and bring the folder here; or see the shipped trace with"
        " `ksmlab footprint show`",
    )
