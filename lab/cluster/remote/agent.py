"""Where the Ansible module `ksmlab` enters the lab. Inspecting runs on Python 3.9; the rest needs 3.11."""

from __future__ import annotations

import sys
from typing import Any

from lab.cluster.remote import require_root
from lab.errors import LabError
from lab.host import procfs
from lab.inspect.survey import survey


def _inspect(estimate: bool) -> dict[str, Any]:
    if estimate:
        require_root("--estimate")
    # The boot's id shows when two names in the inventory lead to one kernel, and so to one KSM.
    return {"survey": survey(estimate), "machine": procfs.boot_id()}


def _take(params: dict[str, Any], code: bytes) -> dict[str, Any]:
    can_sweep = sys.version_info[:2] >= (3, 11)
    # An older Python can skip this, because its distribution has no MemoryKSM= that this process could inherit.
    if can_sweep:
        from lab.control import libc

        libc.opt_out_of_merging()
    if params["step"] == "inspect":
        return _inspect(params["estimate"])
    if can_sweep:
        from lab.cluster.remote import steps

        return steps.take(params, code)
    if params["step"] == "stop":
        return {"state": "idle"}
    raise LabError(
        f"a sweep needs Python 3.11 or later, which {sys.executable} is not",
        "use Debian 12, Ubuntu 24.04, Fedora or later; or name a newer one with ansible_python_interpreter",
    )


def act(params: dict[str, Any], code: bytes) -> dict[str, Any]:
    """Take the step that the module's parameters name, and return its result. `code` is ksmlab's zip file."""
    try:
        return _take(params, code)
    except LabError as error:
        return {"failed": True, "msg": error.with_fix}
    except OSError as error:
        return {"failed": True, "msg": str(error)}
