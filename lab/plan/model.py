"""The plan: every setting of a sweep, with its default and its limits."""

import re
from typing import Annotated, Self

from pydantic import Field, model_validator

from lab.errors import nearest
from lab.plan.values import NUMBER, Strict, counts, one_of, pick, shaped, some

MAX_GUESTS = 250
MAX_MEASUREMENTS = 100_000
ARMS = ("off", "merged", "scanning", "unmerged")
MERGED_ARMS = ("merged", "scanning")
# These can name a person or a machine, so a run records only that they were set.
PRIVATE_KEYS = ("load_host", "mirror", "gpg_key")


def _labelled_arm(word: str) -> str:
    label, equals, arm = word.lower().rpartition("=")
    arm = pick(arm, ARMS)
    if not equals or label == arm:
        return arm
    if label in ARMS or not re.fullmatch(r"[a-z][a-z0-9_-]{0,23}", label):
        raise ValueError(
            f"'{label[:40]}' cannot be a label; use up to 24 letters, digits and dashes, not an arm's name"
        )
    return f"{label}={arm}"


class Contrast(Strict):
    """The one comparison that the verdict is about. Unset keys follow from the rest of the plan."""

    label: str | None = None
    baseline: str | None = None
    vms: Annotated[tuple[int, ...], counts(MAX_GUESTS, MAX_GUESTS)] | None = None
    smt: Annotated[str, one_of("on", "off")] | None = None
    concurrency: Annotated[int, NUMBER] | None = None


class Plan(Strict):
    description: Annotated[str, Field(max_length=4000)] = ""
    vms: Annotated[tuple[int, ...], counts(MAX_GUESTS, MAX_GUESTS)] = tuple(range(1, 13))
    ksm: Annotated[tuple[str, ...], Field(max_length=8), some(_labelled_arm)] = ("off", "merged", "scanning")
    smt: Annotated[tuple[str, ...], some(lambda word: pick(word, ("on", "off")))] | None = None
    concurrency: Annotated[tuple[int, ...], counts(1000, 32)] = (8,)
    seconds: Annotated[int, Field(ge=1, le=3600), NUMBER] | None = 10
    requests: Annotated[int, Field(ge=10, le=20_000_000), NUMBER] | None = None
    repeats: Annotated[int, Field(ge=1, le=1000), NUMBER] = 6
    guest: Annotated[str, one_of("auto", "fedora", "debian")] = "auto"
    workload: Annotated[str, Field(min_length=1, max_length=4096)] = "static"
    accel: Annotated[str, one_of("auto", "kvm", "tcg")] = "auto"
    cores: Annotated[int, Field(ge=1, le=1024), NUMBER] = 2
    memory: Annotated[int, Field(ge=96, le=65536), NUMBER] | None = None
    huge_pages: bool = False
    tool: Annotated[str, one_of("ab", "siege", "wrk")] = "ab"
    keep_alive: bool = False
    load_host: Annotated[str, shaped(r"(\w[\w.-]{0,63}@)?[\w:][\w.:-]{0,252}", "USER@HOST")] | None = None

    seed: Annotated[int, Field(ge=0, lt=2**53), NUMBER] | None = None
    contrast: Contrast = Contrast()
    attempts: Annotated[int, Field(ge=1, le=10), NUMBER] = 3
    warmup_seconds: Annotated[int, Field(ge=1, le=600), NUMBER] = 2
    guest_warmup_requests: Annotated[int, Field(ge=10, le=1_000_000), NUMBER] = 200
    min_retained: Annotated[float, Field(ge=0, le=1), NUMBER] = 0.5
    pages_to_scan: Annotated[int, Field(ge=1, le=1_000_000), NUMBER] = 100
    sleep_millisecs: Annotated[int, Field(ge=0, le=1000), NUMBER] = 20
    use_zero_pages: bool = False
    fresh_fleets: bool = False
    balancer_with_guests: bool = False
    perf: bool = True
    kernel_args: Annotated[str, shaped(r"(?!.*(--|ksmlab))[A-Za-z0-9_.,:=/+ -]{0,512}", "plain kernel arguments")] = ""
    boot_timeout_seconds: Annotated[int, Field(ge=1, le=3600), NUMBER] = 180
    kvm_probe_seconds: Annotated[int, Field(ge=1, le=3600), NUMBER] = 30
    release: Annotated[str, shaped(r"[a-z0-9]{1,20}", "a release such as 45 or bookworm")] | None = None
    mirror: Annotated[str, shaped(r"(https?|file)://[\w.:/~%@+=\[\]-]{1,500}", "an http, https or file URL")] | None = (
        None
    )
    gpg_key: Annotated[str, Field(min_length=1, max_length=4096)] | None = None

    @property
    def arms(self) -> dict[str, str]:
        """Each label's arm, in the plan's order."""
        return {entry.partition("=")[0]: entry.rpartition("=")[2] for entry in self.ksm}

    @property
    def fleet_per_arm(self) -> bool:
        return self.huge_pages or self.fresh_fleets

    @property
    def measurements(self) -> int:
        return self.repeats * len(self.smt or [None]) * len(self.vms) * len(self.concurrency) * len(self.ksm)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (self.seconds is None) == (self.requests is None):
            raise ValueError("seconds and requests: give one of the two")
        if len(self.arms) != len(self.ksm):
            raise ValueError("ksm: a label is used twice")
        if self.measurements > MAX_MEASUREMENTS:
            raise ValueError(f"{self.measurements} measurements are more than the limit of {MAX_MEASUREMENTS}")
        if self.requests is not None and self.tool == "wrk":
            raise ValueError("requests: wrk runs for a time, not a count; use seconds")
        if self.requests is not None and self.requests < max(*self.concurrency, *self.vms):
            raise ValueError("requests: must be at least the concurrency and the number of VMs")
        self._check_contrast()
        return self

    def _check_contrast(self) -> None:
        contrast = self.contrast
        for key, label in (("label", contrast.label), ("baseline", contrast.baseline)):
            if label is not None and label not in self.arms:
                raise ValueError(f"contrast.{key}: '{label[:40]}' is not in ksm; {nearest(label[:40], self.arms)}")
        if contrast.label is not None and contrast.label == contrast.baseline:
            raise ValueError("contrast: label and baseline are the same")
        if contrast.vms and not set(contrast.vms) <= set(self.vms):
            raise ValueError("contrast.vms: names a count that is not in vms")
        if contrast.smt is not None and contrast.smt not in (self.smt or ()):
            raise ValueError(f"contrast.smt: '{contrast.smt}' is not in smt")
        if contrast.concurrency is not None and contrast.concurrency not in self.concurrency:
            raise ValueError(f"contrast.concurrency: {contrast.concurrency} is not in concurrency")
