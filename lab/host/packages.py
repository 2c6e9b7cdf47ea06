"""Which programs the lab needs, and the command that installs each on this host.

scripts/setup/packages.sh reads the same table, and tells the families apart in the same way.
"""

import re
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from lab import process
from lab.errors import LabError
from lab.host.record import Host, current_host


class Family(StrEnum):
    DEBIAN = "Debian"
    UBUNTU = "Ubuntu"
    PROXMOX = "Proxmox"
    FEDORA = "Fedora"
    ENTERPRISE = "Enterprise Linux"
    OTHER = "this distribution"


class Program(NamedTuple):
    group: str
    # A family that has no package of the program is left out.
    packages: dict[Family, list[str]]


_COLUMNS = (Family.DEBIAN, Family.UBUNTU, Family.PROXMOX, Family.FEDORA)
_INSTEAD = {
    "mmdebstrap": "use --guest fedora",
    "wrk": "use --tool ab or --tool siege",
}


def programs() -> dict[str, Program]:
    table = {}
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines():
        if line.startswith("#"):
            continue
        group, name, *entries = line.split()
        packages: dict[Family, list[str]] = {}
        for family, entry in zip(_COLUMNS, entries, strict=True):
            if entry == "=":
                packages[family] = packages[Family.DEBIAN]
            elif entry != "-":
                packages[family] = entry.split(",")
        table[name] = Program(group, packages)
    return table


def in_group(*groups: str) -> list[str]:
    return [name for name, program in programs().items() if program.group in groups]


def family_of(host: Host) -> Family:
    """A derivative names its ancestors too, so the most particular family is tried first."""
    ids = host.os_ids
    # Proxmox leaves Debian's os-release as it is.
    if "pveversion" in host.programs:
        return Family.PROXMOX
    if "ubuntu" in ids:
        return Family.UBUNTU
    if "debian" in ids:
        return Family.DEBIAN
    # Oracle Linux, `ol`, names only Fedora as its ancestor.
    if ids & {"rhel", "centos", "ol"}:
        return Family.ENTERPRISE
    if "fedora" in ids:
        return Family.FEDORA
    return Family.OTHER


def require_sweeps_supported(host: Host) -> None:
    """Enterprise Linux has no qemu-system-x86_64, and its libvirt bindings can be for too old a Python."""
    if family_of(host) is Family.ENTERPRISE:
        raise LabError(
            "sweeps are not supported on Enterprise Linux; `inspect` works there",
            "sweep on a Debian, Ubuntu, Proxmox or Fedora host",
        )


def command_for(name: str, host: Host) -> str:
    """The name under which the host has the program. Debian's dnf5 does not answer to `dnf`, as Fedora's does."""
    if name == "dnf" and "dnf5" in host.programs:
        return "dnf5"
    return name


def _is_installed(name: str, host: Host) -> bool:
    return command_for(name, host) in host.programs


def can_have(name: str, host: Host) -> bool:
    """Whether the program is installed or packaged for this host. Only then may a fix recommend it."""
    return _is_installed(name, host) or family_of(host) in programs()[name].packages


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


def _installing(packages: list[str], host: Host) -> str:
    """A command that removes nothing: apt must be told so, and dnf erases only with --allowerasing."""
    chosen = " ".join(dict.fromkeys(_choose(package, host) for package in packages))
    if family_of(host) is Family.FEDORA:
        return f"sudo dnf install {chosen}"
    if family_of(host) is Family.PROXMOX and "libvirt-daemon-driver-qemu" in packages:
        # apt alone would want to replace Proxmox's QEMU. Set-up adds an empty package that prevents it.
        return "in a checkout of ksmlab, as root: scripts/setup.sh"
    # Proxmox comes without sudo, as does a Debian that was given a root password.
    return f"{host.sudo}apt-get install --no-remove --no-install-recommends {chosen}"


def install_command(names: Iterable[str], host: Host | None = None) -> str:
    """The fix for programs that are missing: what to use for those without a package, and a command for the rest."""
    host = host or current_host()
    family = family_of(host)
    if family not in _COLUMNS:
        return f"install {', '.join(names)} with this system's package manager"
    table = programs()
    packages = []
    advice = []
    for name in names:
        if family in table[name].packages:
            packages += table[name].packages[family]
        else:
            instead = _INSTEAD.get(name, "get it from its makers")
            advice.append(f"{family} has no package of {name}, so {instead}")
    if packages:
        lead = "For the rest: " if advice else ""
        advice.append(lead + _installing(packages, host))
    return ". ".join(advice)


def require(names: Iterable[str], host: Host | None = None) -> None:
    host = host or current_host()
    missing = [name for name in dict.fromkeys(names) if not _is_installed(name, host)]
    if missing:
        # Only sweeps need these programs, so installing them would not help on such a host.
        require_sweeps_supported(host)
        raise LabError(f"not installed: {', '.join(missing)}", install_command(missing, host))
