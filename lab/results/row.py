"""One measurement. Its fields are the columns of `export`; docs/run-format.md defines them. Unknown is None."""

from enum import StrEnum
from typing import Self

from pydantic import Field, ValidationInfo, model_validator

from lab.errors import BadValue
from lab.plan.factors import FACTORS, Level
from lab.plan.states import State
from lab.plan.values import Accel, Pairing
from lab.results.stored import Conditions, Count, Name, Number, Stored, Whole

# The problem of a row that was valid until its block was measured again.
REPLACED = "replaced by a later attempt at its block"
# These are the least values that a valid row may hold. The analysis divides by some, which must not be tiny.
_DIVISORS = ("rps", "p99_ms", "guest_cpu_ms_per_request")
_LEAST = dict.fromkeys(("complete", "concurrency", "clients", "seconds", "p50_ms", "p90_ms"), 0.0)
_LEAST |= dict.fromkeys([*_DIVISORS, *(f"baseline_{key}" for key in _DIVISORS)], 1e-9)


class Environment(StrEnum):
    HARDWARE = "hardware"
    NESTED = "nested"
    EMULATED = "emulated"


class FailedIn(StrEnum):
    """Where an invalid row's fault lay."""

    # Files keep the older word for a state.
    STATE = "arm"
    # Only in the slices of the baseline that it was paired with.
    TWIN = "twin"
    # Before any state was entered.
    BOOT = "boot"
    # In both pools, or in what they share: the balancer, libvirtd, the lab or the host.
    SHARED = "shared"


class FailedBy(StrEnum):
    """Why a number of VMs does not fit in a RAM limit."""

    KILLED = "killed"
    # Too many requests had to read from the swap disk.
    SWAPPING = "swapping"
    # They all served, but waited for memory too much.
    STALLED = "stalled"
    # Waiting for memory, they did not even do that.
    NO_BOOT = "no_boot"
    NO_ANSWER = "no_answer"


class Row(Stored):
    # A varied factor without a field below is stored under its own key, and so is whatever a later release adds.
    repeat: Whole
    block: Whole | None = None
    attempt: Whole | None = None
    vms: Count
    ksm: State
    label: Name
    smt: Name | None = None
    concurrency: Whole | Number | None = None
    rps: Number | None = None
    complete: Whole | None = None
    failed: Whole | None = None
    non_2xx: Whole | None = None
    p50_ms: Number | None = None
    p90_ms: Number | None = None
    p99_ms: Number | None = None
    pages_sharing: Whole | None = None
    saved_mib: Number | None = None
    accel: Name | None = None
    guest: Name | None = None
    valid: bool = True
    problems: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
    bottleneck: Name | None = None

    environment: Name | None = None
    verified: bool = False
    workload: Name | None = None
    tool: Name | None = None
    keep_alive: bool | None = None
    huge_pages: bool | None = None
    clients: Whole | None = None
    seconds: Number | None = None
    time: Name | None = None
    boot: Whole | None = None
    guest_cpus: Name | None = None
    served_min: Whole | None = None
    served_max: Whole | None = None

    pages_shared: Whole | None = None
    pages_sharing_fresh: Whole | None = None
    saved_fresh_mib: Number | None = None
    saved_before_mib: Number | None = None
    retained: Number | None = None
    zero_mib: Number | None = None
    guest_ram_mib: Number | None = None
    qemu_mib: Number | None = None
    pss_mib: Number | None = None
    per_guest_mib: Number | None = None
    ksm_overhead_mib: Number | None = None
    huge_mib: Number | None = None
    guest_swap_mib: Number | None = None
    merge_seconds: Number | None = None
    merge_passes: Whole | None = None
    merge_curve: list[tuple[Number, Number]] | None = None

    ksmd_cpu_percent: Number | None = None
    pages_scanned: Whole | None = None
    guest_cpu_ms_per_request: Number | None = None
    balancer_cpu_ms_per_request: Number | None = None
    load_cpu_ms_per_request: Number | None = None
    relay_cpu_ms_per_request: Number | None = None
    lab_cpu_percent: Number | None = None
    context_switches_per_request: Number | None = None
    cow_ksm: Whole | None = None
    swapped_pages: Whole | None = None
    steal_percent: Number | None = None
    cpu_mhz: Number | None = None
    throttle_events: Whole | None = None
    cycles_per_request: Number | None = None
    instructions_per_request: Number | None = None
    llc_misses_per_request: Number | None = None
    dtlb_misses_per_request: Number | None = None
    itlb_misses_per_request: Number | None = None
    page_faults_per_request: Number | None = None
    source: Name | None = None

    pairing: Pairing | None = None
    roles_swapped: bool | None = None
    balancer_merged: bool | None = None
    failed_in: FailedIn | None = None
    slices: Whole | None = None
    baseline_rps: Number | None = None
    baseline_p99_ms: Number | None = None
    baseline_guest_cpu_ms_per_request: Number | None = None
    errors: Whole | None = None
    warmup_rps: Number | None = None
    warmup_spent_seconds: Number | None = None
    warmup_errors: Whole | None = None
    longest_gap_seconds: Number | None = None
    guest_halt_poll_ms_per_request: Number | None = None
    balancer_halt_poll_ms_per_request: Number | None = None
    perf_counted_percent: Number | None = None

    touched_mib: Number | None = None
    idle_cpu_percent: Number | None = None
    idle_disk_kib_per_s: Number | None = None
    resident_mib: Number | None = None

    private_kernel: bool | None = None
    free_page_reporting: bool | None = None
    ram_limit: Count | None = None
    swap: Name | None = None
    # A valid row of VMs that do not fit has figures only if they still served.
    fits: bool | None = None
    failed_by: FailedBy | None = None
    charged_mib: Number | None = None
    memory_stall_percent: Number | None = None
    swap_mib: Number | None = None
    swap_limit_mib: Number | None = None
    zswap_mib: Number | None = None
    swap_reads: Whole | None = None
    set_aside_mib: Number | None = None

    @model_validator(mode="after")
    def _can_be_analysed(self, info: ValidationInfo) -> Self:
        if self.model_extra:
            Conditions.model_validate(self.model_extra, strict=True)
        if info.mode == "json" and self.problems and "valid" not in self.model_fields_set:
            raise BadValue("valid is missing")
        # A row that failed keeps whatever was measured.
        if not self.valid:
            return self
        for key, least in _LEAST.items():
            if (value := getattr(self, key)) and value < least:
                raise BadValue(f"{key} cannot be {value}", "correct it, or leave it empty if it is unknown")
        return self

    @property
    def fleet_mib(self) -> float | None:
        """The RAM of all its QEMU processes, and KSM's bookkeeping."""
        if self.pss_mib is None:
            return None
        return self.pss_mib + ((self.ksm_overhead_mib or 0) if self.ksm.treatment.shares else 0)

    @property
    def limited_mib(self) -> float | None:
        """All that counted against a RAM limit. Before format 4, KSM's records were all that was set aside."""
        if self.charged_mib is None:
            return None
        set_aside_mib = self.ksm_overhead_mib if self.set_aside_mib is None else self.set_aside_mib
        return self.charged_mib + (set_aside_mib or 0)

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


def smt_problem(seen: str | None, planned: str | None) -> str:
    return f"someone switched hyperthreading: it was {seen}, and the run is measured with it {planned}"
