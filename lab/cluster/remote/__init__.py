"""What runs on a managed host, under whichever Python Ansible found there, with the standard library only."""

import os

from lab.errors import LabError


def require_root(what: str) -> None:
    if os.geteuid() != 0:
        raise LabError(f"{what} needs root on the host", "add --become, or set ansible_become for it")
