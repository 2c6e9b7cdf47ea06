"""Which programs the lab needs, and the command that installs each on this host."""

import platform
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from lab import process
from lab.errors import LabError
from lab.host.facts import os_release

# Debian's dnf5 does not answer to `dnf`, as Fedora's does.
_PREFERRED = {"dnf": "dnf5"}


class Program(NamedTuple):
    group: str
    name: str
    debian: str
    fedora: str


def programs() -> list[Program]:
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    return [Program(*line.split()) for line in lines if not line.startswith("#")]


def in_group(*groups: str) -> list[str]:
    return [program.name for program in programs() if program.group in groups]


def command_for(name: str) -> str:
    """The name under which this host has the program."""
    return _PREFERRED[name] if name in _PREFERRED and process.which(_PREFERRED[name]) else name


def _choose(alternatives: str) -> str:
    """Of a|b, the first that apt offers. Failing that the last, which is the name that older releases use."""
    names = alternatives.replace("KERNEL", platform.release()).split("|")
    if len(names) == 1 or not process.which("apt-cache"):
        return names[-1]
    _, policy, _ = process.attempt(["apt-cache", "policy", *names], timeout_s=60)
    offered = re.findall(r"^(\S+):\n  Installed: .*\n  Candidate: (?!\(none\))", policy, re.MULTILINE)
    return next((name for name in names if name in offered), names[-1])


def install_command(names: Iterable[str]) -> str:
    host = os_release()
    fedora = "fedora" in f"{host.get('ID')} {host.get('ID_LIKE')}"
    table = {program.name: program.fedora if fedora else program.debian for program in programs()}
    wanted = " ".join(dict.fromkeys(_choose(entry) for name in names for entry in table[name].split(",")))
    return f"sudo dnf install {wanted}" if fedora else f"sudo apt-get install --no-install-recommends {wanted}"


def require(names: Iterable[str]) -> None:
    if missing := [name for name in dict.fromkeys(names) if process.which(command_for(name)) is None]:
        raise LabError(f"not installed: {', '.join(missing)}", install_command(missing))
