"""report.html for many hosts: each one's own answer, side by side."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from lab.hosts.names import PAGE, folder_name, shown
from lab.results.derived import publish
from lab.results.run import RunInfo

UNKNOWN = "not available"


def _size(kib: int) -> str:
    return f"{kib / 1024:.4g} MiB" if kib >= 1024 else f"{kib} KiB"


def _percent(ratio: float) -> str:
    return f"{100 * (ratio - 1):+.1f}%"


@dataclass(frozen=True)
class Entry:
    """A host with a whole run."""

    name: str
    info: RunInfo
    # Its `report --json`.
    report: Mapping[str, Any]

    @property
    def cpu(self) -> str:
        return str(self.info.host.get("cpu", UNKNOWN))

    @property
    def caches(self) -> str:
        caches = self.info.host.get("caches_kib") or {}
        return ", ".join(f"{level} {_size(kib)}" for level, kib in caches.items()) or UNKNOWN

    @property
    def guests(self) -> str:
        return "emulated" if self.report["emulated"] else "nested KVM" if self.report["nested"] else "KVM"

    @property
    def ratio(self) -> float | None:
        return None if self.report["withheld"] else self.report["ratio"]

    @property
    def interval(self) -> tuple[float, float] | None:
        low, high = self.report["low"], self.report["high"]
        return (low, high) if self.ratio and low and high else None

    @property
    def comparison(self) -> str:
        """The same on every host, since it is the plan's."""
        contrast = self.report["contrast"]
        return f"{contrast['label']} against {contrast['baseline']}" if contrast["label"] else "no comparison"

    @property
    def speed(self) -> str:
        if self.ratio is None:
            return "withheld" if self.report["withheld"] else UNKNOWN
        bounds = " to ".join(map(_percent, self.interval)) if self.interval else "too few repeats for an interval"
        return f"{_percent(self.ratio)} ({bounds})"

    @property
    def saved(self) -> str:
        memory = self.report["memory"]
        return f"{memory['saved_mib']:,.0f} MiB at {memory['vms']} VM{'s' * (memory['vms'] > 1)}" if memory else UNKNOWN

    @property
    def details(self) -> dict[str, object]:
        host, info = self.info.host, self.info
        return {
            "Cores": f"{host.get('cores', '?')} ({host.get('cpus', '?')} threads)",
            "RAM": f"{host['memory_mib']:,} MiB" if "memory_mib" in host else None,
            "System": host.get("os"),
            "Kernel": host.get("kernel"),
            "QEMU": info.versions.get("qemu"),
            "Guest": f"{info.image.get('guest', '')} {info.image.get('release', '')}".strip(),
            "Pairing": self.report["pairing"],
            "ksmlab": f"{info.ksmlab} {info.commit or ''}".strip(),
        }


def _reach(entries: Sequence[Entry]) -> float:
    """Half the width of the one scale that all hosts share, as a log ratio."""
    ratios = [one for entry in entries for one in (entry.ratio, *(entry.interval or ())) if one]
    return 1.1 * max([0.02, *(abs(math.log(ratio)) for ratio in ratios)])


def write(folder: Path, entries: Sequence[Entry], failed: Mapping[str, str]) -> Path:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    reach = _reach(entries)
    templates.filters |= {
        "shown": shown,
        "link": lambda name: f"{quote(folder_name(name))}/{PAGE}",
        "place": lambda ratio: f"{50 + 50 * math.log(ratio) / reach:.2f}%",
    }
    text = templates.get_template("hosts.html.j2").render(
        entries=entries,
        failed=failed,
        partial=[name for name in failed if (folder / folder_name(name) / PAGE).exists()],
        ends=[_percent(math.exp(end)) for end in (-reach, reach)],
        unknown=UNKNOWN,
    )
    return publish(folder, "report of hosts", {PAGE: text.encode(errors="replace")})[PAGE]
