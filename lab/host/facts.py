"""What a run records about the machine and the lab. Nothing here may name the host or a user."""

import platform
import re
from typing import TypedDict

from lab import paths, process
from lab.host import ksmtuned, memory, sysfs, topology
from lab.host.ksm import Ksm
from lab.host.smt import Smt

_CPU = sysfs.SYS / "devices/system/cpu"
_VERSION_COMMANDS = {
    "qemu": ["qemu-system-x86_64", "--version"],
    "libvirt": ["libvirtd", "--version"],
    "perf": ["perf", "--version"],
}


class HostFacts(TypedDict):
    cpu: str
    cpus: int
    cores: int
    caches_kib: dict[str, int]
    memory_mib: int
    swap_mib: int
    kernel: str
    os: str | None
    virtual_machine: bool
    private_kernel: bool
    smt_control: str | None
    transparent_huge_pages: str | None
    governor: str | None
    turbo: bool | None
    max_page_sharing: str | None
    merge_across_nodes: str | None
    mitigations: dict[str, str | None]
    # Whether ksmtuned starts at boot, and so would overwrite any other settings.
    ksmtuned: bool


def _turbo() -> bool | None:
    no_turbo, boost = sysfs.optional(_CPU / "intel_pstate/no_turbo"), sysfs.optional(_CPU / "cpufreq/boost")
    return no_turbo == "0" if no_turbo else boost == "1" if boost else None


def os_release() -> dict[str, str]:
    try:
        return platform.freedesktop_os_release()
    except OSError:
        return {}


def is_virtual_machine() -> bool:
    return bool(re.search(r"^flags.* hypervisor\b", (sysfs.PROC / "cpuinfo").read_text(), re.MULTILINE))


def is_private_kernel() -> bool:
    """That of scripts/private-kernel.sh."""
    return "-ksmlab-private" in platform.release()


def caches_kib(cpu: int) -> dict[str, int]:
    return {f"L{level}": size for level, (size, _) in sorted(topology.caches(cpu).items())}


def host_facts(used: frozenset[int] = frozenset()) -> HostFacts:
    """The caches and the governor are those of the `used` CPUs, since a host's cores need not be alike."""
    cpuinfo = (sysfs.PROC / "cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)$", cpuinfo, re.MULTILINE)
    smt, ksm = Smt(), Ksm().settings()
    online = smt.online()
    cpu = min(used or online)
    return {
        "cpu": model[1] if model else platform.machine(),
        "cpus": len(online),
        "cores": len(topology.read_cores(online)),
        "caches_kib": caches_kib(cpu),
        "memory_mib": memory.meminfo_mib("MemTotal"),
        "swap_mib": memory.meminfo_mib("SwapTotal"),
        "kernel": platform.release(),
        "os": os_release().get("PRETTY_NAME"),
        "virtual_machine": is_virtual_machine(),
        "private_kernel": is_private_kernel(),
        "smt_control": smt.control(),
        "transparent_huge_pages": memory.huge_page_mode(),
        "governor": sysfs.optional(_CPU / f"cpu{cpu}/cpufreq/scaling_governor"),
        "turbo": _turbo(),
        "max_page_sharing": ksm.get("max_page_sharing"),
        "merge_across_nodes": ksm.get("merge_across_nodes"),
        "mitigations": {file.name: sysfs.optional(file) for file in sorted(_CPU.glob("vulnerabilities/*"))},
        "ksmtuned": ksmtuned.starts_at_boot(),
    }


def version_in(text: str) -> str | None:
    match = re.search(r"\d+\.\d+(\.\d+)?", text)
    return match[0] if match else None


def tool_versions() -> dict[str, str | None]:
    return {
        name: version_in(process.attempt(argv, timeout_s=60)[1]) if process.which(argv[0]) else None
        for name, argv in _VERSION_COMMANDS.items()
    }


def commit() -> str | None:
    """With "+changes" if the checkout's files differ from it. A copy that was sent to a host has it in a file."""
    checkout, note = paths.PACKAGE.parent, paths.PACKAGE / "COMMIT"
    if not ((checkout / ".git").exists() and process.which("git")):
        return note.read_text().strip() if note.exists() else None
    # Under sudo, an index that git refreshed would belong to root.
    git = ["git", "--no-optional-locks", "-C", str(checkout)]
    status, head, _ = process.attempt([*git, "rev-parse", "HEAD"], timeout_s=60)
    if status != 0:
        return None
    changed = process.attempt([*git, "status", "--porcelain", "--untracked-files=no"], timeout_s=60)[1]
    return head.strip() + ("+changes" if changed else "")
