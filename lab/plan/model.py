"""The plan: every key of a sweep, with its default and its limits."""

import math
import re
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, model_validator

from lab.errors import BadValue, nearest
from lab.plan.factors import FACTORS, LISTED, Level
from lab.plan.states import Contrast, State
from lab.plan.values import (
    AUTO_IS_UNSET,
    IN_MIB,
    IN_MINUTES,
    IN_SECONDS,
    MAX_GUESTS,
    NUMBER,
    Accel,
    DataMib,
    FileName,
    FirmwareName,
    Interface,
    Pairing,
    Port,
    RamMib,
    Strict,
    Swap,
    UrlPath,
    counts,
    one_of,
    pick,
    shaped,
    some,
    spell,
    spell_counts,
)

MAX_MEASUREMENTS = 100_000
MAX_SETTINGS = 256
MAX_REPEATS = 1000
# These can name a person or a machine, so a run records only that they were set.
PRIVATE_KEYS = ("load_host", "mirror", "gpg_key")
PRIVATE = "(private)"
# What people call a key when they do not know its name.
OTHER_NAMES = {
    **dict.fromkeys(("hyperthreading", "hyper_threading", "ht"), "smt"),
    **dict.fromkeys(("duration", "time"), "seconds"),
    "ram": "memory",
    **dict.fromkeys(("limit", "memory_limit"), "ram_limit"),
    "guests": "vms",
    "clients": "concurrency",
    "runs": "repeats",
}
Pages = Annotated[int, Field(ge=1, le=1_000_000), NUMBER]
Seconds = Annotated[int, Field(ge=1, le=3600), IN_SECONDS]
SshTarget = Annotated[str, shaped(r"(\w[\w.-]{0,63}@)?[\w:][\w.:-]{0,252}", "USER@HOST")]
KernelArgs = Annotated[str, shaped(r"(?!.*(--|ksmlab))[A-Za-z0-9_.,:=/+ -]{0,512}", "plain kernel arguments")]
Release = Annotated[str, shaped(r"[a-z0-9]{1,20}", "a release such as 45 or bookworm")]
Mirror = Annotated[str, shaped(r"(https?|file)://[\w.:/~%@+=\[\]-]{1,500}", "an http, https or file URL")]


def _labelled_state(word: str) -> str:
    """Read an item of `ksm`, which is STATE or LABEL=STATE. "on" is another name for merged."""
    label, equals, state = word.lower().rpartition("=")
    state = State.MERGED.value if state == "on" else pick(state, list(State))
    if not equals or label == state:
        return state
    if label in list(State) or not re.fullmatch(r"[a-z][a-z0-9_-]{0,23}", label):
        raise BadValue(
            f"'{label[:40]}' cannot be a label", "use up to 24 letters, digits and dashes, not a state's name"
        )
    return f"{label}={state}"


def _key(default: Any, meaning: str, flag: str | None = None, unset: str = "") -> Any:
    """Declare a plan key, with the words that its flag's help and the reference's table show.

    `flag` is what the flag's value is called, or empty for a switch; a key without one needs --set. `unset` says what
    None stands for.
    """
    return Field(default, description=meaning, json_schema_extra={"flag": flag, "unset": unset})


class Plan(Strict):
    description: Annotated[str, Field(max_length=4000)] = _key("", "Shown by --dry-run and in the report.")
    vms: Annotated[tuple[int, ...], counts(MAX_GUESTS, MAX_GUESTS)] = _key(
        tuple(range(1, 13)),
        f"How many web VMs, such as 1,2,4. At most {MAX_GUESTS}. Under a RAM limit, leave it out to find how many fit.",
        "COUNTS",
    )
    ksm: Annotated[tuple[str, ...], Field(max_length=8), some(_labelled_state)] = _key(
        ("off", "merged", "scanning"),
        "Up to 8 states: off, on or merged (ksmd then stops), scanning (ksmd goes on), unmerged (split again)."
        " LABEL=STATE repeats one.",
        "STATES",
    )
    pairing: Annotated[str, one_of("auto", *Pairing)] = _key(
        "auto", "twins (two sets of VMs take the load in turn), toggle (one set), or auto: twins if it can.", "NAME"
    )
    smt: Annotated[tuple[str, ...], some(lambda word: pick(word, ("on", "off")))] | None = _key(
        None, "Hyperthreading on, off, or both in turn.", "on,off", "as found"
    )
    concurrency: Annotated[tuple[int, ...], counts(1000, 32, keep_order=True)] = _key(
        (8,), "Simultaneous requests, up to 1000. A list compares them.", "COUNTS"
    )
    seconds: Seconds | None = _key(10, "Length of a measurement, such as 30s or 2m.", "S")
    requests: Annotated[int, Field(ge=10, le=20_000_000), NUMBER] | None = _key(
        None, "A measurement's requests, in place of seconds. It fails with wrk, or below 10 a second.", "N"
    )
    repeats: Annotated[int, Field(ge=1, le=MAX_REPEATS), NUMBER] = _key(
        6,
        "How often all is measured. An interval needs 3. Under a RAM limit the default is 1.",
        "N",
    )
    minutes: Annotated[float, Field(gt=0, le=10_080), IN_MINUTES] | None = _key(
        None, "Repeat for this long instead, and at least once.", "M"
    )
    guest: Annotated[str, one_of("auto", "fedora", "debian")] = _key(
        "auto", "fedora, debian, or auto for the host's distribution.", "NAME"
    )
    workload: FileName = _key("static", "What the VMs serve: a name or a file.", "NAME|FILE")
    accel: Annotated[str, one_of("auto", *Accel)] = _key(
        "auto",
        "kvm, tcg (emulate), or auto: KVM if a VM boots with it. On bare metal with /dev/kvm, auto never emulates.",
        "NAME",
    )
    cores: Annotated[int, Field(ge=1, le=1024), NUMBER] | None = _key(
        None, "Physical cores that the web VMs and ksmd share.", "K", "1; or 2 with six like cores, or only two CPUs"
    )
    memory: RamMib | None = _key(
        None, "RAM of each web VM, such as 512M or 1G. The balancer has 256M.", "MIB", "the workload's"
    )
    vcpus: Annotated[int, Field(ge=1, le=64), NUMBER] = _key(1, "vCPUs of each web VM.", "N")
    disk: FileName | None = _key(None, "Boot copies of this qcow2 or raw disk.", "FILE")
    user_data: FileName | None = _key(None, "cloud-init's user data. A script arrives unchanged.", "FILE")
    port: Port | None = _key(None, "The port of the VMs' server.", "P", "the workload's")
    path: UrlPath | None = _key(None, "What to request.", "/PATH", "the workload's")
    huge_pages: Annotated[bool | None, AUTO_IS_UNSET] = _key(
        None, "Whether the VMs get transparent huge pages.", "", "auto: if the host gives them"
    )
    ram_limit: Annotated[int, Field(ge=128, le=1 << 26), IN_MIB] | None = _key(
        None, "Add web VMs until they no longer fit in this much RAM.", "SIZE"
    )
    swap: Annotated[str, one_of(*Swap, "auto")] = _key(
        "off",
        "Under a RAM limit: off, host (its swap disk), zswap, zram, or auto: host, else zram, else off.",
        "NAME",
    )
    free_page_reporting: bool = _key(False, "The VMs hand back their free pages.", "")
    burst_mib: DataMib = _key(0, "Under a RAM limit, each VM overwrites this much merged data.", "N")
    tool: Annotated[str, one_of("ab", "siege", "wrk")] = _key(
        "ab", "ab, siege or wrk. ab has one thread, and saturates first. siege gives no percentiles.", "NAME"
    )
    keep_alive: bool = _key(False, "Reuse the load tool's connections.", "")
    load_host: SshTarget | None = _key(None, "Run the load tool there, over your ssh.", "USER@HOST")
    seed: Annotated[int, Field(ge=0, lt=2**53), NUMBER] | None = _key(
        None, "Fixes the order of the measurements.", "N", "drawn"
    )
    release: Release | None = _key(None, "The guest's release, such as 44 or bookworm.", "NAME", "the host's")
    mirror: Mirror | None = _key(None, "Where to fetch the guest's packages.", "URL")
    gpg_key: FileName | None = _key(None, "The public key that signed the mirror's packages.", "FILE")

    contrast: Contrast = _key(
        Contrast(), "A table: the verdict's label, baseline and vms; and the headline's smt and concurrency."
    )
    # `make_plan` reads each level as it would read the key's own value.
    vary: dict[str, tuple[Level, ...]] = _key({}, "A table: each factor with its levels.")
    attempts: Annotated[int, Field(ge=1, le=10), NUMBER] = _key(3, "Tries at a measurement.")
    warmup_seconds: Annotated[float, Field(ge=0.1, le=600), IN_SECONDS] = _key(2, "Load before each measurement.")
    warmup_limit_seconds: Seconds = _key(20, "The longest warm-up.")
    slice_seconds: Annotated[float, Field(ge=0.05, le=600), IN_SECONDS] = _key(
        0.25, "One turn of twins. At least 1 with siege, wrk or --load-host."
    )
    stall_seconds: Annotated[float, Field(ge=1, le=3600), IN_SECONDS] = _key(
        2, "The longest silence in a valid measurement. Raise it for slow requests."
    )
    guest_warmup_requests: Annotated[int, Field(ge=10, le=1_000_000), NUMBER] = _key(
        200, "Requests to a new VM before its first merge."
    )
    min_retained: Annotated[float, Field(ge=0, le=1), NUMBER] = _key(
        0.5, "The share of merged pages that must outlast the load."
    )
    pages_to_scan: Pages = _key(100, "Pages that ksmd scans at a time, in the state scanning.")
    sleep_millisecs: Annotated[int, Field(ge=0, le=1000), NUMBER] = _key(20, "ksmd's pause between two such scans.")
    use_zero_pages: bool = _key(False, "Merge pages of zeros into the kernel's zero page. Needs ksm_zero_pages.")
    max_page_sharing: Annotated[int, Field(ge=2, le=1_000_000), NUMBER] | None = _key(
        None, "How many pages may share one copy.", unset="as found"
    )
    advisor_mode: Annotated[str, one_of("none", "scan-time")] = _key(
        "none", "scan-time has the kernel's advisor choose pages_to_scan."
    )
    advisor_max_cpu: Annotated[int, Field(ge=1, le=100), NUMBER] | None = _key(
        None, "The advisor's limit, in percent of a CPU.", unset="as found"
    )
    advisor_target_scan_time: Annotated[int, Field(ge=1, le=86_400), IN_SECONDS] | None = _key(
        None, "The advisor's aim, in seconds a pass.", unset="as found"
    )
    advisor_min_pages_to_scan: Pages | None = _key(None, "The advisor's lowest pages_to_scan.", unset="as found")
    advisor_max_pages_to_scan: Pages | None = _key(None, "The advisor's highest pages_to_scan.", unset="as found")
    ramp_limit_seconds: Annotated[int, Field(ge=0, le=86_400), IN_SECONDS] = _key(
        600, "The longest scan that times the saving. 0 leaves it out."
    )
    max_stall_percent: Annotated[float, Field(ge=0, le=50), NUMBER] = _key(
        5, "VMs that wait longer for memory do not fit."
    )
    max_swap_reads_percent: Annotated[float, Field(ge=0, le=100), NUMBER] = _key(
        1, "Nor do they if more requests read from swap."
    )
    burst_limit_seconds: Seconds = _key(120, "The longest recovery from a burst.")
    unique_mib: DataMib | None = _key(None, "Data that each VM has alone.", unset="the workload's")
    common_mib: DataMib | None = _key(None, "Data that all VMs have.", unset="the workload's")
    firmware: FirmwareName | None = _key(None, "bios or uefi, for your own disk.", unset="from its partitions")
    interface: Interface | None = _key(None, "Your disk's name for its network card.", unset="enp1s0")
    settle_limit_seconds: Seconds = _key(90, "The longest wait for your disk's copies to rest.")
    fresh_fleets: bool = _key(True, "Under toggle, boot anew for each state. Huge pages force this.")
    balancer_with_guests: bool = _key(
        False, "Put the balancer on the web VMs' cores, as in 2015. Under toggle it is then merged too."
    )
    perf: bool = _key(True, "Count CPU events with perf stat, where it works.")
    kernel_args: KernelArgs = _key("", "More arguments for the guests' kernel, such as nokaslr.")
    boot_timeout_seconds: Seconds = _key(180, "How long a VM may take to serve.")
    kvm_probe_seconds: Seconds = _key(30, "The longest boot that tries KVM.")

    @property
    def states(self) -> dict[str, State]:
        """Each label's state, in the plan's order."""
        return {entry.partition("=")[0]: State(entry.rpartition("=")[2]) for entry in self.ksm}

    @property
    def keeps_states_apart(self) -> bool:
        """Whether, under toggle, each state has a fleet of its own."""
        return bool(self.huge_pages or self.fresh_fleets or self.ram_limit)

    @property
    def grid(self) -> dict[str, tuple[Level, ...]]:
        """The levels of every factor that has a list of them, in the order of the factor table."""
        lists = {key: getattr(self, key) for key in LISTED} | self.vary
        return {key: lists[key] for key in FACTORS if lists.get(key)}

    @property
    def setting_count(self) -> int:
        return math.prod(map(len, self.grid.values()))

    @property
    def measurements(self) -> int:
        return self.repeats * self.setting_count * len(self.vms) * len(self.ksm)

    @property
    def most_repeats(self) -> int:
        """The most repeats that keep this plan within the limits on repeats and on measurements."""
        return min(MAX_REPEATS, MAX_MEASUREMENTS * self.repeats // self.measurements)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (self.seconds is None) == (self.requests is None):
            raise BadValue("seconds and requests: give one of the two")
        if len(self.states) != len(self.ksm):
            raise BadValue("ksm: a label is used twice")
        if self.setting_count > MAX_SETTINGS:
            shape = " x ".join(f"{len(levels)} {key}" for key, levels in self.grid.items())
            raise BadValue(
                f"the grid of {shape} has {self.setting_count} settings, more than the limit of {MAX_SETTINGS}",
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
        least = self.advisor_min_pages_to_scan
        most = self.advisor_max_pages_to_scan
        if least and most and least > most:
            raise BadValue("advisor_min_pages_to_scan: is more than advisor_max_pages_to_scan", "swap them")
        self._check_limit()
        self._check_contrast()
        return self

    def _check_limit(self) -> None:
        for key, is_asked in (("swap", self.swap != Swap.OFF), ("burst_mib", self.burst_mib)):
            if is_asked and not self.ram_limit:
                raise BadValue(f"{key}: applies only under a RAM limit", "add --ram-limit SIZE")
        if self.ram_limit and State.UNMERGED in self.states.values():
            raise BadValue("ksm: unmerging inside a RAM limit can fail halfway, or kill a VM", "take out unmerged")
        if self.burst_mib and not any(state.treatment.shares for state in self.states.values()):
            raise BadValue("burst_mib: without KSM there is no merged data to overwrite", "add scanning to --ksm")

    def _check_contrast(self) -> None:
        contrast = self.contrast
        for key, label in (("label", contrast.label), ("baseline", contrast.baseline)):
            if label is not None and label not in self.states:
                raise BadValue(f"contrast.{key}: '{label[:40]}' is not in ksm", nearest(label[:40], self.states))
        if contrast.label is not None and contrast.label == contrast.baseline:
            raise BadValue("contrast: label and baseline are the same")
        for key, chosen in contrast.model_dump(exclude={"label", "baseline"}, exclude_none=True).items():
            for level in chosen if key == "vms" else [chosen]:
                if level not in (getattr(self, key) or ()):
                    raise BadValue(
                        f"contrast.{key}: {level} is not in {key}",
                        f"add it to the plan's own {key}, which stands above the [contrast] line",
                    )


class KeyHelp(NamedTuple):
    meaning: str
    default: str
    flag: str | None


def help_for(key: str) -> KeyHelp:
    field = Plan.model_fields[key]
    extra: Any = field.json_schema_extra
    if field.default is None or key in ("contrast", "vary"):
        default = extra["unset"]
    elif key == "vms":
        default = spell_counts(field.default)
    else:
        default = spell(field.default)
    return KeyHelp(field.description or "", default, extra["flag"])


FLAGS = tuple(key for key in Plan.model_fields if help_for(key).flag is not None)
