"""What a run shows about speed: ratios, a verdict per setting, crossovers, and the effect of hyperthreading."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from lab.analysis import intervals, retries
from lab.analysis.intervals import DESCRIPTIVE, Confidence, Interval, Kind, Verdict
from lab.analysis.retries import Failures
from lab.analysis.setting import place_in
from lab.analysis.table import Measure, Table, paired, states_of, tabulate
from lab.plan.factors import LISTED
from lab.plan.states import Contrast, State, Treatment, fix_contrast
from lab.results.row import Row
from lab.results.run import RunInfo
from lab.results.settings import Grid, Setting

# A measurement that is held back shows no effect, so this share of them dilutes one too little to hide it.
BOTTLENECK_SHARE = 0.1


@dataclass(frozen=True)
class Crossover:
    """The state is on one side of its baseline at `before` VMs and on the other at `after`."""

    before: int
    after: int
    becomes: Verdict


@dataclass(frozen=True)
class Bottleneck:
    """The part outside the web VMs that was at its limit most often, and in how many measurements any was."""

    part: str
    flagged: int
    compared: int

    @property
    def can_hide_an_effect(self) -> bool:
        return self.flagged > max(1, BOTTLENECK_SHARE * self.compared)


def crossover(ratios: dict[int, Interval], alpha: float) -> Crossover | None:
    """Finds where the state changes sides. After Holm's correction, the clear counts must do so exactly once."""
    tested = [(vms, ratio) for vms, ratio in sorted(ratios.items()) if ratio.p_value is not None]
    stands = intervals.holm([ratio.p_value or 0 for _, ratio in tested], alpha)
    sides = [(vms, ratio.estimate > 1) for vms, ratio in itertools.compress(tested, stands)]
    turns = [(earlier, later) for earlier, later in itertools.pairwise(sides) if earlier[1] != later[1]]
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
    # Of every interval from which a verdict or advice is drawn.
    confidence: Confidence

    @property
    def setting(self) -> Setting:
        return self.table.setting

    @cached_property
    def counts(self) -> list[int]:
        """The contrast's counts at which both states have been measured."""
        return [vms for vms in self.planned_counts if self.table.pairs(Measure.SPEED, self.label, self.baseline, vms)]

    def change(self, counts: Sequence[int], measure: Measure = Measure.SPEED) -> Interval | None:
        """From the baseline to the state, averaged over the counts."""
        return self.confidence.change(measure.kind, self.table.across(measure, self.label, self.baseline, counts))

    def failures_at(self, counts: Sequence[int]) -> Failures:
        return retries.failures(self.table.invalid, self.label, self.baseline, counts)

    @cached_property
    def effect(self) -> Interval | None:
        return self.change(self.counts)

    @cached_property
    def failures(self) -> Failures:
        return self.failures_at(self.planned_counts)

    @cached_property
    def ratios(self) -> dict[str, dict[int, Interval]]:
        """Each other state's speed over the baseline's, by label and VM count."""
        return {label: self._ratios_of(label) for label in self.table.by_label if label != self.baseline}

    def _ratios_of(self, label: str) -> dict[int, Interval]:
        return {
            vms: ratio
            for vms in self.table.counts(label)
            if (ratio := DESCRIPTIVE.change(Kind.RATIO, self.table.pairs(Measure.SPEED, label, self.baseline, vms)))
        }

    @cached_property
    def bottleneck(self) -> Bottleneck | None:
        compared = self.table.rows(self.label, self.counts) + self.table.rows(self.baseline, self.counts)
        parts = Counter(sorted(row.bottleneck for row in compared if row.bottleneck))
        return Bottleneck(parts.most_common(1)[0][0], parts.total(), len(compared)) if parts else None

    @property
    def limited_by(self) -> str | None:
        """The part outside the VMs that was at its limit often enough to hide an effect, if any was."""
        return self.bottleneck.part if self.bottleneck and self.bottleneck.can_hide_an_effect else None

    @cached_property
    def verdict(self) -> Verdict:
        """What the interval shows, unless retries may have biased it or a bottleneck may have hidden an effect."""
        if self.failures.lopsided:
            return Verdict.INCONCLUSIVE
        shown = intervals.verdict(self.effect)
        if shown is Verdict.SAME and self.limited_by:
            return Verdict.INCONCLUSIVE
        return shown

    @property
    def repeats_to_settle(self) -> int | None:
        is_too_noisy = intervals.verdict(self.effect) is Verdict.INCONCLUSIVE and not self.failures.lopsided
        return intervals.repeats_to_settle(self.effect) if is_too_noisy else None

    @property
    def repeats_needed(self) -> int | None:
        """How many repeats this run would need for a verdict. It is None if it has one, or if repeats cannot help."""
        if self.effect and self.effect.repeats < intervals.MIN_REPEATS:
            return intervals.MIN_REPEATS
        if self.repeats_to_settle and not self.limited_by:
            return intervals.repeats_to_settle(self.effect, looks=1)
        return None

    @cached_property
    def crossover(self) -> Crossover | None:
        is_biased = self.failures.lopsided or self.failures_at(self.table.all_counts).lopsided
        return None if is_biased else crossover(self.ratios.get(self.label, {}), self.confidence.alpha)


@dataclass(frozen=True)
class Analysis:
    contrast: Contrast
    # Each label's state, the baseline first.
    states: dict[str, State]
    grid: Grid
    confidence: Confidence
    findings: list[Finding]
    headline: Finding | None

    @property
    def label(self) -> str:
        return self.contrast.label or ""

    @property
    def baseline(self) -> str:
        return self.contrast.baseline or ""

    def _first(self, wanted: Callable[[Treatment], bool], preferred: str) -> str | None:
        """Picks a label whose treatment is wanted: the preferred one, or else one that is a state's plain name."""
        labels = [label for label, state in self.states.items() if wanted(state.treatment)]
        return min(labels, key=lambda label: (label != preferred, label != self.states[label]), default=None)

    @property
    def merged(self) -> str | None:
        """The state whose saving is reported: the contrast's, if its pages are merged."""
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
        settings = [self.headline.setting.at("smt", level) for level in ("off", "on")] if self.headline else []
        return [self.by_setting[setting] for setting in settings] if set(settings) <= self.by_setting.keys() else []

    @cached_property
    def smt_effect(self) -> Interval | None:
        """The contrast with SMT on over the contrast with SMT off."""
        if not self.smt_findings:
            return None
        off, on = self.smt_findings
        counts = sorted(set(on.counts) & set(off.counts))
        without = off.table.contrast(self.label, self.baseline, counts)
        with_smt = on.table.contrast(self.label, self.baseline, counts)
        return on.confidence.change(Kind.RATIO, paired(without, with_smt))


def _headline(findings: Sequence[Finding], contrast: Contrast, info: RunInfo) -> Finding | None:
    """The setting with each factor's first level, but for those that the contrast names."""
    wanted = {key: levels[0] for key, levels in info.grid.items()}
    wanted |= {key: level for key in LISTED if (level := getattr(contrast, key)) is not None}
    # An imported table need not have every combination of its levels.
    fallback = findings[0] if info.imported and findings else None
    return next((finding for finding in findings if finding.setting.levels(wanted) == wanted), fallback)


def analyse(rows: Sequence[Row], info: RunInfo) -> Analysis:
    """Gives a finding for each setting that has valid rows, and picks the one that is the run's headline."""
    states = states_of(rows)
    grid = info.grid
    contrast = fix_contrast(
        info.contrast,
        states,
        sorted({row.vms for row in rows}),
        [level for level in grid.get("smt", ()) if isinstance(level, str)],
        [level for level in grid.get("concurrency", ()) if isinstance(level, int)],
    )
    baseline = contrast.baseline or ""
    tables = [table for table in tabulate(rows, info) if table.by_label]
    tables.sort(key=lambda table: place_in(grid, table.setting))
    # There is a verdict for each setting, and one on hyperthreading's influence.
    confidence = Confidence(max(1, len(tables)) + ("smt" in grid), info.extensions, info.finished is not False)
    findings = [Finding(table, contrast.label or "", baseline, contrast.vms or (), confidence) for table in tables]
    ordered = sorted(states, key=lambda name: (name != baseline, list(State).index(states[name]), name))
    headline = _headline(findings, contrast, info)
    return Analysis(contrast, {name: states[name] for name in ordered}, grid, confidence, findings, headline)
