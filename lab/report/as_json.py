"""The JSON of `report`. docs/report.md defines its fields."""

import dataclasses
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from lab.analysis.advice import Advice, Cost
from lab.analysis.capacity import Fits, Touched
from lab.analysis.findings import Finding
from lab.analysis.intervals import Verdict
from lab.analysis.rates import Rate, holds
from lab.analysis.retries import retries_in
from lab.analysis.saving import Saving
from lab.analysis.table import Measure
from lab.plan.factors import KSM_KEYS
from lab.policy import RISK
from lab.report.kinds import result_of, several
from lab.report.kinds.result import Result
from lab.report.study import Study, labelled
from lab.report.text import fields, provenance
from lab.report.text.advice import next_steps, reasons

# These levels are given whether they vary or not, because programs written for release 1 read them.
_ALWAYS_STATED = ("smt", "concurrency", "tool", "keep_alive", "accel", "guest", "workload", "huge_pages")


def _setting(study: Study, finding: Finding) -> dict[str, Any]:
    return finding.setting.levels([*_ALWAYS_STATED, *study.analysis.grid])


def _negated(change: float | None) -> float | None:
    """Turn a change in RAM into a saving. Zero stays as it is, so that it is not written as -0.0."""
    return -change if change else change


def _saving(saving: Saving | None) -> dict[str, Any] | None:
    if saving is None:
        return None
    return {
        "label": saving.label,
        "baseline": saving.baseline,
        "vms": saving.vms,
        "mib": saving.mib,
        "low": _negated(saving.used.high),
        "high": _negated(saving.used.low),
        "repeats": saving.used.repeats,
        "share": saving.share,
        "before_mib": saving.used.before,
        "after_mib": saving.used.after,
        "with_qemu": saving.with_qemu,
        "parts": saving.parts and asdict(saving.parts),
        "next_guest": fields.change(saving.next_guest),
        "next_guest_ram": fields.change(saving.next_guest_ram),
        "next_guest_qemu": fields.change(saving.next_guest_qemu),
    }


def _touched(touched: Touched | None) -> dict[str, Any] | None:
    return asdict(touched) | {"little": touched.is_little} if touched else None


def _pace(rate: Rate | None) -> dict[str, Any]:
    ramp = rate.ramp if rate else None
    return {
        "seconds_to_90_percent": ramp and ramp.seconds_to_90_percent,
        "ramp_limit_seconds": ramp and ramp.limit_seconds,
        "ksmd_cpu_percent": rate and rate.ksmd_cpu_percent,
        "saving": _saving(rate.saving) if rate else None,
    }


def _cost(cost: Cost | None) -> dict[str, Any]:
    return {"speed": cost and fields.change(cost.speed), "p99": cost and fields.change(cost.p99)}


def _advice(result: Result, advice: Advice) -> dict[str, Any]:
    study = result.study
    sentences = reasons(advice)
    fits = advice.room.fits
    reserve = advice.room.reserve
    return {
        "enable": advice.enable,
        "reasons": list(sentences.values()),
        "reason_codes": list(sentences),
        "next_steps": next_steps(study, advice),
        "settings": advice.tuning,
        "files": list(result.settings_files),
        **_pace(advice.rate),
        **_cost(advice.overall),
        "largest": advice.largest and {"vms": advice.largest.counts[0], **_cost(advice.largest)},
        "fits": asdict(fits) if fits else dict.fromkeys(field.name for field in dataclasses.fields(Fits)),
        "fits_at_least": advice.room.at_least,
        "reserve_mib": reserve and reserve.mib,
        "reserve_vms": reserve and reserve.vms,
        "risk": RISK,
        "rates": [
            {
                "levels": rate.finding.setting.levels(key for key in study.analysis.grid if key in KSM_KEYS),
                "holds": holds(rate, study.rates),
                "chosen": rate is advice.rate,
                **_pace(rate),
            }
            for rate in study.rates
        ],
    }


def _guest_cpu(study: Study, finding: Finding) -> dict[str, Any] | None:
    for effect in study.state_effects[finding.setting]:
        if effect.leads and effect.measure is Measure.GUEST_CPU and effect.comparison.label == finding.label:
            return fields.ratio(effect.change)
    return None


def _judged(study: Study, finding: Finding | None) -> dict[str, Any]:
    """The fields that the headline and each setting have alike."""
    return {
        "verdict": finding.verdict if finding else Verdict.INCONCLUSIVE,
        **fields.ratio(finding.effect if finding else None),
        "confidence": finding and finding.confidence.level,
        "repeats_to_settle": finding and finding.repeats_to_settle,
        "withheld": bool(finding and finding.failures.lopsided),
        "guest_cpu": finding and _guest_cpu(study, finding),
        "saving": finding and _saving(study.savings.get(finding.setting)),
    }


def _verdict(study: Study, finding: Finding) -> dict[str, Any]:
    return {
        **_judged(study, finding),
        **_setting(study, finding),
        "vms": finding.counts,
        "held_back_by": finding.bottleneck and finding.bottleneck.part,
        "crossover": finding.crossover and asdict(finding.crossover),
        "headline": finding is study.analysis.headline,
        "held_back": finding.bottleneck.flagged if finding.bottleneck else 0,
        "failures": {"arm": finding.failures.state, "baseline": finding.failures.baseline},
    }


def _cache_conditions(study: Study, finding: Finding) -> dict[str, Any]:
    cache = study.cache_conditions(finding)
    counts = finding.table.all_counts
    return {
        "cache_mib": cache.cache_mib,
        "vms": counts[-1],
        "cache_per_guest_mib": cache.cache_per_guest_mib(counts[-1]),
        "vms_with_room": cache.with_room(counts),
        "kaslr": cache.kaslr,
    }


def _ratios(study: Study) -> list[dict[str, Any]]:
    ratios = []
    for finding in study.analysis.findings:
        for label, state in study.analysis.states.items():
            for vms, ratio in finding.ratios.get(label, {}).items():
                ratios.append(
                    {"vms": vms, "ksm": state, "label": label, **_setting(study, finding), **fields.ratio(ratio)}
                )
    return ratios


def document(study: Study, name: str = "", prefix: str = "") -> dict[str, Any]:
    analysis = study.analysis
    headline = study.analysis.headline
    result = result_of(study)
    failed = retries_in(study.rows, analysis.baseline)
    return {
        **_judged(study, headline),
        "finished": study.run.info.finished,
        "extensions": study.run.info.extensions,
        "contrast": analysis.contrast.model_dump(mode="json"),
        "emulated": study.emulated,
        "nested": study.nested,
        "private_kernel": study.in_private_kernel,
        "density": [],
        "imported": study.run.info.imported,
        "verdicts": [_verdict(study, finding) for finding in analysis.findings],
        "smt_effect": analysis.smt_effect and fields.ratio(analysis.smt_effect),
        "touched": _touched(study.touched.get(headline.setting)) if headline else None,
        "advice": result.advice and _advice(result, result.advice),
        "commit": study.run.info.commit,
        "ratios": _ratios(study),
        "pairing": study.pairing,
        "pairing_reason": study.run.info.pairing_reason,
        "balancer_merged": any(study.balancer_merged) if study.balancer_merged else None,
        "retries": {
            "arms": {label: failed.states[label] for label in analysis.states},
            "boots": failed.boots,
            "shared": failed.shared,
        },
        "tolerated_errors": sum(row.errors or 0 for row in study.valid),
        "chance": headline and _cache_conditions(study, headline),
        "effects": [],
        "arm_effects": fields.effects(study, study.state_effects.values()),
        "without_result": [gap._asdict() for gap in result.gaps],
        "warnings": study.run.info.warnings,
        "run": name,
        "answer": dict(result.answer(prefix)),
        "summary": dict(result.summary(prefix)),
        **result.own_fields(),
    }


def documents(studies: Sequence[Study]) -> dict[str, Any]:
    """The document of one run or, for several, theirs side by side with their differences."""
    runs = [document(*run) for run in labelled(studies)]
    if len(runs) == 1:
        return runs[0]
    changed = {row[0]: row[1:] for row in provenance.differences(studies).rows}
    return {"runs": runs, "differences": changed, "summary": dict(several.summary(studies))}
