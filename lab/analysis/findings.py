"""What a run shows about speed: ratios, a verdict per setting, crossovers, and the effect of hyperthreading."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from lab.analysis import intervals, retries
from lab.analysis.intervals import ALPHA, Estimate, Verdict, estimate
from lab.analysis.retries import Failures
from lab.analysis.setting import Grid, Setting, grid_of, place_in
from lab.analysis.table import Measure, Table, arms_of, changes, paired, tabulate
from lab.plan.arms import Arm, Contrast, Treatment, fix_contrast
from lab.plan.factors import LISTED
from lab.results.point import Point

# A measurement that is held back shows no effect, so this share of them dilutes one too little to hide it.
BOTTLENECK_SHARE = 0.1


@dataclass(frozen=True)
class Crossover:
    """The arm is on one side of its baseline at `before` VMs and on the other at `after`."""

    before: int
    after: int
    becomes: Verdict


@dataclass(frozen=True)
class Bottleneck:
    """The part outside the guests that was at its limit most often, and in how many measurements any was."""

    part: str
    flagged: int
    compared: int

    @property
    def can_hide_an_effect(self) -> bool:
        return self.flagged > max(1, BOTTLENECK_SHARE * self.compared)


def crossover(ratios: dict[int, Estimate], alpha: float = ALPHA) -> Crossover | None:
    """Named only if, after Holm's correction, the counts that differ from 1 change side exactly once."""
    tested = [(vms, one) for vms, one in sorted(ratios.items()) if one.p_value is not None]
    stands = intervals.holm([one.p_value or 0 for _, one in tested], alpha)
    sides = [(vms, one.ratio > 1) for vms, one in itertools.compress(tested, stands)]
    turns = [(a, b) for a, b in itertools.pairwise(sides) if a[1] != b[1]]
    if len(turns) != 1:
        return None
    (before, _), (after, above) = turns[0]
    return Crossover(before, after, Verdict.FASTER if above else Verdict.SLOWER)


@dataclass(frozen=True)
class Finding:
    """The answer under one setting."""

    table: Table
    label: str
    baseline: str
    planned_counts: Sequence[int]
    # Its share of the run's chance of any false verdict.
    alpha: float = ALPHA

    @property
    def setting(self) -> Setting:
        return self.table.setting

    @cached_property
    def counts(self) -> list[int]:
        """The contrast's counts at which both arms have been measured."""
        return [vms for vms in self.planned_counts if self.table.pairs(Measure.SPEED, self.label, self.baseline, vms)]

    def speed(self, label: str, counts: Sequence[int]) -> Estimate | None:
        """Any arm over the baseline. It describes; only the planned contrast gives a verdict."""
        return estimate(list(self.table.contrast(label, self.baseline, counts).values()))

    def failures_at(self, label: str, counts: Sequence[int]) -> Failures:
        return retries.failures(self.table.invalid, label, self.baseline, counts)

    @cached_property
    def effect(self) -> Estimate | None:
        return estimate(list(self.table.contrast(self.label, self.baseline, self.counts).values()), self.alpha)

    @cached_property
    def failures(self) -> Failures:
        return self.failures_at(self.label, self.planned_counts)

    @cached_property
    def ratios(self) -> dict[str, dict[int, Estimate]]:
        return {
            label: {vms: found for vms in self.table.counts(label) if (found := self.speed(label, [vms]))}
            for label in self.table.cells
            if label != self.baseline
        }

    @cached_property
    def bottleneck(self) -> Bottleneck | None:
        compared = self.table.points(self.label, self.counts) + self.table.points(self.baseline, self.counts)
        parts = Counter(sorted(point.bottleneck for point in compared if point.bottleneck))
        return Bottleneck(parts.most_common(1)[0][0], parts.total(), len(compared)) if parts else None

    @cached_property
    def verdict(self) -> Verdict:
        shown = intervals.verdict(self.effect)
        hidden = shown is Verdict.SAME and self.bottleneck and self.bottleneck.can_hide_an_effect
        return Verdict.INCONCLUSIVE if hidden or self.failures.lopsided else shown

    @property
    def repeats_to_settle(self) -> int | None:
        is_too_noisy = intervals.verdict(self.effect) is Verdict.INCONCLUSIVE and not self.failures.lopsided
        return intervals.repeats_to_settle(self.effect) if is_too_noisy else None

    @cached_property
    def crossover(self) -> Crossover | None:
        selected = self.failures.lopsided or self.failures_at(self.label, self.table.all_counts).lopsided
        return None if selected else crossover(self.ratios.get(self.label, {}), self.alpha)


@dataclass(frozen=True)
class Analysis:
    contrast: Contrast
    # Each label's arm, the baseline first.
    arms: dict[str, Arm]
    grid: Grid
    findings: list[Finding]
    headline: Finding | None

    @property
    def verdict(self) -> Verdict:
        return self.headline.verdict if self.headline else Verdict.INCONCLUSIVE

    @property
    def label(self) -> str:
        return self.contrast.label or ""

    @property
    def baseline(self) -> str:
        return self.contrast.baseline or ""

    def _first(self, wanted: Callable[[Treatment], bool], preferred: str) -> str | None:
        labels = [label for label, arm in self.arms.items() if wanted(arm.treatment)]
        return min(labels, key=lambda label: (label != preferred, label != self.arms[label]), default=None)

    @property
    def merged(self) -> str | None:
        """The arm whose saving is reported: the contrast's, if its pages are merged."""
        return self._first(lambda treatment: treatment.shares, self.label)

    @property
    def scanning(self) -> str | None:
        return self._first(lambda treatment: treatment.scans, self.label)

    @property
    def unmerged(self) -> str | None:
        return self._first(lambda treatment: not treatment.shares, self.baseline)

    @cached_property
    def by_setting(self) -> dict[Setting, Finding]:
        return {finding.setting: finding for finding in self.findings}

    @cached_property
    def smt_findings(self) -> list[Finding]:
        """With SMT off and on, under the headline's other settings; empty unless the run has both."""
        settings = [self.headline.setting.at("smt", state) for state in ("off", "on")] if self.headline else []
        return [self.by_setting[one] for one in settings] if set(settings) <= self.by_setting.keys() else []

    @cached_property
    def smt_effect(self) -> Estimate | None:
        """The contrast with SMT on over the contrast with SMT off."""
        if not self.smt_findings:
            return None
        off, on = self.smt_findings
        counts = sorted(set(on.counts) & set(off.counts))
        without, with_smt = (one.table.contrast(self.label, self.baseline, counts) for one in (off, on))
        return estimate(list(changes(paired(without, with_smt)).values()), on.alpha)


def _headline(findings: Sequence[Finding], contrast: Contrast, planned: Grid) -> Finding | None:
    wanted = {key: levels[0] for key, levels in planned.items() if key not in LISTED}
    wanted |= {key: level for key in LISTED if (level := getattr(contrast, key)) is not None}
    named = [finding for finding in findings if finding.setting.levels(wanted) == wanted]
    # Imported rows can differ in more than a plan names: then the fullest setting leads.
    return max(named, key=lambda finding: finding.effect.repeats if finding.effect else 0, default=None)


def analyse(points: Sequence[Point], asked: Contrast, planned: Grid | None = None, alpha: float = ALPHA) -> Analysis:
    """`planned` has the levels of the varied keys in the user's order. `alpha` is the chance of any false verdict."""
    arms, tables, planned = arms_of(points), tabulate(points), planned or {}
    grid = grid_of((table.setting for table in tables), planned)
    contrast = fix_contrast(
        asked,
        arms,
        sorted({point.vms for point in points}),
        [level for level in grid.get("smt", ()) if isinstance(level, str)],
        [level for level in grid.get("concurrency", ()) if isinstance(level, int)],
    )
    label, baseline = contrast.label or "", contrast.baseline or ""
    measured = sorted((table for table in tables if table.cells), key=lambda table: place_in(grid, table.setting))
    # A verdict for each setting, and one on hyperthreading's influence. Bonferroni's rule shares alpha among them.
    verdicts = max(1, len(measured)) + int("smt" in grid)
    findings = [Finding(table, label, baseline, contrast.vms or (), alpha / verdicts) for table in measured]
    ordered = sorted(arms, key=lambda name: (name != baseline, list(Arm).index(arms[name]), name))
    headline = _headline(findings, contrast, planned)
    return Analysis(contrast, {name: arms[name] for name in ordered}, grid, findings, headline)
