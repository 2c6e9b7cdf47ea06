"""ksmtuned, the script that rules KSM on Proxmox and on Red Hat's systems. It rewrites the settings every minute."""

from __future__ import annotations

import re
from pathlib import Path

from lab.host import sysfs

CONFIG = "etc/ksmtuned.conf"
# ksmtuned scales its sleep from a host of this size.
_NOMINAL_KIB = 16 * 1024 * 1024
_LEAST_SLEEP_MS = 10


def starts_at_boot(root: Path) -> bool:
    return any(root.glob("etc/systemd/system/*.wants/ksmtuned.service"))


def shell_value(file: Path, name: str) -> str:
    """What a file of shell variables last assigns to the name. It is empty if nothing does."""
    values = re.findall(rf"""^\s*(?:export\s+)?{name}=["']?(\w*)""", sysfs.text_of(file), re.MULTILINE)
    return values[-1] if values else ""


def threshold_percent(host_mib: int, root: Path) -> float:
    """The share of the RAM that must be free, and not be QEMU's, for ksmtuned to stop KSM."""

    def number(name: str, default: int) -> int:
        text = shell_value(root / CONFIG, name)
        return int(text) if text.isdecimal() else default

    return max(number("KSM_THRES_COEF", 20), 100 * number("KSM_THRES_CONST", 2048) / (1024 * host_mib))


def sleep_ms(nominal: int, host_kib: int) -> int:
    """The sleep_millisecs that ksmtuned makes of KSM_SLEEP_MSEC."""
    return max(_LEAST_SLEEP_MS, nominal * _NOMINAL_KIB // host_kib)


def nearest_nominal_sleep(wanted_ms: int, host_mib: int) -> int:
    return wanted_ms * host_mib * 1024 // _NOMINAL_KIB


def nominal_sleep(wanted_ms: int, host_mib: int) -> int | None:
    """The KSM_SLEEP_MSEC from which ksmtuned arrives at just this sleep, if there is one."""
    near = nearest_nominal_sleep(wanted_ms, host_mib)
    # The host's RAM is known in whole MiB, and ksmtuned reads it in KiB.
    for nominal in range(near, near + 3):
        if all(sleep_ms(nominal, host_mib * 1024 + rest) == wanted_ms for rest in (0, 1023)):
            return nominal
    return None
