"""Flags that several commands share. They arrive as text and are checked with the plan, so errors read alike."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

from lab.errors import BadInput, nearest


def text(metavar: str, explanation: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=explanation, show_default=False)


Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
PlanName = Annotated[str | None, typer.Argument(metavar="[PLAN]", help="A TOML file, or a shipped plan's name.")]
Guest = Annotated[str | None, text("NAME", "auto (the host's distribution), fedora or debian.")]
Workload = Annotated[str | None, text("NAME|FILE", "static, static-prefork, api, php, php-no-opcache, or your file.")]
Accel = Annotated[str | None, text("NAME", "auto (KVM if a guest boots with it), kvm or tcg.")]
Memory = Annotated[str | None, text("MIB", "RAM of each web guest. Default: the workload's, 256; 1024 for a disk.")]
Cores = Annotated[str | None, text("K", "Physical cores that the guests and ksmd share. Default 2.")]
Release = Annotated[str | None, text("NAME", "The guest's release, such as 44 or bookworm.")]
Mirror = Annotated[str | None, text("URL", "Where to fetch the guest's packages.")]
GpgKey = Annotated[str | None, text("FILE", "The public key that signed the mirror's packages.")]
Vcpus = Annotated[str | None, text("N", "vCPUs of each web guest. Default 1.")]
Disk = Annotated[str | None, text("FILE", "Boot copies of this qcow2 or raw disk, which is never written.")]
Port = Annotated[str | None, text("P", "The port of the guests' server. Default: the workload's, 80.")]
UrlPath = Annotated[str | None, text("/P", "What to request. Default: the workload's; / for a disk.")]
UserData = Annotated[str | None, text("FILE", "cloud-init's user data, for a cloud image.")]


def choice(flag: str, word: str, choices: Sequence[str]) -> str:
    if word.lower() not in choices:
        raise BadInput(f"{flag}: '{word}' is not known", nearest(word, choices))
    return word.lower()
