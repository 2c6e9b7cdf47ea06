"""A run with its analysis, and the labels that every table and picture of it must carry."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

from lab.analysis.capacity import saving
from lab.analysis.findings import Analysis, Finding, analyse
from lab.analysis.intervals import Estimate
from lab.analysis.table import Setting
from lab.results.point import Point
from lab.results.run import Run


def _bounds(found: Estimate | None) -> dict[str, Any]:
    if found is None:
        return {"ratio": None, "low": None, "high": None, "repeats": 0}
    return {"ratio": found.ratio, "low": found.low, "high": found.high, "repeats": found.repeats}


def _spell(name: str, value: object) -> str:
    title = {"smt": "SMT", "keep_alive": "keep-alive", "huge_pages": "huge pages"}.get(name, name)
    return f"{title} {'unknown' if value is None else ('on' if value else 'off') if isinstance(value, bool) else value}"


@dataclass(frozen=True)
class Study:
    run: Run
    points: list[Point]
    analysis: Analysis

    @classmethod
    def of(cls, run: Run) -> Self:
        points = list(run)
        return cls(run, points, analyse(points, run.info.contrast))

    @cached_property
    def emulated(self) -> bool:
        return self.run.info.accel == "tcg" or any(point.environment == "emulated" for point in self.points)

    @cached_property
    def nested(self) -> bool:
        return any(point.environment == "nested" for point in self.points)

    @cached_property
    def caveats(self) -> list[str]:
        """Short enough to stand on a picture."""
        found = {
            "EMULATED: speeds describe QEMU's emulator, not KVM.": self.emulated,
            "NESTED: the host is itself a virtual machine.": self.nested,
            "IMPORTED: not verified by the lab.": self.run.info.imported,
            "Guests had no huge pages, which leaves out one of KSM's costs.": any(
                point.huge_pages is False for point in self.points
            ),
        }
        return [caveat for caveat, applies in found.items() if applies]

    @cached_property
    def _varying(self) -> list[str]:
        settings = [finding.setting for finding in self.analysis.findings]
        return [name for name in Setting._fields if len({getattr(setting, name) for setting in settings}) > 1]

    def name_of(self, setting: Setting) -> str:
        """What tells this setting from the run's others; empty if there are none."""
        return ", ".join(_spell(name, getattr(setting, name)) for name in self._varying)

    @property
    def valid_count(self) -> int:
        return sum(point.valid for point in self.points)

    def _finding_json(self, finding: Finding) -> dict[str, Any]:
        return {
            "verdict": finding.verdict,
            **finding.setting._asdict(),
            **_bounds(finding.effect),
            "vms": finding.counts,
            "repeats_needed": finding.repeats_needed,
            "held_back_by": finding.held_back_by,
            "crossover": finding.crossover and asdict(finding.crossover),
            "headline": finding is self.analysis.headline,
        }

    def to_json(self) -> dict[str, Any]:
        analysis, headline, saved = self.analysis, self.analysis.headline, saving(self.analysis)
        return {
            "verdict": analysis.verdict,
            **_bounds(headline.effect if headline else None),
            "repeats_needed": headline and headline.repeats_needed,
            "contrast": analysis.contrast.model_dump(mode="json"),
            "emulated": self.emulated,
            "nested": self.nested,
            "imported": self.run.info.imported,
            "verdicts": [self._finding_json(finding) for finding in analysis.findings],
            "smt_effect": analysis.smt_effect and _bounds(analysis.smt_effect),
            "memory": saved and asdict(saved),
            "ratios": [
                {"vms": vms, "ksm": arm, "label": label, **finding.setting._asdict(), **_bounds(found)}
                for finding in analysis.findings
                for label, arm in analysis.arms.items()
                for vms, found in finding.ratios.get(label, {}).items()
            ],
        }
