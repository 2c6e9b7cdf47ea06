"""What was planned and has no result."""

from collections.abc import Sequence
from typing import NamedTuple

from lab.plan.factors import Level
from lab.results.row import Row
from lab.results.run import RunInfo


class Gap(NamedTuple):
    # "measurement", "burst" or "ramp".
    kind: str
    levels: dict[str, Level]
    label: str | None
    vms: int
    # Empty if it was not reached, or the run does not say.
    problems: Sequence[str]


def gaps_in(rows: Sequence[Row], info: RunInfo) -> list[Gap]:
    """The measurements that failed at every attempt, each with the problems of its last."""
    kept: dict[object, Row] = {}
    # The valid rows come last, so that each takes the place of its failed attempts.
    for row in sorted(rows, key=lambda row: row.valid):
        kept[info.setting_of(row), row.label, row.repeat, row.vms] = row
    return [
        Gap("measurement", info.setting_of(row).levels(info.grid), row.label, row.vms, row.problems)
        for row in kept.values()
        if not row.valid
    ]
