"""Which programs the lab needs, and the command that installs each on this host."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from lab import process
from lab.errors import LabError
from lab.host.record import Host, current_host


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


def command_for(name: str, host: Host) -> str:
    """The name under which the host has the program. Debian's dnf5 does not answer to `dnf`, as Fedora's does."""
    return "dnf5" if name == "dnf" and "dnf5" in host.programs else name


def _choose(alternatives: str, host: Host) -> str:
    """Of a|b, the first that apt offers. Failing that the last, which is the name that older releases use.

    apt is too slow to be asked as the host is read, so it is asked only here, for the wording of a fix.
    """
    names = alternatives.replace("KERNEL", host.facts["kernel"]).split("|")
    if len(names) == 1 or "apt-cache" not in host.programs:
        return names[-1]
    _, policy, _ = process.attempt(["apt-cache", "policy", *names])
    offered = re.findall(r"^(\S+):\n  Installed: .*\n  Candidate: (?!\(none\))", policy, re.MULTILINE)
    return next((name for name in names if name in offered), names[-1])


def install_command(names: Iterable[str], host: Host | None = None) -> str:
    host = host or current_host()
    fedora = "fedora" in f"{host.os_release.get('ID')} {host.os_release.get('ID_LIKE')}"
    table = {program.name: program.fedora if fedora else program.debian for program in programs()}
    wanted = " ".join(dict.fromkeys(_choose(entry, host) for name in names for entry in table[name].split(",")))
    return f"sudo dnf install {wanted}" if fedora else f"sudo apt-get install --no-install-recommends {wanted}"


def require(names: Iterable[str], host: Host | None = None) -> None:
    host = host or current_host()
    if missing := [name for name in dict.fromkeys(names) if command_for(name, host) not in host.programs]:
        raise LabError(f"not installed: {', '.join(missing)}", install_command(missing, host))
