"""The plan: every setting of a sweep, with its default and its limits."""

import math
import re
from typing import Annotated, Self

from pydantic import Field, model_validator

from lab.errors import BadValue, nearest
from lab.plan.arms import Arm
from lab.plan.choices import Accel, Pairing
from lab.plan.contrast import Contrast
from lab.plan.factors import FACTORS, LISTED, Level
from lab.plan.shared_keys import DataMib, FileName, FirmwareName, Interface, Port, RamMib, UrlPath
from lab.plan.values import AUTO_IS_UNSET, MAX_GUESTS, NUMBER, Strict, counts, one_of, pick, shaped, some

MAX_MEASUREMENTS = 100_000
MAX_CELLS = 256
# These can name a person or a machine, so a run records only that they were set.
PRIVATE_KEYS = ("load_host", "mirror", "gpg_key")
Pages = Annotated[int, Field(ge=1, le=1_000_000), NUMBER]
Seconds = Annotated[int, Field(ge=1, le=3600), NUMBER]


def _labelled_arm(word: str) -> str:
    label, equals, arm = word.lower().rpartition("=")
    arm = pick(arm, list(Arm))
    if not equals or label == arm:
        return arm
    if label in list(Arm) or not re.fullmatch(r"[a-z][a-z0-9_-]{0,23}", label):
        raise BadValue(
            f"'{label[:40]}' cannot be a label", "use up to 24 letters, digits and dashes, not an arm's name"
        )
    return f"{label}={arm}"


class Plan(Strict):
    description: Annotated[str, Field(max_length=4000)] = ""
    vms: Annotated[tuple[int, ...], counts(MAX_GUESTS, MAX_GUESTS)] = tuple(range(1, 13))
    ksm: Annotated[tuple[str, ...], Field(max_length=8), some(_labelled_arm)] = ("off", "merged", "scanning")
    smt: Annotated[tuple[str, ...], some(lambda word: pick(word, ("on", "off")))] | None = None
    concurrency: Annotated[tuple[int, ...], counts(1000, 32, keep_order=True)] = (8,)
    seconds: Seconds | None = 10
    requests: Annotated[int, Field(ge=10, le=20_000_000), NUMBER] | None = None
    repeats: Annotated[int, Field(ge=1, le=1000), NUMBER] = 6
    guest: Annotated[str, one_of("auto", "fedora", "debian")] = "auto"
    workload: FileName = "static"
    accel: Annotated[str, one_of("auto", *Accel)] = "auto"
    pairing: Annotated[str, one_of("auto", *Pairing)] = "auto"
    cores: Annotated[int, Field(ge=1, le=1024), NUMBER] | None = None
    memory: RamMib | None = None
    vcpus: Annotated[int, Field(ge=1, le=64), NUMBER] = 1
    disk: FileName | None = None
    user_data: FileName | None = None
    port: Port | None = None
    path: UrlPath | None = None
    huge_pages: Annotated[bool | None, AUTO_IS_UNSET] = None
    tool: Annotated[str, one_of("ab", "siege", "wrk")] = "ab"
    keep_alive: bool = False
    load_host: Annotated[str, shaped(r"(\w[\w.-]{0,63}@)?[\w:][\w.:-]{0,252}", "USER@HOST")] | None = None

    seed: Annotated[int, Field(ge=0, lt=2**53), NUMBER] | None = None
    contrast: Contrast = Contrast()
    # `resolve` reads each level as it would read the key's own value.
    vary: dict[str, tuple[Level, ...]] = Field(default_factory=dict)
    attempts: Annotated[int, Field(ge=1, le=10), NUMBER] = 3
    warmup_seconds: Annotated[int, Field(ge=1, le=600), NUMBER] = 2
    warmup_limit_seconds: Seconds = 20
    slice_seconds: Annotated[float, Field(ge=0.05, le=600), NUMBER] = 0.25
    stall_seconds: Annotated[float, Field(ge=1, le=3600), NUMBER] = 2
    guest_warmup_requests: Annotated[int, Field(ge=10, le=1_000_000), NUMBER] = 200
    min_retained: Annotated[float, Field(ge=0, le=1), NUMBER] = 0.5
    pages_to_scan: Pages = 100
    sleep_millisecs: Annotated[int, Field(ge=0, le=1000), NUMBER] = 20
    use_zero_pages: bool = False
    max_page_sharing: Annotated[int, Field(ge=2, le=1_000_000), NUMBER] | None = None
    advisor_mode: Annotated[str, one_of("none", "scan-time")] = "none"
    advisor_max_cpu: Annotated[int, Field(ge=1, le=100), NUMBER] | None = None
    advisor_target_scan_time: Annotated[int, Field(ge=1, le=86_400), NUMBER] | None = None
    advisor_min_pages_to_scan: Pages | None = None
    advisor_max_pages_to_scan: Pages | None = None
    ramp_limit_seconds: Annotated[int, Field(ge=0, le=86_400), NUMBER] = 600
    unique_mib: DataMib | None = None
    common_mib: DataMib | None = None
    firmware: FirmwareName | None = None
    interface: Interface | None = None
    settle_limit_seconds: Seconds = 90
    fresh_fleets: bool = True
    balancer_with_guests: bool = False
    perf: bool = True
    kernel_args: Annotated[str, shaped(r"(?!.*(--|ksmlab))[A-Za-z0-9_.,:=/+ -]{0,512}", "plain kernel arguments")] = ""
    boot_timeout_seconds: Seconds = 180
    kvm_probe_seconds: Seconds = 30
    release: Annotated[str, shaped(r"[a-z0-9]{1,20}", "a release such as 45 or bookworm")] | None = None
    mirror: Annotated[str, shaped(r"(https?|file)://[\w.:/~%@+=\[\]-]{1,500}", "an http, https or file URL")] | None = (
        None
    )
    gpg_key: FileName | None = None

    @property
    def arms(self) -> dict[str, Arm]:
        """Each label's arm, in the plan's order."""
        return {entry.partition("=")[0]: Arm(entry.rpartition("=")[2]) for entry in self.ksm}

    @property
    def keeps_arms_apart(self) -> bool:
        """Whether, under toggle, each arm has a fleet of its own."""
        return self.huge_pages or self.fresh_fleets

    @property
    def grid(self) -> dict[str, tuple[Level, ...]]:
        """The levels of every factor that has a list of them, in the order of the factor table."""
        lists = {key: getattr(self, key) for key in LISTED} | self.vary
        return {key: lists[key] for key in FACTORS if lists.get(key)}

    @property
    def cell_count(self) -> int:
        return math.prod(map(len, self.grid.values()))

    @property
    def measurements(self) -> int:
        return self.repeats * self.cell_count * len(self.vms) * len(self.ksm)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (self.seconds is None) == (self.requests is None):
            raise BadValue("seconds and requests: give one of the two")
        if len(self.arms) != len(self.ksm):
            raise BadValue("ksm: a label is used twice")
        if self.cell_count > MAX_CELLS:
            raise BadValue(
                f"the grid of {' x '.join(f'{len(levels)} {key}' for key, levels in self.grid.items())} has"
                f" {self.cell_count} cells, more than the limit of {MAX_CELLS}",
                "vary fewer keys at once, or give fewer levels",
            )
        if self.measurements > MAX_MEASUREMENTS:
            raise BadValue(
                f"{self.measurements} measurements are more than the limit of {MAX_MEASUREMENTS}",
                "use fewer repeats, counts or levels",
            )
        if self.requests is not None and self.tool == "wrk":
            raise BadValue("requests: wrk runs for a time, not a count", "use seconds")
        if self.requests is not None and self.requests < max(*self.concurrency, *self.vms):
            raise BadValue("requests: must be at least the concurrency and the number of VMs")
        if self.disk and "workload" in self.vary:
            raise BadValue("vary workload: the disk would replace each of them", "name the disk in a workload file")
        if None in self.vary.get("disk", ()):
            raise BadValue(
                "vary disk: a level is empty",
                "to compare a disk with the lab's own guests, name it in a workload file and vary the workload",
            )
        least, most = self.advisor_min_pages_to_scan, self.advisor_max_pages_to_scan
        if least and most and least > most:
            raise BadValue("advisor_min_pages_to_scan: is more than advisor_max_pages_to_scan", "swap them")
        self._check_contrast()
        return self

    def _check_contrast(self) -> None:
        contrast = self.contrast
        for key, label in (("label", contrast.label), ("baseline", contrast.baseline)):
            if label is not None and label not in self.arms:
                raise BadValue(f"contrast.{key}: '{label[:40]}' is not in ksm", nearest(label[:40], self.arms))
        if contrast.label is not None and contrast.label == contrast.baseline:
            raise BadValue("contrast: label and baseline are the same")
        if contrast.vms and not set(contrast.vms) <= set(self.vms):
            raise BadValue("contrast.vms: names a count that is not in vms")
        if contrast.smt is not None and contrast.smt not in (self.smt or ()):
            raise BadValue(f"contrast.smt: '{contrast.smt}' is not in smt")
        if contrast.concurrency is not None and contrast.concurrency not in self.concurrency:
            raise BadValue(f"contrast.concurrency: {contrast.concurrency} is not in concurrency")
