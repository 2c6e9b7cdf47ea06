"""A run's valid points, arranged so that only like is compared with like."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from lab.results.point import Point


class Setting(NamedTuple):
    """Everything but the arm and the VM count that can differ between rows. Settings are never pooled."""

    smt: str | None
    concurrency: int | None
    tool: str | None
    keep_alive: bool | None
    accel: str | None
    guest: str | None
    workload: str | None
    huge_pages: bool | None

    @classmethod
    def of(cls, point: Point) -> Self:
        # siege reports a measured mean, which differs in every run of one setting.
        asked = point.clients or (round(point.concurrency) if point.concurrency and point.tool != "siege" else None)
        return cls(
            point.smt, asked, point.tool, point.keep_alive, point.accel, point.guest, point.workload, point.huge_pages
        )

    def order(self) -> tuple[object, ...]:
        return (self.smt != "on", self.concurrency or 0, *map(str, self))


class Table:
    """The valid points of one setting, by label, VM count and repeat."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.cells: dict[str, dict[int, dict[int, Point]]] = {}

    def counts(self, label: str) -> list[int]:
        return sorted(self.cells.get(label, {}))

    def points(self, label: str, counts: Iterable[int]) -> list[Point]:
        return [point for vms in counts for point in self._at(label, vms).values()]

    def values(self, field: str, label: str, counts: Iterable[int]) -> list[float]:
        return [value for point in self.points(label, counts) if (value := getattr(point, field)) is not None]

    def mean(self, field: str, label: str, counts: Iterable[int]) -> float | None:
        values = self.values(field, label, counts)
        return statistics.fmean(values) if values else None

    def _at(self, label: str, vms: int) -> dict[int, Point]:
        return self.cells.get(label, {}).get(vms, {})

    def log_ratios(self, top: tuple[str, int], bottom: tuple[str, int]) -> dict[int, float]:
        """By repeat, for the repeats that have both (label, count) cells."""
        upper, lower = self._at(*top), self._at(*bottom)
        return {r: math.log((upper[r].rps or 0) / (lower[r].rps or 0)) for r in sorted(upper.keys() & lower.keys())}

    def paired_counts(self, label: str, baseline: str, among: Iterable[int]) -> list[int]:
        return [vms for vms in among if self._at(label, vms).keys() & self._at(baseline, vms).keys()]

    def contrast(self, label: str, baseline: str, counts: Sequence[int]) -> dict[int, float]:
        """By repeat, the mean log ratio over the counts. A repeat that lacks one would average something else."""
        ratios = [self.log_ratios((label, vms), (baseline, vms)) for vms in self.paired_counts(label, baseline, counts)]
        whole = set.intersection(*map(set, ratios)) if ratios else set()
        return {repeat: statistics.fmean(ratio[repeat] for ratio in ratios) for repeat in sorted(whole)}


def tabulate(points: Iterable[Point]) -> list[Table]:
    tables: dict[Setting, Table] = {}
    for point in points:
        if point.valid and point.rps is not None and point.rps > 0:
            setting = Setting.of(point)
            if setting not in tables:
                tables[setting] = Table(setting)
            tables[setting].cells.setdefault(point.label, {}).setdefault(point.vms, {})[point.repeat] = point
    return [tables[setting] for setting in sorted(tables, key=Setting.order)]
