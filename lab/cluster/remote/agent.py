"""Where the Ansible module `ksmlab` enters the lab. Inspecting runs on Python 3.9; the rest needs 3.11."""

from __future__ import annotations

import sys
from typing import Any

from lab.cluster.remote import require_root
from lab.errors import LabError
from lab.host import sysfs
from lab.inspect.survey import survey


def _inspect(estimate: bool) -> dict[str, Any]:
    if estimate:
        require_root("--estimate")
    # One boot of one kernel is one KSM, whatever names and addresses lead to it.
    machine = (sysfs.PROC / "sys/kernel/random/boot_id").read_text().strip()
    return {"survey": survey(estimate), "machine": machine}


def _take(asked: dict[str, Any], code: bytes) -> dict[str, Any]:
    is_current = sys.version_info[:2] >= (3, 11)
    # Distributions with an older Python have no MemoryKSM= to inherit.
    if is_current:
        from lab.control import libc

        libc.opt_out_of_merging()
    if asked["step"] == "inspect":
        return _inspect(asked["estimate"])
    if is_current:
        from lab.cluster.remote import steps

        return steps.take(asked, code)
    if asked["step"] == "stop":
        return {"state": "idle"}
    raise LabError(
        f"a sweep needs Python 3.11 or later, which {sys.executable} is not",
        "use Debian 12, Ubuntu 24.04, Fedora or later; or name a newer one with ansible_python_interpreter",
    )


def act(asked: dict[str, Any], code: bytes) -> dict[str, Any]:
    try:
        return _take(asked, code)
    except LabError as error:
        return {"failed": True, "msg": error.with_fix}
    except OSError as error:
        return {"failed": True, "msg": str(error)}
