"""The numbers that the curves show: each arm's means over the repeats, at each count."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lab.analysis.findings import Finding
from lab.analysis.intervals import Estimate, Mean, estimate, mean_of
from lab.analysis.table import Measure
from lab.report.study import Study, labelled
from lab.results.run import Run

COLUMNS: tuple[str, ...] = (
    *("run", "vms", "label", "ksm", "repeats", "rps", "rps_low", "rps_high", "ratio", "low", "high"),
    *("fleet_mib", "fleet_mib_low", "fleet_mib_high", "environment"),
)


@dataclass(frozen=True)
class Means:
    vms: int
    rps: Estimate
    # Over the baseline, which itself has none.
    ratio: Estimate | None
    ram_mib: Mean | None


def of_arm(study: Study, finding: Finding, label: str) -> list[Means]:
    table, found = finding.table, []
    for vms in table.counts(label):
        rps = estimate(list(table.series(Measure.SPEED, label, vms).values()))
        assert rps
        sizes = table.values(study.ram_field, label, [vms])
        found.append(Means(vms, rps, finding.ratios.get(label, {}).get(vms), mean_of(sizes) if sizes else None))
    return found


def _row(study: Study, name: str, finding: Finding, label: str, one: Means) -> dict[str, Any]:
    ratio, ram = one.ratio, one.ram_mib if study.ram_field is Measure.FLEET else None
    values = (
        *(name, one.vms, label, study.analysis.arms[label], one.rps.repeats),
        *(one.rps.ratio, one.rps.low, one.rps.high),
        *((ratio.ratio, ratio.low, ratio.high) if ratio else (None, None, None)),
        *((ram.value, ram.low, ram.high) if ram else (None, None, None)),
        finding.table.points(label, [one.vms])[0].environment,
    )
    return dict(zip(COLUMNS, values, strict=True))


def rows(runs: Sequence[Run]) -> Iterator[dict[str, Any]]:
    """For `export --summary`. A varied key has a column of its own."""
    studies = [Study.of(run) for run in runs]
    keys = list(dict.fromkeys(key for study in studies for key in study.analysis.grid))
    for study, name, _ in labelled(studies):
        for finding in study.analysis.findings:
            levels = finding.setting.levels(keys)
            # Rows that were imported from a table of several runs stay apart.
            own_name = "/".join(str(part) for part in (name, levels.pop("run", None)) if part)
            for label in study.analysis.arms:
                for one in of_arm(study, finding, label):
                    yield _row(study, own_name, finding, label, one) | levels
