"""The numbers that the curves show: each state's means over the repeats, at each count."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from lab.analysis.findings import Finding
from lab.analysis.intervals import DESCRIPTIVE, Interval, Kind
from lab.analysis.table import Measure
from lab.report.study import Study, labelled
from lab.results.run import Run

COLUMNS: tuple[str, ...] = (
    *("run", "vms", "label", "ksm", "repeats", "rps", "rps_low", "rps_high", "ratio", "low", "high"),
    *("fleet_mib", "fleet_mib_low", "fleet_mib_high", "environment", "ram_saved_mib"),
)


@dataclass(frozen=True)
class Means:
    vms: int
    rps: Interval
    # This is the ratio to the baseline's speed, so the baseline itself has none.
    ratio: Interval | None
    ram_mib: Interval | None
    # This is how much less RAM the state used than the unmerged one, if its pages are merged.
    saved_mib: float | None


def of_state(study: Study, finding: Finding, label: str) -> list[Means]:
    table = finding.table
    saved = study.saved_mib(finding, label) if study.analysis.states[label].treatment.shares else {}
    curve = []
    for vms in table.counts(label):
        rps = DESCRIPTIVE.mean(table.series(Measure.SPEED, label, vms).values())
        assert rps
        ram = DESCRIPTIVE.mean(table.values(study.ram_field, label, [vms]), Kind.DIFFERENCE)
        curve.append(Means(vms, rps, finding.ratios.get(label, {}).get(vms), ram, saved.get(vms)))
    return curve


def _row(study: Study, name: str, finding: Finding, label: str, means: Means) -> dict[str, Any]:
    first = finding.table.rows(label, [means.vms])[0]
    fleet_mib = means.ram_mib if study.ram_field is Measure.FLEET else None
    values: list[object] = [name, means.vms, label, first.ksm, means.rps.repeats]
    for interval in (means.rps, means.ratio, fleet_mib):
        values += [interval.estimate, interval.low, interval.high] if interval else [None, None, None]
    return dict(zip(COLUMNS, [*values, first.environment, means.saved_mib], strict=True))


def rows(runs: Sequence[Run]) -> Iterator[dict[str, Any]]:
    """The rows of `export --summary`. Each key that a run varies has a column of its own."""
    studies = [Study.of(run) for run in runs]
    keys = list(dict.fromkeys(chain.from_iterable(study.analysis.grid for study in studies)))
    for study, name, _ in labelled(studies):
        for finding in study.analysis.findings:
            levels = finding.setting.at("memory", study.run.info.guest_mib(finding.setting)).levels(keys)
            # Rows that were imported from a table of several runs stay apart.
            run_name = "/".join(str(part) for part in (name, levels.pop("run", None)) if part)
            for label in study.analysis.states:
                for means in of_state(study, finding, label):
                    yield _row(study, run_name, finding, label, means) | levels
