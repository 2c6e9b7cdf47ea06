"""A run with its analysis, and the labels that every table and picture of it must carry."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from lab.analysis import effects
from lab.analysis.capacity import Touched, touched_in
from lab.analysis.effects import Effect
from lab.analysis.findings import Analysis, Finding, analyse
from lab.analysis.gaps import Gap, gaps_in
from lab.analysis.post_2015 import CacheConditions, cache_conditions
from lab.analysis.rates import Rate, best_of, rates_of
from lab.analysis.saving import Saving, saving_in, used
from lab.analysis.table import Measure
from lab.errors import located
from lab.plan.factors import Level, spell
from lab.plan.values import Accel, Pairing
from lab.results.export import labels_of
from lab.results.row import Environment, Row
from lab.results.run import Run
from lab.results.settings import Setting
from lab.results.timelines import Burst, GivenUp, Ramp


@dataclass(frozen=True)
class Study:
    """What a run stored and what the analysis makes of it. Every report is made from this."""

    run: Run
    rows: list[Row]
    analysis: Analysis
    ramps: list[Ramp]
    bursts: list[Burst]
    given_up: list[GivenUp]

    @classmethod
    def of(cls, run: Run) -> Self:
        rows = list(run)
        # VMs that did not serve in their RAM limit have no speed, and are no failed measurement either.
        measured = [row for row in rows if row.rps is not None or not row.failed_by]
        with located(run.folder):
            analysis = analyse(measured, run.info)
        return cls(run, rows, analysis, Ramp.read(run.folder), Burst.read(run.folder), GivenUp.read(run.folder))

    @property
    def digest(self) -> str:
        """A hash that changes whenever anything that a report shows does."""
        parts = [self.run.info, *self.rows, *self.ramps, *self.bursts, *self.given_up]
        return hashlib.sha256("".join(part.model_dump_json() for part in parts).encode()).hexdigest()[:16]

    @cached_property
    def valid(self) -> list[Row]:
        return [row for row in self.rows if row.valid]

    @cached_property
    def repeats(self) -> int:
        return len({row.repeat for row in self.valid})

    @cached_property
    def emulated(self) -> bool:
        return self.run.info.accel == Accel.TCG or any(row.environment == Environment.EMULATED for row in self.rows)

    @cached_property
    def in_private_kernel(self) -> bool:
        return any(row.private_kernel for row in self.rows)

    @cached_property
    def gaps(self) -> list[Gap]:
        """The measurements and ramps that were given up, and that no resumed run made good."""
        timed = [ramp.levels for ramp in self.ramps]
        ramps = {
            str(lost.levels): Gap(lost.kind, lost.levels, lost.label, lost.vms, lost.problems)
            for lost in self.given_up
            if lost.kind == "ramp" and lost.levels not in timed
        }
        return [*gaps_in(self.rows, self.run.info), *ramps.values()]

    @cached_property
    def nested(self) -> bool:
        return any(row.environment == Environment.NESTED for row in self.rows)

    @cached_property
    def pairing(self) -> Pairing | None:
        """How the states were paired. It is None where imported rows do not say, or disagree."""
        return next((pairing for pairing in Pairing if pairing == self.run.info.fixed.get("pairing")), None)

    @cached_property
    def balancer_merged(self) -> set[bool]:
        """Whether the balancer was merged. The set has both answers if the settings differ."""
        return {row.balancer_merged for row in self.rows if row.balancer_merged is not None}

    @cached_property
    def caveats(self) -> list[str]:
        """The warnings that go with the numbers wherever they appear. Each is short enough for a picture."""
        caveats = []
        if self.emulated:
            caveats.append("EMULATED: speeds describe QEMU's emulator, not KVM.")
        if self.in_private_kernel:
            caveats.append("PRIVATE KERNEL: read only the counts; its swap is unrealistically fast.")
        if self.nested:
            caveats.append("NESTED: the host is itself a virtual machine.")
        if self.run.info.imported:
            caveats.append("IMPORTED: not verified by the lab.")
        huge_pages = {row.huge_pages for row in self.rows}
        if False in huge_pages and self.run.info.host_has_huge_pages:
            which = "Some VMs" if True in huge_pages else "The VMs"
            caveats.append(f"{which} had no huge pages, which leaves out one of KSM's costs.")
        if any(finding.failures.lopsided for finding in self.analysis.findings):
            caveats.append("BIASED, PERHAPS: one side failed and was retried far more than the other.")
        return caveats

    def has(self, field: str) -> bool:
        return any(getattr(row, field) is not None for row in self.valid)

    @cached_property
    def ram_field(self) -> str:
        """The field that holds the RAM in use. Imported rows may have the guests' RAM without QEMU's own."""
        return "guest_ram_mib" if self.has("guest_ram_mib") and not self.has("pss_mib") else Measure.FLEET

    def name_of(self, setting: Setting, but: Collection[str] = ()) -> str:
        """Name the levels that tell this setting from the run's others. With one setting the name is empty."""
        return spell(setting.levels(key for key in self.analysis.grid if key not in but))

    def cache_conditions(self, finding: Finding) -> CacheConditions:
        return cache_conditions(self.run.info, finding.setting)

    @cached_property
    def savings(self) -> dict[Setting, Saving]:
        merged = self.analysis.merged or ""
        unmerged = self.analysis.unmerged or ""
        return {
            finding.setting: saving
            for finding in self.analysis.findings
            if (saving := saving_in(finding.table, merged, unmerged, finding.confidence))
        }

    def saved_mib(self, finding: Finding, label: str | None) -> dict[int, float]:
        """By count, how much less RAM the state used than the unmerged one."""
        return {
            vms: -fall.estimate
            for vms in finding.table.all_counts
            if (fall := used(finding.table, label or "", self.analysis.unmerged or "", vms, finding.confidence))
        }

    @cached_property
    def touched(self) -> dict[Setting, Touched]:
        """How much of their RAM the unmerged VMs hold data in, for each setting."""
        label = self.analysis.unmerged or ""
        return {
            finding.setting: touched
            for finding in self.analysis.findings
            if (touched := touched_in(finding.table, label, self.run.info))
        }

    @cached_property
    def rates(self) -> list[Rate]:
        """The scan speeds that were measured."""
        return rates_of(self.analysis, self.ramps)

    @cached_property
    def rate(self) -> Rate | None:
        """The scan speed that the advice chose."""
        return best_of(self.rates) if self.rates else None

    @cached_property
    def alternatives(self) -> set[Setting]:
        """The settings among which the advice chose, if the contrast is about its state."""
        return {rate.finding.setting for rate in self.rates if rate.finding.label == self.analysis.label}

    @property
    def lead_first(self) -> list[Finding]:
        """The finding of every setting, with the one that the summary speaks of first."""
        return sorted(self.analysis.findings, key=lambda finding: finding is not self.lead)

    @property
    def lead(self) -> Finding | None:
        """The setting that a summary speaks of: the advised one, or else the headline."""
        if self.rate and self.alternatives:
            return self.analysis.by_setting[self.rate.finding.setting]
        return self.analysis.headline

    @cached_property
    def level_effects(self) -> dict[tuple[str, Level, Level], list[Effect]]:
        return effects.of_levels(self.analysis)

    @cached_property
    def state_effects(self) -> dict[Setting, list[Effect]]:
        return {finding.setting: effects.of_states(self.analysis, finding) for finding in self.analysis.findings}


class Labelled(NamedTuple):
    study: Study
    name: str
    # This starts the names of the run's files in a report on several runs.
    prefix: str


def labelled(studies: Sequence[Study]) -> list[Labelled]:
    """Give each run the name and the prefix that tell it from the others."""
    names = labels_of([study.run for study in studies])
    runs = []
    for place, (study, name) in enumerate(zip(studies, names, strict=True), 1):
        prefix = f"run{place}-" if len(studies) > 1 else ""
        runs.append(Labelled(study, name, prefix))
    return runs


def caveats_of(studies: Sequence[Study]) -> list[str]:
    """List each caveat once. One that holds for only some of the runs starts with their names."""
    names_by_caveat: dict[str, list[str]] = {}
    for study, name, _ in labelled(studies):
        for caveat in study.caveats:
            names_by_caveat.setdefault(caveat, []).append(name[-30:])
    return [
        caveat if len(names) == len(studies) else f"{', '.join(names)}: {caveat}"
        for caveat, names in names_by_caveat.items()
    ]
