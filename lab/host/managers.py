"""Whatever else writes KSM's settings on this host."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from lab.host import ksmtuned, memory, procfs, sysfs
from lab.host.ksm import SCAN
from lab.paths import JOURNAL

_TUNED_PROFILES = ("cpu-partitioning", "realtime-virtual-host")
# A file hides those of the same name in the folders before its own.
_TMPFILES_FOLDERS = ("usr/lib", "usr/local/lib", "run", "etc")
_TMPFILES_LINE = re.compile(r"""^\s*[wf]\S*\s+["']?/sys/kernel/mm/ksm/""", re.MULTILINE)
_SYSFS_CONF_LINE = re.compile(r"^\s*kernel/mm/ksm/\S+\s*=", re.MULTILINE)
_COMMAND_LINE = re.compile(r"""^(?!\s*[#;]).*(>\s*|\btee\s.*)["']?/sys/kernel/mm/ksm/""", re.MULTILINE)
_UNITS_AND_SCRIPTS = (
    "etc/systemd/system/*.wants/*.service",
    "etc/systemd/system/*.service.d/*.conf",
    "etc/rc.local",
    "etc/rc.d/rc.local",
    "etc/crontab",
    "etc/cron.d/*",
)
_PLATFORM_DAEMONS = {
    "momd": "MOM (oVirt's; starts and stops KSM by the cluster's policy)",
    "virt-handler": "virt-handler (KubeVirt's; starts and stops KSM if its ksmConfiguration selects this node)",
}
UBUNTU_CONFIG = "etc/default/qemu-kvm"


def _matching(files: Iterable[Path], line: re.Pattern[str]) -> Iterator[Path]:
    for file in files:
        with suppress(OSError):
            if line.search(sysfs.text_of(file)):
                yield file


def boot_files(root: Path) -> list[str]:
    """The files from which systemd-tmpfiles, sysfsutils, a unit or a script sets KSM at boot."""
    tmpfiles: dict[str, Path] = {}
    for folder in _TMPFILES_FOLDERS:
        tmpfiles |= {file.name: file for file in root.glob(f"{folder}/tmpfiles.d/*.conf")}
    # A unit that several targets want is linked from each, and counts once.
    commands: dict[Path, Path] = {}
    for pattern in _UNITS_AND_SCRIPTS:
        commands |= {file.resolve(): file for file in root.glob(pattern)}
    files = [
        *_matching(tmpfiles.values(), _TMPFILES_LINE),
        *_matching(commands.values(), _COMMAND_LINE),
        *_matching([root / "etc/sysfs.conf", *root.glob("etc/sysfs.d/*.conf")], _SYSFS_CONF_LINE),
    ]
    return [f"/{file.relative_to(root)}" for file in sorted(files) if file.name != "ksm.service"]


def _ksmtuned(settings: Mapping[str, str], root: Path) -> str:
    host_mib = memory.meminfo_mib("MemTotal", root / "proc")
    percent = ksmtuned.threshold_percent(host_mib, root)
    spare = memory.meminfo_mib("MemAvailable", root / "proc") / host_mib
    if percent >= 100:
        return "ksmtuned (running; rewrites the settings every minute)"
    if settings.get("run") == SCAN:
        return f"ksmtuned (running; stops KSM once over {percent:.0f}% of the RAM is to spare)"
    return (
        f"ksmtuned (running; keeps KSM off until under {percent:.0f}% of the RAM is to spare, and {spare:.0%} is now;"
        " see KSM_THRES_COEF)"
    )


def managers(settings: Mapping[str, str], root: Path) -> list[str]:
    """Name each manager, and say in brackets what it does."""
    programs = procfs.running_programs(root / "proc")
    names = [name for daemon, name in _PLATFORM_DAEMONS.items() if daemon in programs]
    if "ksmtuned" in programs:
        names.append(_ksmtuned(settings, root))
    elif ksmtuned.starts_at_boot(root):
        names.append("ksmtuned (not running, but starts at boot)")
    if any(root.glob("etc/systemd/system/*.wants/ksm.service")):
        names.append("ksm.service (enabled; starts KSM at boot)")
    profile = sysfs.text_of(root / "etc/tuned/active_profile")
    if any(name in profile for name in _TUNED_PROFILES):
        names.append(f"tuned (profile {profile}; turns KSM off)")
    if switch := ksmtuned.shell_value(root / UBUNTU_CONFIG, "KSM_ENABLED"):
        names.append(f"qemu-kvm (sets KSM at boot; KSM_ENABLED={switch} in /{UBUNTU_CONFIG})")
    names += [f"{file} (sets KSM at boot)" for file in boot_files(root)]
    if settings.get("advisor_mode", "none") != "none":
        names.append("the kernel's advisor (sets pages_to_scan)")
    if (root / JOURNAL.relative_to("/")).exists():
        names.append("ksmlab (running, or killed: see `ksmlab restore`)")
    return names
