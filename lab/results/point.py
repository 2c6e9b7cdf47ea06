"""One measurement. Its fields are the columns of `export`; docs/run-format.md defines them. Unknown is None."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field

from lab.plan.arms import Arm
from lab.plan.choices import Accel, Pairing
from lab.plan.factors import FACTORS, Level

# The problem of a row that was valid until its block was measured again.
REPLACED = "replaced by a later attempt at its block"


class Environment(StrEnum):
    HARDWARE = "hardware"
    NESTED = "nested"
    EMULATED = "emulated"


class FailedIn(StrEnum):
    """Where an invalid row's fault lay."""

    ARM = "arm"
    # Only in the slices of the baseline that it was paired with.
    TWIN = "twin"
    # Before any arm was entered.
    BOOT = "boot"
    # In both pools, or in what they share: the balancer, libvirtd, the lab or the host.
    SHARED = "shared"


class Point(BaseModel):
    # A varied factor without a field below is stored under its own key, and so is whatever a later release adds.
    model_config = ConfigDict(allow_inf_nan=False, extra="allow")

    repeat: int
    block: int | None = None
    attempt: int | None = None
    vms: int
    ksm: Arm
    label: str
    smt: str | None = None
    concurrency: int | float | None = None
    rps: float | None = None
    complete: int | None = None
    failed: int | None = None
    non_2xx: int | None = None
    p50_ms: float | None = None
    p90_ms: float | None = None
    p99_ms: float | None = None
    pages_sharing: int | None = None
    saved_mib: float | None = None
    accel: str | None = None
    guest: str | None = None
    valid: bool = True
    problems: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
    bottleneck: str | None = None

    environment: str | None = None
    verified: bool = False
    workload: str | None = None
    tool: str | None = None
    keep_alive: bool | None = None
    huge_pages: bool | None = None
    clients: int | None = None
    seconds: float | None = None
    time: str | None = None
    boot: int | None = None
    guest_cpus: str | None = None
    served_min: int | None = None
    served_max: int | None = None

    pages_shared: int | None = None
    pages_sharing_fresh: int | None = None
    saved_fresh_mib: float | None = None
    saved_before_mib: float | None = None
    retained: float | None = None
    zero_mib: float | None = None
    guest_ram_mib: float | None = None
    qemu_mib: float | None = None
    pss_mib: float | None = None
    per_guest_mib: float | None = None
    ksm_overhead_mib: float | None = None
    huge_mib: float | None = None
    guest_swap_mib: float | None = None
    merge_seconds: float | None = None
    merge_passes: int | None = None
    merge_curve: list[tuple[float, float]] | None = None

    ksmd_cpu_percent: float | None = None
    pages_scanned: int | None = None
    guest_cpu_ms_per_request: float | None = None
    balancer_cpu_ms_per_request: float | None = None
    load_cpu_ms_per_request: float | None = None
    relay_cpu_ms_per_request: float | None = None
    lab_cpu_percent: float | None = None
    context_switches_per_request: float | None = None
    cow_ksm: int | None = None
    swapped_pages: int | None = None
    steal_percent: float | None = None
    cpu_mhz: float | None = None
    throttle_events: int | None = None
    cycles_per_request: float | None = None
    instructions_per_request: float | None = None
    llc_misses_per_request: float | None = None
    dtlb_misses_per_request: float | None = None
    itlb_misses_per_request: float | None = None
    page_faults_per_request: float | None = None
    source: str | None = None

    pairing: Pairing | None = None
    roles_swapped: bool | None = None
    balancer_merged: bool | None = None
    failed_in: FailedIn | None = None
    slices: int | None = None
    baseline_rps: float | None = None
    baseline_p99_ms: float | None = None
    baseline_guest_cpu_ms_per_request: float | None = None
    errors: int | None = None
    warmup_rps: float | None = None
    warmup_spent_seconds: float | None = None
    warmup_errors: int | None = None
    longest_gap_seconds: float | None = None
    guest_halt_poll_ms_per_request: float | None = None
    balancer_halt_poll_ms_per_request: float | None = None
    perf_counted_percent: float | None = None

    touched_mib: float | None = None
    idle_cpu_percent: float | None = None
    idle_disk_kib_per_s: float | None = None
    resident_mib: float | None = None

    @property
    def levels(self) -> dict[str, Level]:
        """The factors that the row states, in the order of their table."""
        stated = self.__dict__ | (self.model_extra or {})
        return {key: stated[key] for key in FACTORS if key in stated}


def environment_of(accel: str | None, virtual_machine: bool | None) -> Environment | None:
    if accel == Accel.TCG:
        return Environment.EMULATED
    if accel is None or virtual_machine is None:
        return None
    return Environment.NESTED if virtual_machine else Environment.HARDWARE
