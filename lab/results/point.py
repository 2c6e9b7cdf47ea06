"""One measurement. Its fields are the columns of `export`; docs/run-format.md defines them. Unknown is None."""

from pydantic import BaseModel, ConfigDict, Field


class Point(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    repeat: int
    block: int | None = None
    attempt: int | None = None
    vms: int
    ksm: str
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


def environment_of(accel: str | None, virtual_machine: bool | None) -> str | None:
    if accel == "tcg":
        return "emulated"
    return None if accel is None or virtual_machine is None else "nested" if virtual_machine else "hardware"
