"""A workload: what the web guests install, start and serve."""

import re
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field

from lab import paths
from lab.errors import BadInput
from lab.plan.files import MAX_TOML_BYTES, locate, parse_toml, read_text, validate
from lab.plan.values import NUMBER, Strict, shaped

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
    path: Annotated[str, shaped(r"/[A-Za-z0-9._~/?&=%+,:@-]{0,500}", "a URL path such as /index.html")]
    port: Annotated[int, Field(ge=1, le=65535), NUMBER] = 80
    memory: Annotated[int, Field(ge=96, le=65536), NUMBER] = 256
    variable_length: bool = False
    files: dict[GuestPath, str] = Field(default_factory=dict)
    debian: Stack | None = None
    fedora: Stack | None = None


class WorkloadFile(NamedTuple):
    name: str
    text: str
    spec: Workload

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
    spec = validate(Workload, parse_toml(text, path), lambda key: f"{path}: {key}")
    return WorkloadFile(re.sub(r"[^\w.-]", "_", path.stem)[:40], text, spec)
