"""What a run shows: ratios, a verdict per setting, crossovers, and the effect of hyperthreading."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from lab.analysis import intervals
from lab.analysis.intervals import Estimate, estimate
from lab.analysis.table import Setting, Table, tabulate
from lab.plan.arms import Arm
from lab.plan.contrast import Contrast, fix_contrast
from lab.results.point import Point


@dataclass(frozen=True)
class Crossover:
    """The arm is on one side of its baseline at `before` VMs and on the other at `after`."""

    before: int
    after: int
    becomes: str


@dataclass(frozen=True)
class Finding:
    """The answer under one setting."""

    table: Table
    verdict: str
    effect: Estimate | None
    # The contrast's counts at which both arms have been measured.
    counts: list[int]
    repeats_needed: int | None
    held_back_by: str | None
    crossover: Crossover | None
    ratios: dict[str, dict[int, Estimate]]

    @property
    def setting(self) -> Setting:
        return self.table.setting


@dataclass(frozen=True)
class Analysis:
    contrast: Contrast
    # Each label's arm, the baseline first.
    arms: dict[str, str]
    findings: list[Finding]
    headline: Finding | None
    # The contrast with SMT on over the contrast with SMT off, under the headline's other settings.
    smt_effect: Estimate | None

    @property
    def verdict(self) -> str:
        return self.headline.verdict if self.headline else "inconclusive"

    @property
    def label(self) -> str:
        return self.contrast.label or ""

    @property
    def baseline(self) -> str:
        return self.contrast.baseline or ""

    def effect(self, label: str, counts: Sequence[int]) -> Estimate | None:
        """Another contrast under the headline's setting. It describes; only the planned one gives a verdict."""
        logs = self.headline.table.contrast(label, self.baseline, counts) if self.headline else {}
        return estimate(list(logs.values()))


def crossover(ratios: dict[int, Estimate]) -> Crossover | None:
    """Named only if, after Holm's correction, the counts that differ from 1 change side exactly once."""
    tested = [(vms, one) for vms, one in sorted(ratios.items()) if one.p_value is not None]
    stands = intervals.holm([one.p_value or 0 for _, one in tested])
    sides = [(vms, one.ratio > 1) for vms, one in itertools.compress(tested, stands)]
    changes = [(a, b) for a, b in itertools.pairwise(sides) if a[1] != b[1]]
    if len(changes) != 1:
        return None
    (before, _), (after, above) = changes[0]
    return Crossover(before, after, "faster" if above else "slower")


def _find(table: Table, label: str, baseline: str, planned: Sequence[int]) -> Finding:
    ratios = {
        other: {
            vms: found
            for vms in table.counts(other)
            if (found := estimate(list(table.log_ratios((other, vms), (baseline, vms)).values())))
        }
        for other in table.cells
        if other != baseline
    }
    counts = table.paired_counts(label, baseline, planned)
    effect = estimate(list(table.contrast(label, baseline, counts).values()))
    verdict = intervals.verdict(effect)
    needed = intervals.repeats_needed(effect) if verdict == "inconclusive" else None
    compared = table.points(label, counts) + table.points(baseline, counts)
    held_back_by = min((point.bottleneck for point in compared if point.bottleneck), default=None)
    if verdict == "same" and held_back_by:
        verdict = "inconclusive"
    return Finding(table, verdict, effect, counts, needed, held_back_by, crossover(ratios.get(label, {})), ratios)


def _smt_effect(findings: Sequence[Finding], headline: Finding, label: str, baseline: str) -> Estimate | None:
    by_setting = {finding.setting: finding for finding in findings}
    on, off = (by_setting.get(headline.setting._replace(smt=state)) for state in ("on", "off"))
    if on is None or off is None:
        return None
    counts = sorted(set(on.counts) & set(off.counts))
    with_smt, without = (finding.table.contrast(label, baseline, counts) for finding in (on, off))
    return estimate([with_smt[repeat] - without[repeat] for repeat in sorted(with_smt.keys() & without.keys())])


def analyse(points: Sequence[Point], asked: Contrast) -> Analysis:
    settings = {Setting.of(point) for point in points}
    arms = {point.label: point.ksm for point in points}
    contrast = fix_contrast(
        asked,
        arms,
        sorted({point.vms for point in points}),
        sorted({setting.smt for setting in settings if setting.smt}),
        sorted({setting.concurrency for setting in settings if setting.concurrency}),
    )
    label, baseline = contrast.label or "", contrast.baseline or ""
    findings = [_find(table, label, baseline, contrast.vms or ()) for table in tabulate(points)]
    named = [
        finding
        for finding in findings
        if contrast.smt in (None, finding.setting.smt) and contrast.concurrency in (None, finding.setting.concurrency)
    ]
    # Imported rows can differ in more than a plan can name, such as the tool: then the fullest setting leads.
    headline = max(named, key=lambda finding: finding.effect.repeats if finding.effect else 0, default=None)
    ordered = sorted(arms, key=lambda name: (name != baseline, list(Arm).index(arms[name]), name))
    return Analysis(
        contrast,
        {name: arms[name] for name in ordered},
        findings,
        headline,
        _smt_effect(findings, headline, label, baseline) if headline else None,
    )
