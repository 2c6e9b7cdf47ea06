"""A workload: what the web guests install, start and serve, or the disk that holds all that."""

import re
from pathlib import Path
from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from lab import paths
from lab.errors import BadInput, BadValue
from lab.plan.files import MAX_TOML_BYTES, locate, parse_toml, read_text, validate
from lab.plan.shared_keys import DataMib, FileName, FirmwareName, Interface, Port, RamMib, UrlPath
from lab.plan.values import Strict, shaped

Package = Annotated[str, shaped(r"[A-Za-z0-9][A-Za-z0-9+._-]{0,99}", "a package name")]
GuestPath = Annotated[str, shaped(r"(/(?!\.\.?(/|$))[^/\x00-\x1f]{1,200}){1,30}", "an absolute path without '..'")]


class Stack(Strict):
    """The workload on one distribution."""

    packages: Annotated[tuple[Package, ...], Field(max_length=200)] = ()
    remove: tuple[GuestPath, ...] = ()
    files: dict[GuestPath, str] = Field(default_factory=dict)
    links: dict[GuestPath, GuestPath] = Field(default_factory=dict)
    start: Annotated[str, Field(min_length=1)]


class Workload(Strict):
    description: str = ""
    path: UrlPath = "/"
    port: Port = 80
    memory: RamMib = 256
    variable_length: bool = False
    unique_mib: DataMib = 0
    common_mib: DataMib = 0
    files: dict[GuestPath, str] = Field(default_factory=dict)
    debian: Stack | None = None
    fedora: Stack | None = None

    disk: FileName | None = None
    user_data: FileName | None = None
    firmware: FirmwareName | None = None
    interface: Interface = "enp1s0"

    @property
    def builds_an_image(self) -> bool:
        return bool(self.debian or self.fedora or self.files)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.disk and self.builds_an_image:
            raise BadValue("disk: a disk boots as it is", "take out [debian], [fedora] and [files], or take out disk")
        if self.builds_an_image and "path" not in self.model_fields_set:
            raise BadValue("path: is missing", 'say what to request, as in path = "/index.html"')
        return self


class WorkloadFile(NamedTuple):
    name: str
    text: str
    spec: Workload
    folder: Path = Path()

    def stack(self, guest: str) -> Stack:
        """The distribution's section, with the files common to all distributions folded in."""
        stack: Stack | None = getattr(self.spec, guest)
        if stack is None:
            raise BadInput(
                f"workload {self.name} has no [{guest}] section", f"add one, or choose another --guest than {guest}"
            )
        return stack.model_copy(update={"files": self.spec.files | stack.files})


def read_workload(name: str) -> WorkloadFile:
    path: Path = locate(name, paths.IMAGES / "workloads", "workload")
    text = read_text(path, MAX_TOML_BYTES)
    spec = validate(Workload, parse_toml(text, path), lambda key: f"{path}: {key}".removesuffix(": "))
    return WorkloadFile(re.sub(r"[^\w.-]", "_", path.stem)[:40], text, spec, path.parent)
