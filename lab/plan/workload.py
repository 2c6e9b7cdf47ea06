"""A workload: what the web VMs install, start and serve, or the disk that holds all that."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from lab import paths
from lab.errors import BadInput, BadValue
from lab.plan import attachments
from lab.plan.attachments import Attachment
from lab.plan.files import MAX_TOML_BYTES, locate, parse_toml, read_text, validate
from lab.plan.model import Plan
from lab.plan.values import DataMib, FileName, FirmwareName, Interface, Port, RamMib, Strict, UrlPath, shaped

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


# The name, in rows and reports, of a workload that a plan's disk has replaced.
DISK = "disk"
DISK_MEMORY_MIB = 1024
_OVERRIDES = ("path", "port", "unique_mib", "common_mib", "firmware", "interface")
# Beside its data, the lab's own guest needs RAM for the system, and a share of all RAM for the kernel's tables.
_SYSTEM_MIB = 112
_TABLES_SHARE = 0.05
Attach = Callable[[str, str, Path], Attachment]


class Serving(NamedTuple):
    """What the web VMs of one setting boot and serve."""

    workload: WorkloadFile
    # The lab's own image is built from this workload. If the web VMs boot a disk, only the balancer boots the image.
    image_workload: WorkloadFile
    disk: Attachment | None = None
    user_data: Attachment | None = None


def _of_an_image(plan: Plan, workload: WorkloadFile) -> Serving:
    """Check that the plan suits VMs that boot the lab's own image."""
    spec = workload.spec
    for key in ("user_data", "firmware", "interface"):
        if getattr(plan, key) or key in spec.model_fields_set:
            raise BadInput(f"{key}: applies only to a disk of your own", "add --disk FILE, or leave it out")
    memory_mib = plan.memory or spec.memory
    data_mib = spec.unique_mib + spec.common_mib
    needed_mib = round((data_mib + _SYSTEM_MIB) / (1 - _TABLES_SHARE))
    if data_mib and needed_mib > memory_mib:
        raise BadInput(
            f"unique_mib and common_mib: {data_mib} MiB of data do not fit in a VM of {memory_mib} MiB",
            f"give it --memory {needed_mib} or more",
        )
    if plan.burst_mib > spec.common_mib:
        raise BadInput(
            f"burst_mib: the VMs have {spec.common_mib} MiB of common data, too little to overwrite {plan.burst_mib}",
            f"use --workload hot-data, or give them more with --set common_mib={plan.burst_mib}",
        )
    # This raises if the guest's section is missing, which should show before anything starts.
    workload.stack(plan.guest)
    return Serving(workload, workload)


def serving(plan: Plan, workload: WorkloadFile, attach: Attach) -> Serving:
    """Lay the plan's keys over the workload's, check that they fit together, and find the user's files."""
    if plan.disk and workload.spec.builds_an_image:
        workload = workload._replace(name=DISK, spec=Workload())
    given = {key: value for key in _OVERRIDES if (value := getattr(plan, key)) is not None}
    spec = workload.spec.model_copy(update=given)
    if not (plan.disk or spec.disk):
        return _of_an_image(plan, workload._replace(spec=spec))
    if plan.kernel_args:
        raise BadInput("kernel_args: a disk boots through its own boot loader", "set them in a copy of the disk")
    if plan.burst_mib:
        raise BadInput("burst_mib: the lab cannot make a disk of your own write to its RAM", "use --burst-mib 0")
    if spec.unique_mib or spec.common_mib:
        raise BadInput(
            "unique_mib and common_mib: the lab puts no data into a disk of your own",
            "leave them out; --user-data can have a cloud image make some",
        )
    defaults = {"memory": DISK_MEMORY_MIB, "variable_length": True}
    spec = spec.model_copy(update={key: value for key, value in defaults.items() if key not in spec.model_fields_set})

    def attached(key: str) -> Attachment | None:
        """The plan's file, or else the workload's, whose path is relative to the workload's folder."""
        if name := getattr(plan, key):
            return attach(key, name, Path())
        if name := getattr(spec, key):
            return attach(key, name, workload.folder)
        return None

    balancer_workload = read_workload(str(paths.IMAGES / "workloads/static.toml"))
    return Serving(workload._replace(spec=spec), balancer_workload, *map(attached, attachments.KEYS))
