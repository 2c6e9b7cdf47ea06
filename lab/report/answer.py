"""The answer in plain words."""

import itertools
from collections import Counter

from lab.analysis import intervals
from lab.analysis.effects import Change
from lab.analysis.findings import Finding
from lab.analysis.intervals import MARGIN, MIN_REPEATS, Verdict
from lab.analysis.measures import Measure
from lab.plan.factors import FACTORS
from lab.report import advice, conditions, memory
from lab.report.phrases import Statement, averaged_over, change, counted, number, stated, vms
from lab.report.study import Study


def _about(repeats: int) -> str:
    return f"{'over' if repeats == intervals.MOST_REPEATS else 'about'} {repeats:,}"


def _doubts(finding: Finding) -> list[str]:
    found, failures, limit = [], finding.failures, finding.bottleneck
    if absent := sorted(set(finding.planned_counts) - set(finding.counts)):
        found.append(f"The comparison was to include {vms(absent)} too, but has no valid pair there.")
    if failures.lopsided:
        found.append(
            f"The finding is withheld: '{finding.label}' failed {counted(failures.arm, 'time')} and"
            f" '{finding.baseline}' {counted(failures.baseline, 'time')}, so the measurements that were kept may be"
            " one arm's best."
        )
    if limit:
        weight = "which can hide a difference" if limit.can_hide_an_effect else "too few to hide a difference"
        found.append(
            f"Something outside the guests, mostly the {limit.part}, was at its limit in {limit.flagged} of"
            f" {limit.compared} measurements, {weight}."
        )
    return found


def _speed(study: Study, finding: Finding | None) -> str:
    label, baseline = study.analysis.label, study.analysis.baseline
    if not label:
        return "Inconclusive: a comparison needs two arms, and this run does not have them."
    if finding is None or finding.effect is None:
        return f"Inconclusive: no repeat has valid measurements of both {label} and {baseline} at every count compared."
    effect = finding.effect
    parts = [
        f"{finding.verdict.capitalize()}: with {vms(finding.counts)}, requests per second changed by {change(effect)}"
        f" from the arm '{baseline}' to the arm '{label}'."
    ]
    if effect.repeats < MIN_REPEATS:
        parts.append(f"Fewer than {MIN_REPEATS} repeats give no interval and no finding.")
    elif finding.repeats_needed and finding.repeats_to_settle:
        parts.append(f"That is too noisy to call from {effect.repeats} repeats.")
        parts.append(f"A new run would need {_about(finding.repeats_to_settle)} to be likely to settle it.")
        if abs(effect.ratio - 1) > MARGIN:
            parts.append(f"If the change is as large as it seems, {_about(finding.repeats_needed)} might do.")
    elif finding.verdict is Verdict.SAME:
        parts.append(f"Any real difference is within {MARGIN:.0%}.")
    return " ".join([*parts, *_doubts(finding)])


def _speed_in_brief(study: Study, finding: Finding) -> str:
    lead = "Emulated. " * study.emulated + "Nested. " * study.nested + "Imported. " * study.run.info.imported
    if finding.effect is None:
        return lead + _speed(study, finding)
    cpu = study.leading(finding, finding.label).get(Measure.GUEST_CPU)
    parts = [f"{lead}{finding.verdict.capitalize()}: {change(finding.effect)}."]
    parts += [f"Guests' CPU per request: {change(cpu.change)}."] if cpu else []
    return " ".join([*parts, *_doubts(finding)])


def _moved(found: Change, unit: str) -> str:
    return f"from {number(found.before)} to {number(found.after)} {unit}: {change(found)}"


def _costs(study: Study, finding: Finding) -> list[Statement]:
    leading, found, used = study.leading(finding, finding.label), [], []
    if cpu := leading.get(Measure.GUEST_CPU):
        found += stated("CPU per request", f"The web guests' CPU per request went {_moved(cpu.change, 'ms')}.")
    if p99 := leading.get(Measure.P99):
        found += stated("Latency", f"The 99th percentile went {_moved(p99.change, 'ms')}.")
    if fleet := leading.get(Measure.FLEET):
        used.append(f"With {vms(fleet.counts)} the fleet, QEMU included, went {_moved(fleet.change, 'MiB')}.")
    if guest := leading.get(Measure.NEXT_GUEST):
        used.append(f"The cost of one more guest went {_moved(guest.change, 'MiB')}.")
    return found + stated("Memory used", *used)


def _scanning(study: Study, finding: Finding) -> list[Statement]:
    labels, found = [label for label, arm in study.analysis.arms.items() if arm.treatment.scans], []
    for label in labels:
        cpu = finding.table.mean("ksmd_cpu_percent", label, finding.table.counts(label)[-1:])
        effect = finding.speed(label, finding.planned_counts) if label != finding.baseline else None
        selected = effect and finding.failures_at(label, finding.planned_counts).lopsided
        found += stated(
            "Cost of scanning" + f" ({label})" * (len(labels) > 1),
            None if cpu is None else f"Left running, the scanner used {cpu:.1f}% of one CPU.",
            f"Against '{finding.baseline}', throughput changed by {change(effect)}." if effect else None,
            "One of the two failed far more often, so that figure may be biased." if selected else None,
        )
    return found


def hyperthreading(study: Study) -> str | None:
    effect = study.analysis.smt_effect
    if effect is None:
        return None
    withheld = any(finding.failures.lopsided for finding in study.analysis.smt_findings)
    says = {
        Verdict.SAME: "Hyperthreading does not change KSM's effect",
        Verdict.FASTER: "KSM does better with hyperthreading on",
        Verdict.SLOWER: "KSM does better with hyperthreading off",
        Verdict.INCONCLUSIVE: "This run cannot tell whether hyperthreading changes KSM's effect",
    }[Verdict.INCONCLUSIVE if withheld else intervals.verdict(effect)]
    return f"{says}: the ratio with SMT on differs from that with SMT off by {change(effect)}."


def crossover(finding: Finding) -> str:
    cross = finding.crossover
    if cross is None:
        return "The data name no VM count at which the effect changes sign, which does not show that there is none."
    return f"{finding.label} turns {cross.becomes} between {cross.before} and {cross.after} VMs."


def _levels(study: Study) -> list[Statement]:
    """For the contrast's arm, or else the first that can feel the factor. The tables have the other arms."""
    names = {Measure.SPEED: "speed", Measure.P99: "p99 latency", Measure.NEXT_GUEST: "one more guest"}
    found, leading = [], [effect for effect in study.level_effects if effect.leads]
    for (key, level, first), group in itertools.groupby(leading, lambda effect: effect.comparison[:3]):
        effects, factor = list(group), FACTORS[key]
        label = min((effect.comparison.label for effect in effects), key=lambda name: name != study.analysis.label)
        parts = [
            f"{names.get(effect.measure, f'the fleet of {vms(effect.counts)}')} {change(effect.change)}"
            for effect in effects
            if effect.comparison.label == label and effect.measure in (*names, Measure.FLEET)
        ]
        text = f"Against {factor.spell_level(first)}, in the arm '{label}'{averaged_over(effects)}: {'; '.join(parts)}."
        found.append(Statement(f"Effect of {factor.spell(level)}", text))
    return found


def _told_apart(statements: list[Statement]) -> list[Statement]:
    """The JSON is keyed by topic, and a user's levels can be spelt alike."""
    seen, found = Counter[str](), []
    for topic, text in statements:
        seen[topic] += 1
        found.append(Statement(topic + f" [{seen[topic]}]" * (seen[topic] > 1), text))
    return found


def findings(study: Study) -> list[Statement]:
    analysis, info, headline = study.analysis, study.run.info, study.analysis.headline
    lead = "This describes QEMU's emulator, not KVM. " * study.emulated
    lead += "This host is itself a virtual machine, so this describes nested KVM. " * study.nested
    lead += "These numbers were imported and are not verified by the lab. " * info.imported
    setting = headline and study.name_of(headline.setting)
    tail = " KSM's other effects, below, are from this setting too." * bool(setting)
    found = [Statement(f"Speed ({setting})" if setting else "Speed", lead + _speed(study, headline) + tail)]
    found += [*(_costs(study, headline) if headline else []), *memory.in_the_answer(study)]
    if headline:
        found += _scanning(study, headline) + stated("Crossover", crossover(headline) if headline.crossover else None)
    found += stated("Hyperthreading", hyperthreading(study)) + _levels(study)
    for other in (finding for finding in analysis.findings if finding is not headline):
        found += stated(f"Speed ({study.name_of(other.setting)})", _speed_in_brief(study, other))
    found += conditions.in_the_answer(study)
    if info.measurements and len(study.valid) < info.measurements:
        found += stated("Partial run", f"{len(study.valid)} of the {info.measurements} planned measurements are valid.")
    return _told_apart(found)


def answer(study: Study, prefix: str = "") -> list[Statement]:
    """`prefix` is that of the run's files, in a report on several."""
    return findings(study) + advice.in_the_answer(study, prefix)
