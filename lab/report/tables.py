"""The report's tables, as text cells that the page and the terminal both show."""

import json
import math
import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from lab.analysis.findings import Finding
from lab.analysis.intervals import Estimate, estimate
from lab.plan.arms import Arm
from lab.plan.model import Plan
from lab.plan.values import spell_counts
from lab.report.study import Study

NOT_AVAILABLE = "not available"
MOST_EXCLUDED_ROWS = 200
CAUSES = {
    "guest_cpu_ms_per_request": "Web guests' CPU per request (ms)",
    "balancer_cpu_ms_per_request": "Balancer's CPU per request (ms)",
    "load_cpu_ms_per_request": "Load generator's CPU per request (ms)",
    "relay_cpu_ms_per_request": "Relay's CPU per request (ms)",
    "ksmd_cpu_percent": "ksmd's CPU (% of one)",
    "context_switches_per_request": "Context switches per request",
    "cow_ksm": "Merged pages split by a write",
    "saved_before_mib": "Saved before the load (MiB)",
    "saved_mib": "Saved after the load (MiB)",
    "zero_mib": "Of that, pages of zeros (MiB)",
    "guest_ram_mib": "Guest RAM in use, Pss (MiB)",
    "qemu_mib": "QEMU's own memory, Pss (MiB)",
    "huge_mib": "Guest RAM in huge pages (MiB)",
    "swapped_pages": "Pages swapped",
    "steal_percent": "CPU stolen by an outer hypervisor (%)",
    "cpu_mhz": "CPU frequency (MHz)",
    "throttle_events": "Thermal throttling events",
    "page_faults_per_request": "Page faults per request",
    "cycles_per_request": "Cycles per request",
    "instructions_per_request": "Instructions per request",
    "llc_misses_per_request": "Last-level cache misses per request",
    "dtlb_misses_per_request": "Data TLB misses per request",
    "itlb_misses_per_request": "Instruction TLB misses per request",
}
_ALWAYS_SHOWN = ("vms", "ksm", "concurrency", "seconds", "requests", "repeats", "guest", "accel", "seed")
_FLAGS = (*_ALWAYS_SHOWN, "smt", "workload", "cores", "memory", "huge_pages", "tool", "keep_alive", "load_host")


class Grid(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def number(value: float | None, missing: str = NOT_AVAILABLE) -> str:
    if value is None:
        return missing
    return f"{value:,.0f}" if abs(value) >= 100 or value == 0 else f"{value:.3g}"


def _ratio(found: Estimate | None) -> str:
    if found is None:
        return "-"
    return f"{found.ratio:.2f}" + ("" if found.low is None else f" [{found.low:.2f}, {found.high:.2f}]")


def rate(finding: Finding, label: str, vms: int) -> Estimate | None:
    """The geometric mean of the repeats' requests per second, with its interval."""
    return estimate([math.log(rps) for rps in finding.table.values("rps", label, [vms])])


def results(study: Study, finding: Finding) -> Grid:
    analysis, table = study.analysis, finding.table
    rows = []
    for vms in sorted({vms for label in table.cells for vms in table.counts(label)}):
        shown = [(label, mean) for label in analysis.arms if (mean := rate(finding, label, vms))]
        for label, mean in shown:
            saved = (
                table.mean("saved_mib", label, [vms]) if analysis.arms[label] in (Arm.MERGED, Arm.SCANNING) else None
            )
            ratio = _ratio(finding.ratios.get(label, {}).get(vms))
            per_guest = number(table.mean("per_guest_mib", label, [vms]), "-")
            rows.append([str(vms), label, str(mean.repeats), number(mean.ratio), ratio, number(saved, "-"), per_guest])
    header = ["VMs", "arm", "n", "req/s", f"ratio to {analysis.baseline} [95%]", "saved MiB", "MiB/guest"]
    return Grid(study.name_of(finding.setting), header, rows)


def causes(study: Study, finding: Finding) -> Grid:
    labels, table = list(study.analysis.arms), finding.table
    counts = finding.counts or sorted({vms for label in labels for vms in table.counts(label)})
    rows = [
        [title, *(number(table.mean(field, label, counts)) for label in labels)]
        for field, title in CAUSES.items()
        if not field.startswith("relay") or any(table.values(field, label, counts) for label in labels)
    ]
    title = ", ".join(filter(None, [study.name_of(finding.setting), f"means at {spell_counts(counts)} VMs"]))
    return Grid(title, ["", *labels], rows)


def excluded(study: Study) -> Grid:
    points = [point for point in study.points if not point.valid]
    rows = [
        [str(point.repeat), str(point.vms), point.label, str(point.attempt or "-"), "; ".join(point.problems)]
        for point in points[:MOST_EXCLUDED_ROWS]
    ]
    title = f"the first {len(rows)} of {len(points)}; `ksmlab export` has them all" if len(rows) < len(points) else ""
    return Grid(title, ["repeat", "VMs", "arm", "attempt", "why"], rows)


def warnings(study: Study) -> list[str]:
    counted = Counter(warning for point in study.points if point.valid for warning in point.warnings)
    return [f"In {count} of {study.valid_count} valid measurements, {text}." for text, count in counted.most_common()]


def _flatten(prefix: str, values: dict[str, Any]) -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= _flatten(f"{prefix}{key}.", value)
        else:
            text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
            flat[f"{prefix}{key}"] = (
                text if value is not None else "not set" if prefix.startswith("plan") else NOT_AVAILABLE
            )
    return flat


def facts(study: Study) -> dict[str, str]:
    """All that run.json records, one line each."""
    values = study.run.info.model_dump(mode="json", exclude={"format", "seed", "measurements", "contrast"})
    values["plan"] = {key: value for key, value in values["plan"].items() if key not in ("contrast", "description")}
    return _flatten("", values)


def differences(studies: Sequence[Study], names: Sequence[str]) -> Grid:
    known = [facts(study) for study in studies]
    for study, own in zip(studies, known, strict=True):
        # An imported run has no plan, so its rows must speak for it.
        for field in ("vms", "label", "smt", "concurrency", "tool", "accel", "guest", "workload"):
            seen = dict.fromkeys(str(value) for point in study.points if (value := getattr(point, field)) is not None)
            if any(other.run.info.imported for other in studies):
                own[f"rows.{field}"] = ", ".join(sorted(seen, key=lambda text: (len(text), text))[:20]) or NOT_AVAILABLE
    keys = dict.fromkeys(key for own in known for key in own)
    rows = [[key, *(own.get(key, NOT_AVAILABLE) for own in known)] for key in keys]
    return Grid("", ["", *names], [row for row in rows if len(set(row[1:])) > 1])


def repeat_command(study: Study) -> tuple[str, str]:
    """The command that repeats the run, and the plan.toml that it needs for settings without a flag."""
    defaults = Plan().model_dump(mode="json")
    plan = {key: value for key, value in study.run.info.plan.items() if value is not None and key != "description"}
    chosen = {key: value for key, value in plan.items() if key in _ALWAYS_SHOWN or value != defaults.get(key)}
    lines = [f"{key} = {json.dumps(value)}" for key, value in chosen.items() if key not in (*_FLAGS, "contrast")]
    lines += [f"contrast.{key} = {json.dumps(value)}" for key, value in chosen.get("contrast", {}).items() if value]
    words = ["sudo", "ksmlab", "sweep", *(["plan.toml"] if lines else [])]
    for key, value in ((key, value) for key, value in chosen.items() if key in _FLAGS):
        if isinstance(value, list):
            value = spell_counts(value) if key == "vms" else ",".join(map(str, value))
        # The run keeps a copy of its workload, which may have been the user's own file.
        value = f"{study.run.name}/workload.toml" if key == "workload" else value
        words += [f"--{key.replace('_', '-')}", *([] if value is True else [str(value)])]
    return shlex.join(words), "\n".join(lines)
