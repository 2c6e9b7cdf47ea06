"""The connection to the sandbox's own libvirtd. The host's qemu:///system is never opened."""

import importlib
import json
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from lab import process
from lab.errors import FleetError, LabError
from lab.host import sysfs
from lab.sandbox.namespaces import LAB, Sandbox, SandboxFailed

T = TypeVar("T")
TIMEOUT_S = 300
_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
_SYSTEM_PACKAGES = ("/usr/lib/python3/dist-packages", f"/usr/lib64/python{_VERSION}/site-packages")


def bindings(module: str = "libvirt") -> ModuleType:
    """libvirt-python, from this environment or else the distribution's, which virt-install brings along."""
    original_path = list(sys.path)
    sys.path += [folder for folder in _SYSTEM_PACKAGES if Path(folder, "libvirt.py").exists()]
    try:
        return importlib.import_module(module)
    except ImportError:
        raise LabError(
            f"the libvirt bindings for Python {_VERSION} are missing",
            "install python3-libvirt and ksmlab with the system's Python, or install ksmlab with its [libvirt] extra",
        ) from None
    finally:
        sys.path[:] = original_path


class Hypervisor:
    """Starts and stops VMs, and asks their QEMUs.

    It has no close(), which would free the connection under calls still in flight. The bindings close it after them.
    """

    def __init__(self, box: Sandbox) -> None:
        self.box = box
        self._libvirt = bindings()
        # The bindings would print each error as well as raise it.
        self._libvirt.registerErrorHandler(lambda _context, _error: None, None)
        try:
            process.wait_for("the lab's libvirtd to listen", box.libvirtd_listens, timeout_s=60)
            self._connection = self._call("connect", lambda: self._libvirt.open(box.uri))
        except LabError as error:
            log = sysfs.text_of(box.path(f"{LAB}/libvirtd.log"))
            raise SandboxFailed(f"{error}\n{process.tail(log)}", "run `ksmlab doctor`") from None

    def _call(self, what: str, call: Callable[[], T]) -> T:
        """Make a call to libvirt with a deadline. `what` completes "libvirt could not ..." if it fails."""
        logging.getLogger(__name__).debug("libvirt: %s", what)
        try:
            return process.within(f"libvirt to {what}", call, timeout_s=TIMEOUT_S)
        except (self._libvirt.libvirtError, LabError) as error:
            raise FleetError(f"libvirt could not {what}: {error}", "run `ksmlab doctor`") from None

    def start(self, name: str, xml: str) -> tuple[Any, int]:
        """Boot a transient domain; return it and its QEMU's PID on the host."""
        domain = self._call(f"start {name}", lambda: self._connection.createXML(xml))
        pid = sysfs.optional_int(self.box.path(f"/run/libvirt/qemu/{name}.pid"))
        if pid is None:
            raise FleetError(f"{name} died as it started")
        return domain, self.box.host_pid(pid)

    def ask_qemu(self, name: str, domain: Any, command: str, **arguments: object) -> Any:
        """A QMP command's result; None if this QEMU refuses it."""
        monitor = bindings("libvirt_qemu")
        request = json.dumps({"execute": command, "arguments": arguments})
        answer = self._call(f"reach {name}'s QEMU", lambda: monitor.qemuMonitorCommand(domain, request, 0))
        return json.loads(answer).get("return")

    def stop(self, name: str, domain: Any) -> None:
        """End a VM at once. One that has ended already is no error."""

        def destroy() -> None:
            try:
                domain.destroy()
            except self._libvirt.libvirtError as error:
                already_gone = (self._libvirt.VIR_ERR_NO_DOMAIN, self._libvirt.VIR_ERR_OPERATION_INVALID)
                if error.get_error_code() not in already_gone:
                    raise

        self._call(f"stop {name}", destroy)
