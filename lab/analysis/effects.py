"""What an arm, or a level of a factor, does to speed, CPU, latency and memory. All is paired within repeats."""

import math
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

from lab.analysis.findings import Analysis, Finding
from lab.analysis.intervals import mean_of
from lab.analysis.setting import Setting
from lab.analysis.table import TIMED, Kind, Measure, Pairs, Table, averaged, changes, paired
from lab.plan.factors import FACTORS, Level

ARM_KEY = "ksm"


@dataclass(frozen=True)
class Change:
    """From `before` to `after`, as a ratio or a difference, with its 95% interval."""

    kind: Kind
    before: float
    after: float
    estimate: float
    low: float | None
    high: float | None
    repeats: int

    @classmethod
    def of(cls, kind: Kind, pairs: Pairs) -> Self:
        unscaled: Callable[[float], float] = math.exp if kind is Kind.RATIO else float
        before, after = (unscaled(statistics.fmean(side)) for side in zip(*pairs.values(), strict=True))
        mean = mean_of(list(changes(pairs).values()))
        low, high = (None if end is None else unscaled(end) for end in (mean.low, mean.high))
        return cls(kind, before, after, unscaled(mean.value), low, high, mean.repeats)


class Comparison(NamedTuple):
    """`key` goes from `baseline` to `level`, in the arm `label`."""

    key: str
    level: Level
    baseline: Level
    label: str


@dataclass(frozen=True)
class Effect:
    comparison: Comparison
    measure: Measure
    counts: tuple[int, ...]
    # The settings, at the compared level, that it is averaged over.
    settings: tuple[Setting, ...]
    change: Change
    # The one that stands for its comparison and measure in a summary.
    leads: bool


def _pooled(
    comparison: Comparison, measure: Measure, parts: Mapping[tuple[Setting, int], Pairs], *, leads: bool
) -> Iterator[Effect]:
    if pairs := averaged(parts.values()):
        counts = tuple(sorted({vms for _, vms in parts}))
        settings = tuple(dict.fromkeys(setting for setting, _ in parts))
        yield Effect(comparison, measure, counts, settings, Change.of(measure.kind, pairs), leads)


def _by_count(
    comparison: Comparison, measure: Measure, parts: Mapping[tuple[Setting, int], Pairs], planned: Sequence[int]
) -> Iterator[Effect]:
    """At each count; and over the contrast's counts, except for the fleet's memory, which the largest stands for."""
    counts = sorted({vms for (_, vms), pairs in parts.items() if pairs})
    leading = counts[-1:] if measure is Measure.FLEET else [vms for vms in counts if vms in planned]
    groups = [[vms] for vms in counts]
    for group in [*groups, leading] if len(leading) > 1 else groups:
        chosen = {place: pairs for place, pairs in parts.items() if pairs and place[1] in group}
        yield from _pooled(comparison, measure, chosen, leads=group == leading)


def _next_guest(comparison: Comparison, sides: Sequence[tuple[Table, Table]], labels: tuple[str, str]) -> list[Effect]:
    """Both slopes are taken over the same counts, since the cost need not be the same at every size."""
    parts = {}
    for before, after in sides:
        counts = [
            vms
            for vms in after.all_counts
            if before.series(Measure.FLEET, labels[0], vms) and after.series(Measure.FLEET, labels[1], vms)
        ]
        if pairs := paired(before.slopes(labels[0], counts), after.slopes(labels[1], counts)):
            parts[after.setting] = pairs, counts
    if not (pairs := averaged(pairs for pairs, _ in parts.values())):
        return []
    spanned = tuple(sorted({vms for _, counts in parts.values() for vms in counts}))
    return [Effect(comparison, Measure.NEXT_GUEST, spanned, tuple(parts), Change.of(Kind.DIFFERENCE, pairs), True)]


def of_arms(analysis: Analysis, finding: Finding) -> list[Effect]:
    """Each arm against the baseline, under one setting."""
    table, baseline, found = finding.table, analysis.baseline, list[Effect]()
    for label in (label for label in analysis.arms if label != baseline):
        comparison = Comparison(ARM_KEY, label, baseline, label)
        for measure in (*TIMED, Measure.FLEET):
            parts = {(table.setting, vms): table.pairs(measure, label, baseline, vms) for vms in table.counts(label)}
            found += _by_count(comparison, measure, parts, finding.planned_counts)
        found += _next_guest(comparison, [(table, table)], (baseline, label))
    return found


def _series(table: Table, *, measure: Measure, label: str, baseline: str, vms: int) -> dict[int, float]:
    if measure is Measure.SPEED_RATIO:
        return table.contrast(label, baseline, [vms]) if label != baseline else {}
    return table.series(measure, label, vms)


def _of_level(analysis: Analysis, comparison: Comparison) -> Iterator[Effect]:
    key, level, first, label = comparison
    sides = [
        (other.table, finding.table)
        for finding in analysis.findings
        if finding.setting[key] == level and (other := analysis.by_setting.get(finding.setting.at(key, first)))
    ]
    for measure in (*TIMED, Measure.SPEED_RATIO, Measure.FLEET):
        series = partial(_series, measure=measure, label=label, baseline=analysis.baseline)
        parts = {
            (after.setting, vms): paired(series(before, vms=vms), series(after, vms=vms))
            for before, after in sides
            for vms in after.counts(label)
        }
        yield from _by_count(comparison, measure, parts, analysis.contrast.vms or ())
    yield from _next_guest(comparison, sides, (label, label))


def of_levels(analysis: Analysis) -> list[Effect]:
    """Each level against its factor's first, in each arm that can feel it, averaged over the other factors."""
    if "run" in analysis.grid:
        # Repeats of different runs have nothing in common but their numbers.
        return []
    return [
        effect
        for key, (first, *others) in analysis.grid.items()
        if key in FACTORS
        for level in others
        for label, arm in analysis.arms.items()
        if arm.treatment.scans or not FACTORS[key].needs_scanning
        for effect in _of_level(analysis, Comparison(key, level, first, label))
    ]
