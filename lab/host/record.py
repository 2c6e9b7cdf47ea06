"""The host as one frozen record. Placement, the checks and a run's stored facts are all functions of it.

It is read from a root folder, so a pretend /sys, /proc and /etc get the same answers as a real host's would.
"""

import functools
import json
import os
import platform
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab import paths, process
from lab.host import cgroup, ksmtuned, managers, memory, procfs, swap, sysfs
from lab.host.ksm import Ksm
from lab.host.smt import Smt, fragile_cpusets
from lab.host.topology import Core, read_cores


@dataclass(frozen=True)
class Host:
    # What a run stores of the whole machine. Nothing in it may name the host or a user.
    facts: Mapping[str, Any]
    architecture: str
    os_release: Mapping[str, str]
    programs: frozenset[str]
    online_cores: list[Core]
    # These are the cores that the lab may run on, with only the CPUs that it may use.
    cores: list[Core]
    fragile_cpusets: str | None
    available_mib: int
    # Those of KSM's files that this kernel has.
    ksm_files: frozenset[str]
    ksm_writable: bool
    ksm_boot_files: list[str]
    ksmd: int | None
    ksmtuned_runs: bool
    why_no_limit: str | None
    swaps: list[swap.Device]
    swappiness: int | None
    has_zswap: bool
    root_filesystem: str
    has_uefi: bool
    has_kvm_device: bool
    # The accelerator and the reason that the last trial of KVM gave, if there was one in this boot.
    kvm_trial: Mapping[str, str]

    @property
    def os_ids(self) -> set[str | None]:
        """The distribution's own ID, and those of its ancestors."""
        return {self.os_release.get("ID"), *self.os_release.get("ID_LIKE", "").split()}

    @property
    def guest(self) -> str:
        return "fedora" if "fedora" in self.os_ids else "debian"

    @property
    def sudo(self) -> str:
        """How a fix begins a command for root. Proxmox has no sudo, nor has a Debian with a root password."""
        return "sudo " if "sudo" in self.programs else ""

    @property
    def has_huge_pages(self) -> bool:
        return self.facts["transparent_huge_pages"] not in (None, "never")

    @property
    def should_have_kvm(self) -> bool:
        """Inside a VM, /dev/kvm often opens and boots nothing. On bare metal that is a fault, or a busy moment."""
        return self.has_kvm_device and not self.facts["virtual_machine"]

    def facts_for(self, used: frozenset[int] = frozenset()) -> dict[str, Any]:
        """Return the facts with the caches and governor of the `used` CPUs, or of the first: cores may differ."""
        core = next(core for core in self.online_cores if core.cpus & used or not used)
        return {
            **self.facts,
            "caches_kib": core.caches_kib,
            "governor": core.governor,
            "frequency_driver": core.frequency_driver,
        }


def _turbo(cpus: Path) -> bool | None:
    if no_turbo := sysfs.optional(cpus / "intel_pstate/no_turbo"):
        return no_turbo == "0"
    return {"1": True, "0": False}.get(sysfs.text_of(cpus / "cpufreq/boost"))


def _programs(root: Path) -> Iterator[str]:
    for folder in process.search_path().split(":"):
        with suppress(OSError):
            files = os.scandir(f"{root}/{Path(folder).absolute()}")
            yield from (file.name for file in files if os.access(file, os.X_OK))


def _root_filesystem(proc: Path) -> str:
    """Of several mounts on one folder, the last counts."""
    mounts = map(str.split, (proc / "self/mounts").read_text().splitlines())
    return {folder: kind for _, folder, kind, *_ in mounts}.get("/", "this file system")


def _kvm_trial(root: Path) -> dict[str, str]:
    try:
        trial: dict[str, str] = json.loads((root / paths.STATE.relative_to("/") / "kvm.json").read_text())
    except (OSError, ValueError):
        return {}
    return trial if trial.get("boot_id") == procfs.boot_id(root / "proc") else {}


def read_host(root: Path = Path("/")) -> Host:
    sys = root / "sys"
    proc = root / "proc"
    ksm = Ksm(sys)
    smt = Smt(sys)
    online = smt.online()
    online_cores = read_cores(online, sys)
    cpuinfo = (proc / "cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)$", cpuinfo, re.MULTILINE)
    # Only Linux 6.1 and later have this file.
    architecture = sysfs.optional(proc / "sys/kernel/arch") or platform.machine()
    kernel = sysfs.text_of(proc / "sys/kernel/osrelease")
    release_text = sysfs.optional(root / "etc/os-release") or sysfs.text_of(root / "usr/lib/os-release")
    os_release = dict(re.findall(r"""^(\w+)=["']?(.*?)["']?$""", release_text, re.MULTILINE))
    # libvirt chooses the firmware from these descriptions.
    firmware = (*root.glob("usr/share/qemu/firmware/*.json"), *root.glob("etc/qemu/firmware/*.json"))
    return Host(
        facts={
            "cpu": model[1] if model else architecture,
            "cpus": len(online),
            "cores": len(online_cores),
            "memory_mib": memory.meminfo_mib("MemTotal", proc),
            "swap_mib": memory.meminfo_mib("SwapTotal", proc),
            "kernel": kernel,
            "os": os_release.get("PRETTY_NAME"),
            "virtual_machine": bool(re.search(r"^flags.* hypervisor\b", cpuinfo, re.MULTILINE)),
            # scripts/private-kernel.sh gives its kernel this suffix.
            "private_kernel": "-ksmlab-private" in kernel,
            "smt": smt.state(),
            "smt_control": smt.control(),
            "transparent_huge_pages": memory.huge_page_mode(sys),
            "turbo": _turbo(smt.cpus),
            "max_page_sharing": ksm.read("max_page_sharing"),
            "merge_across_nodes": ksm.read("merge_across_nodes"),
            "mitigations": {file.name: sysfs.optional(file) for file in sorted(smt.cpus.glob("vulnerabilities/*"))},
            # If ksmtuned starts at boot, it would overwrite any other settings.
            "ksmtuned": ksmtuned.starts_at_boot(root),
        },
        architecture=architecture,
        os_release=os_release,
        programs=frozenset(_programs(root)),
        online_cores=online_cores,
        cores=read_cores(procfs.allowed_cpus(proc / "self"), sys),
        fragile_cpusets=fragile_cpusets(root),
        available_mib=memory.available_mib(proc),
        ksm_files=frozenset(file.name for file in ksm.folder.glob("*")),
        # Only root can tell, and a dry run needs no root.
        ksm_writable=os.geteuid() != 0 or os.access(ksm.folder / "run", os.W_OK),
        ksm_boot_files=managers.boot_files(root),
        ksmd=procfs.find_ksmd(proc),
        ksmtuned_runs="ksmtuned" in procfs.running_programs(proc),
        why_no_limit=cgroup.why_no_limit(root),
        swaps=swap.devices(proc),
        swappiness=sysfs.optional_int(proc / "sys/vm/swappiness"),
        root_filesystem=_root_filesystem(proc),
        has_zswap=(sys / swap.ZSWAP).exists(),
        has_uefi=any('"x86_64"' in file.read_text() for file in firmware),
        has_kvm_device=(root / "dev/kvm").exists(),
        kvm_trial=_kvm_trial(root),
    )


# This machine as the command found it. Custody reads it anew, once it has undone what a killed run left changed.
current_host = functools.cache(read_host)
