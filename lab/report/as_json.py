"""The JSON of `report`. docs/report.md defines its fields."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from lab.analysis.capacity import saving
from lab.analysis.effects import Effect
from lab.analysis.findings import Finding
from lab.analysis.intervals import Estimate
from lab.analysis.measures import Measure
from lab.analysis.retries import failed_attempts

if TYPE_CHECKING:
    from lab.report.study import Study

# Release 1 gave these whether they varied or not.
_ALWAYS_STATED = ("smt", "concurrency", "tool", "keep_alive", "accel", "guest", "workload", "huge_pages")


def _bounds(found: Estimate | None) -> dict[str, Any]:
    if found is None:
        return {"ratio": None, "low": None, "high": None, "repeats": 0}
    return {"ratio": found.ratio, "low": found.low, "high": found.high, "repeats": found.repeats}


def _setting(study: "Study", finding: Finding) -> dict[str, Any]:
    return finding.setting.levels([*_ALWAYS_STATED, *study.analysis.grid])


def _guest_cpu(study: "Study", finding: Finding | None) -> dict[str, Any] | None:
    effect = study.leading(finding, finding.label).get(Measure.GUEST_CPU) if finding else None
    if effect is None:
        return None
    return _bounds(Estimate(effect.change.estimate, effect.change.repeats, effect.change.low, effect.change.high))


def _verdict(study: "Study", finding: Finding) -> dict[str, Any]:
    return {
        "verdict": finding.verdict,
        **_setting(study, finding),
        **_bounds(finding.effect),
        "vms": finding.counts,
        "repeats_needed": finding.repeats_needed,
        "held_back_by": finding.bottleneck and finding.bottleneck.part,
        "crossover": finding.crossover and asdict(finding.crossover),
        "headline": finding is study.analysis.headline,
        "repeats_to_settle": finding.repeats_to_settle,
        "held_back": finding.bottleneck.flagged if finding.bottleneck else 0,
        "failures": asdict(finding.failures),
        "withheld": finding.failures.lopsided,
        "guest_cpu": _guest_cpu(study, finding),
    }


def _effect(study: "Study", effect: Effect) -> dict[str, Any]:
    return {
        **effect.comparison._asdict(),
        "vms": effect.counts[0] if len(effect.counts) == 1 else None,
        "counts": list(effect.counts),
        "measure": effect.measure,
        **asdict(effect.change),
        "settings": [setting.levels(study.analysis.grid) for setting in effect.settings],
    }


def _chance(study: "Study", finding: Finding) -> dict[str, Any]:
    chance, counts = study.chance(finding), finding.table.all_counts
    return {
        "cache_mib": chance.cache_mib,
        "vms": counts[-1],
        "cache_per_guest_mib": chance.cache_per_guest_mib(counts[-1]),
        "vms_with_room": chance.with_room(counts),
        "kaslr": chance.kaslr,
    }


def document(study: "Study") -> dict[str, Any]:
    analysis, headline, saved = study.analysis, study.analysis.headline, saving(study.analysis)
    failed = failed_attempts(study.points, analysis.baseline)
    return {
        "verdict": analysis.verdict,
        **_bounds(headline.effect if headline else None),
        "repeats_needed": headline and headline.repeats_needed,
        "contrast": analysis.contrast.model_dump(mode="json"),
        "emulated": study.emulated,
        "nested": study.nested,
        "imported": study.run.info.imported,
        "verdicts": [_verdict(study, finding) for finding in analysis.findings],
        "smt_effect": analysis.smt_effect and _bounds(analysis.smt_effect),
        "memory": saved and asdict(saved),
        "ratios": [
            {"vms": vms, "ksm": arm, "label": label, **_setting(study, finding), **_bounds(found)}
            for finding in analysis.findings
            for label, arm in analysis.arms.items()
            for vms, found in finding.ratios.get(label, {}).items()
        ],
        "repeats_to_settle": headline and headline.repeats_to_settle,
        "withheld": bool(headline and headline.failures.lopsided),
        "guest_cpu": _guest_cpu(study, headline),
        "pairing": study.pairing,
        "pairing_reason": study.run.info.pairing_reason,
        "balancer_merged": any(study.balancer_merged) if study.balancer_merged else None,
        "retries": {"arms": {label: failed[label] for label in analysis.arms}, "boots": failed[None]},
        "tolerated_errors": sum(point.errors or 0 for point in study.valid),
        "chance": headline and _chance(study, headline),
        "effects": [_effect(study, effect) for effect in study.level_effects],
        "arm_effects": [_effect(study, effect) for found in study.arm_effects.values() for effect in found],
    }
