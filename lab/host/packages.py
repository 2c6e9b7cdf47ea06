"""Which programs the lab needs, and the command that installs each on this host."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from lab import process
from lab.errors import LabError
from lab.host.facts import os_release


class Program(NamedTuple):
    group: str
    name: str
    debian: str
    fedora: str
    service: str


def programs() -> list[Program]:
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    return [Program(*line.split()) for line in lines if not line.startswith("#")]


def in_group(*groups: str) -> list[str]:
    return [program.name for program in programs() if program.group in groups]


def install_command(names: Iterable[str]) -> str:
    host = os_release()
    fedora = "fedora" in f"{host.get('ID')} {host.get('ID_LIKE')}"
    table = {program.name: program.fedora if fedora else program.debian for program in programs()}
    if host.get("ID") == "ubuntu":
        table["perf"] = "linux-tools-generic"
    wanted = " ".join(table[name].replace(",", " ") for name in names)
    return f"sudo dnf install {wanted}" if fedora else f"sudo apt-get install --no-install-recommends {wanted}"


def require(names: Iterable[str]) -> None:
    if missing := [name for name in dict.fromkeys(names) if process.which(name) is None]:
        raise LabError(f"not installed: {', '.join(missing)}", install_command(missing))
