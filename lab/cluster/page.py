"""report.html for many hosts: each one's own answer, side by side."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from lab.cluster.campaign import NOT_COLLECTED
from lab.cluster.collection import Collection
from lab.cluster.names import PAGE, folder_name
from lab.errors import LabError
from lab.report import page, templating
from lab.report.kinds import result_of
from lab.report.kinds.result import Result
from lab.report.study import Study
from lab.report.text.phrases import NOT_AVAILABLE
from lab.results.derived import publish
from lab.results.run import Run
from lab.words import visible


def _size(kib: int) -> str:
    return f"{kib / 1024:.4g} MiB" if kib >= 1024 else f"{kib} KiB"


@dataclass(frozen=True)
class Entry:
    """A host with a whole run."""

    name: str
    study: Study

    @property
    def cpu(self) -> str:
        return str(self.study.run.info.host.get("cpu", NOT_AVAILABLE))

    @property
    def caches(self) -> str:
        caches = self.study.run.info.host.get("caches_kib") or {}
        return ", ".join(f"{level} {_size(kib)}" for level, kib in caches.items()) or NOT_AVAILABLE

    @property
    def virtualisation(self) -> str:
        if self.study.emulated:
            return "emulated"
        return "nested KVM" if self.study.nested else "KVM"

    @cached_property
    def result(self) -> Result:
        return result_of(self.study)

    @property
    def comparison(self) -> str:
        """Name what the speed compares. It comes from the plan, so it is the same on every host."""
        analysis = self.study.analysis
        return f"{analysis.label} against {analysis.baseline}" if analysis.label else "no comparison"

    @property
    def speed(self) -> str:
        return self.result.brief.speed

    @property
    def saved(self) -> str:
        brief = self.result.brief
        return f"With {brief.setting}: {brief.memory}" if brief.setting else brief.memory

    @property
    def details(self) -> dict[str, object]:
        info = self.study.run.info
        return {
            "Cores": f"{info.host.get('cores', '?')} ({info.host.get('cpus', '?')} threads)",
            "RAM": f"{info.host['memory_mib']:,} MiB" if "memory_mib" in info.host else None,
            "System": info.host.get("os"),
            "Kernel": info.host.get("kernel"),
            "QEMU": info.versions.get("qemu"),
            "Guest": f"{info.image.get('guest', '')} {info.image.get('release', '')}".strip(),
            "Pairing": self.study.pairing,
            "ksmlab": f"{info.ksmlab} {info.commit or ''}".strip(),
        }


def render(folder: Path, entries: Sequence[Entry], failed: Mapping[str, str]) -> str:
    effects = [effect for entry in entries if (effect := entry.result.brief.effect)]
    # All hosts' bars share one scale of log ratios, from -reach to reach. It has room for 2% at least.
    reach = 0.02
    for effect in effects:
        for ratio in filter(None, (effect.estimate, effect.low, effect.high)):
            reach = max(reach, abs(math.log(ratio)))
    reach *= 1.1
    templates = templating.environment(Path(__file__).parent)
    templates.filters |= {
        "shown": visible,
        "link": lambda name: f"{quote(folder_name(name))}/{PAGE}",
        "place": lambda ratio: f"{50 + 50 * math.log(ratio) / reach:.2f}%",
    }
    return templates.get_template("hosts.html.j2").render(
        entries=entries,
        failed=failed,
        partial=[name for name in failed if (folder / folder_name(name) / PAGE).exists()],
        ends=[f"{math.expm1(end):+.1%}" for end in (-reach, reach)],
        unknown=NOT_AVAILABLE,
        has_bars=bool(effects),
    )


def write(collection: Collection) -> tuple[Path, list[Entry], dict[str, str]]:
    """Write each host's own report, and the page of all hosts.

    Return the page's path, the hosts with a whole run, and the reason why each other host has none.
    """
    entries = []
    failed = {}
    for host, reason in sorted(collection.ledger.hosts.items()):
        try:
            if collection.has_run(host):
                study = Study.of(Run.open(collection.folder_of(host)))
                page.write([study], study.run.folder)
                if reason is None:
                    entries.append(Entry(host, study))
                    continue
            failed[host] = reason or NOT_COLLECTED
        except LabError as error:
            failed[host] = reason or error.with_fix
    text = render(collection.folder, entries, failed).encode(errors="replace")
    return publish(collection.folder, "report of hosts", {PAGE: text}, is_held=True)[PAGE], entries, failed
