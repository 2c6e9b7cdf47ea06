"""What a state, or a level of a factor, does to speed, CPU, latency and memory. All is paired within repeats."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lab.analysis.findings import Analysis, Finding
from lab.analysis.intervals import DESCRIPTIVE, Interval, Kind
from lab.analysis.table import TIMED, Measure, Pairs, Table, averaged, paired, slope_pairs
from lab.plan.factors import FACTORS, Level
from lab.results.settings import Setting

STATE_KEY = "ksm"


class Comparison(NamedTuple):
    """`key` goes from `baseline` to `level`, in the state `label`."""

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
    change: Interval
    # Whether this effect stands for its comparison and measure in a summary.
    leads: bool


# The pairs that an effect averages. The key is their setting, and the VM counts at which they were measured.
Parts = dict[tuple[Setting, tuple[int, ...]], Pairs]


def _pooled(comparison: Comparison, measure: Measure, parts: Parts, *, leads: bool) -> Iterator[Effect]:
    """Yields the effect that the parts give together, or nothing if they have no repeat in common."""
    if change := DESCRIPTIVE.change(measure.kind, averaged(parts.values())):
        counts = tuple(sorted({vms for _, spanned in parts for vms in spanned}))
        settings = tuple(dict.fromkeys(setting for setting, _ in parts))
        yield Effect(comparison, measure, counts, settings, change, leads)


def _by_count(comparison: Comparison, measure: Measure, parts: Parts, planned: Sequence[int]) -> Iterator[Effect]:
    """Yields the effect at each count. The leading one is over the planned counts or, for memory, at the largest."""
    counts = sorted({vms for (_, vms), pairs in parts.items() if pairs})
    leading = [vms for vms in counts if vms[0] in planned]
    if measure.kind is Kind.DIFFERENCE:
        leading = counts[-1:]
    groups = [[vms] for vms in counts]
    if len(leading) > 1:
        groups.append(leading)
    for group in groups:
        chosen = {(setting, vms): pairs for (setting, vms), pairs in parts.items() if pairs and vms in group}
        yield from _pooled(comparison, measure, chosen, leads=group == leading)


def _next_guest(
    comparison: Comparison, sides: Sequence[tuple[Table, Table]], labels: tuple[str, str]
) -> Iterator[Effect]:
    """Yields the effect on what one more VM takes. Each side is a table before and a table after."""
    parts: Parts = {}
    for before, after in sides:
        pairs, counts = slope_pairs(before, after, labels, Measure.FLEET)
        if pairs:
            parts[after.setting, tuple(counts)] = pairs
    return _pooled(comparison, Measure.NEXT_GUEST, parts, leads=True)


def of_states(analysis: Analysis, finding: Finding) -> list[Effect]:
    """Each state against the baseline, under one setting."""
    table = finding.table
    baseline = analysis.baseline
    effects: list[Effect] = []
    for label in analysis.states:
        if label == baseline:
            continue
        comparison = Comparison(STATE_KEY, label, baseline, label)
        for measure in (*TIMED, Measure.FLEET):
            parts: Parts = {
                (table.setting, (vms,)): table.pairs(measure, label, baseline, vms) for vms in table.counts(label)
            }
            effects += _by_count(comparison, measure, parts, finding.planned_counts)
        effects += _next_guest(comparison, [(table, table)], (baseline, label))
    return effects


def _of_level(analysis: Analysis, comparison: Comparison) -> Iterator[Effect]:
    """Compares each setting that has the level with the setting that differs from it only in having the first."""
    key, level, first, label = comparison

    def series(table: Table, measure: Measure, vms: int) -> dict[int, float]:
        if measure is Measure.SPEED_RATIO:
            return table.contrast(label, analysis.baseline, [vms]) if label != analysis.baseline else {}
        return table.series(measure, label, vms)

    sides = [
        (other.table, finding.table)
        for finding in analysis.findings
        if finding.setting[key] == level and (other := analysis.by_setting.get(finding.setting.at(key, first)))
    ]
    # The balancer boots with the kernel arguments too, and what they do to it is no effect on the web VMs.
    without_balancer = key == "kernel_args" and any(
        after.values("per_guest_mib", label, after.all_counts) for _, after in sides
    )
    for measure in (*TIMED, Measure.SPEED_RATIO, Measure.WEB if without_balancer else Measure.FLEET):
        parts: Parts = {
            (after.setting, (vms,)): paired(series(before, measure, vms), series(after, measure, vms))
            for before, after in sides
            for vms in after.counts(label)
        }
        yield from _by_count(comparison, measure, parts, analysis.contrast.vms or ())
    yield from _next_guest(comparison, sides, (label, label))


def of_levels(analysis: Analysis) -> dict[tuple[str, Level, Level], list[Effect]]:
    """Returns the effects in each state that can feel the factor, by factor, level and the factor's first level."""
    if "run" in analysis.grid:
        # Repeats of different runs have nothing in common but their numbers.
        return {}
    by_level = {}
    for key, (first, *others) in analysis.grid.items():
        if key not in FACTORS:
            continue
        for level in others:
            effects: list[Effect] = []
            for label, state in analysis.states.items():
                if state.treatment.scans or not FACTORS[key].needs_scanning:
                    effects += _of_level(analysis, Comparison(key, level, first, label))
            if effects:
                by_level[key, level, first] = effects
    return by_level
