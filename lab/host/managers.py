"""Whatever else writes KSM's settings on this host."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from lab.host import procfs, sysfs
from lab.paths import JOURNAL

_TUNED_PROFILES = ("cpu-partitioning", "realtime-virtual-host")
# A file hides those of the same name in the folders before its own.
_TMPFILES_FOLDERS = ("usr/lib", "usr/local/lib", "run", "etc")
_TMPFILES_LINE = re.compile(r"""^\s*[wf]\S*\s+["']?/sys/kernel/mm/ksm/""", re.MULTILINE)
_SYSFS_CONF_LINE = re.compile(r"^\s*kernel/mm/ksm/\S+\s*=", re.MULTILINE)


def ksmtuned_pids() -> list[int]:
    def is_ksmtuned(pid: int) -> bool:
        words = [Path(word).name for word in procfs.command_of(pid)[:2]]
        return procfs.name_of(pid) == "ksmtuned" or words in (["bash", "ksmtuned"], ["sh", "ksmtuned"])

    return [pid for pid in procfs.pids() if is_ksmtuned(pid)]


def _matches(file: Path, line: re.Pattern[str]) -> bool:
    try:
        return bool(line.search(sysfs.optional(file) or ""))
    except OSError:
        return False


def boot_files(root: Path = Path("/")) -> list[Path]:
    """The files from which systemd-tmpfiles or sysfsutils set KSM at boot."""
    tmpfiles = {file.name: file for folder in _TMPFILES_FOLDERS for file in root.glob(f"{folder}/tmpfiles.d/*.conf")}
    sysfs_conf = [root / "etc/sysfs.conf", *root.glob("etc/sysfs.d/*.conf")]
    found = [file for file in tmpfiles.values() if _matches(file, _TMPFILES_LINE)]
    return sorted(found + [file for file in sysfs_conf if _matches(file, _SYSFS_CONF_LINE)])


def managers(settings: Mapping[str, str], root: Path = Path("/")) -> list[str]:
    etc = root / "etc"
    profile = sysfs.optional(etc / "tuned/active_profile") or ""
    ubuntu = re.search(r"^KSM_ENABLED=(1|AUTO)", sysfs.optional(etc / "default/qemu-kvm") or "", re.MULTILINE)
    found = {
        "ksmtuned (running; rewrites the settings every minute)": ksmtuned_pids(),
        "ksm.service (enabled; starts KSM at boot)": list(etc.glob("systemd/system/*.wants/ksm.service")),
        f"tuned (profile {profile}; turns KSM off)": any(name in profile for name in _TUNED_PROFILES),
        "qemu-kvm (KSM_ENABLED in /etc/default/qemu-kvm)": ubuntu,
        **{f"/{file.relative_to(root)} (sets KSM at boot)": True for file in boot_files(root)},
        "the kernel's advisor (sets pages_to_scan)": settings.get("advisor_mode", "none") != "none",
        "ksmlab (running, or killed: see `ksmlab restore`)": (root / JOURNAL.relative_to("/")).exists(),
    }
    return [name for name, applies in found.items() if applies]
