"""The answer in plain words."""

from typing import NamedTuple

from lab.analysis import intervals
from lab.analysis.capacity import saving
from lab.analysis.findings import Finding
from lab.analysis.intervals import MARGIN, MIN_REPEATS, Estimate, estimate
from lab.plan.arms import Arm
from lab.plan.contrast import KNEE_2015
from lab.plan.values import spell_counts
from lab.report.study import Study

FLAT_FROM_2015 = 10
ARM_MEANINGS = {
    "off": "KSM is off and nothing is merged.",
    "merged": "Identical pages were merged, and then KSM's scanner (ksmd) was stopped.",
    "scanning": "Pages are merged and the scanner keeps running, as on a host in production.",
    "unmerged": "Pages were merged and then all split again.",
}


class Statement(NamedTuple):
    topic: str
    text: str


def change(found: Estimate) -> str:
    size = f"{found.ratio - 1:+.1%}"
    if found.low is None or found.high is None:
        return f"{size} (no interval from {found.repeats} repeat{'s' * (found.repeats > 1)})"
    return f"{size} (95% interval {found.low - 1:+.1%} to {found.high - 1:+.1%})"


def _vms(counts: list[int]) -> str:
    return f"{spell_counts(counts)} VM{'s' * (counts != [1])}"


def speed(study: Study, finding: Finding | None) -> str:
    analysis = study.analysis
    label, baseline = analysis.label, analysis.baseline
    if not label:
        return "Inconclusive: a comparison needs two arms, and this run does not have them."
    if finding is None or finding.effect is None:
        return f"Inconclusive: no repeat has valid measurements of both {label} and {baseline} at every count compared."
    effect = finding.effect
    text = (
        f"{finding.verdict.capitalize()}: with {_vms(finding.counts)}, requests per second changed by {change(effect)}"
    )
    text += f" from the arm '{baseline}' to the arm '{label}'."
    if absent := sorted(set(analysis.contrast.vms or ()) - set(finding.counts)):
        text += f" The comparison was to include {_vms(absent)} too, but has no valid pair there."
    if effect.repeats < MIN_REPEATS:
        return f"{text} Fewer than {MIN_REPEATS} repeats give no interval and no finding."
    if finding.repeats_needed:
        many = f"{'over' if finding.repeats_needed == intervals.MOST_REPEATS else 'about'} {finding.repeats_needed}"
        text += f" That is too noisy to call from {effect.repeats} repeats; a new run would need {many}."
    elif finding.verdict == "same":
        text += f" Any real difference is within {MARGIN:.0%}."
    if finding.held_back_by:
        text += f" The {finding.held_back_by} was at its limit in some measurements, which can hide a difference."
    return text


def _memory(study: Study) -> list[Statement]:
    saved = saving(study.analysis)
    if saved is None:
        return [Statement("Memory saved", "Not available: this run has no memory figures from a merged arm.")]
    text = f"With {_vms([saved.vms])}, merging saved {saved.saved_mib:,.0f} MiB, measured after the load."
    if saved.share_of_guest_ram is not None and saved.share_of_total is not None:
        text += (
            f" That is {saved.share_of_guest_ram:.0%} of the RAM that the guests (the balancer too) had in use,"
            f" or {saved.share_of_total:.0%} counting QEMU's own memory."
        )
    if saved.zero_mib is not None:
        text += (
            f" {saved.zero_mib:,.0f} MiB of the saving were pages of zeros, which busier guests would have fewer of."
        )
    if saved.overhead_mib is not None:
        text += f" KSM's bookkeeping took {saved.overhead_mib:,.0f} MiB."
    found = [Statement("Memory saved", text)]
    if saved.more_guests is not None:
        fit = (
            f"The saving would hold about {saved.more_guests} more such guest{'s' * (saved.more_guests != 1)}."
            " This is an"
            " extrapolation: it assumes that they stay as alike and as small as these, and ignores their CPU."
        )
        found.append(Statement("Room for more", fit))
    return found


def _scanning(study: Study, headline: Finding) -> list[Statement]:
    analysis, found = study.analysis, []
    for label in (label for label, arm in analysis.arms.items() if arm == "scanning"):
        cpu = headline.table.mean("ksmd_cpu_percent", label, headline.table.counts(label))
        effect = analysis.effect(label, analysis.contrast.vms or ()) if label != analysis.baseline else None
        parts = [f"Left running, the scanner used {cpu:.1f}% of one CPU."] if cpu is not None else []
        parts += [f"Against '{analysis.baseline}', throughput changed by {change(effect)}."] if effect else []
        found += [Statement("Cost of scanning", " ".join(parts))] if parts else []
    return found


def hyperthreading(study: Study) -> str | None:
    effect = study.analysis.smt_effect
    if effect is None:
        return None
    says = {
        "same": "Hyperthreading does not change KSM's effect",
        "faster": "KSM does better with hyperthreading on",
        "slower": "KSM does better with hyperthreading off",
        "inconclusive": "This run cannot tell whether hyperthreading changes KSM's effect",
    }[intervals.verdict(effect)]
    return f"{says}: the ratio with SMT on differs from that with SMT off by {change(effect)}."


def crossover(study: Study, finding: Finding) -> str:
    if finding.crossover is None:
        return "The data support no VM count at which the effect changes sign."
    cross = finding.crossover
    return f"{study.analysis.label} turns {cross.becomes} between {cross.before} and {cross.after} VMs."


def answer(study: Study) -> list[Statement]:
    analysis, info, headline = study.analysis, study.run.info, study.analysis.headline
    lead = "This describes QEMU's emulator, not KVM. " * study.emulated
    lead += "This host is itself a virtual machine, so this describes nested KVM. " * study.nested
    lead += "These numbers were imported and are not verified by the lab. " * info.imported
    setting = headline and study.name_of(headline.setting)
    found = [Statement(f"Speed ({setting})" if setting else "Speed", lead + speed(study, headline)), *_memory(study)]
    if headline:
        found += _scanning(study, headline)
        found += [Statement("Crossover", crossover(study, headline))] if headline.crossover else []
    found += [Statement("Hyperthreading", text) for text in [hyperthreading(study)] if text]
    others = [finding for finding in analysis.findings if finding is not headline]
    found += [Statement(f"Speed ({study.name_of(other.setting)})", lead + speed(study, other)) for other in others]
    if info.measurements and study.valid_count < info.measurements:
        partial = f"{study.valid_count} of the {info.measurements} planned measurements are valid so far."
        found.append(Statement("Partial run", partial))
    return found


def _beside(found: Estimate | None, expected: int) -> str:
    if found is None:
        return "Not measured."
    agreement = {expected: "Agrees", -expected: "Disagrees", 0: "Neither confirmed nor refuted"}[found.direction]
    return f"{agreement}: {change(found)}."


def _shape(study: Study, headline: Finding) -> str:
    baseline = study.analysis.baseline
    counts = headline.table.counts(baseline)
    if FLAT_FROM_2015 not in counts[1:-1]:
        return f"Not measured: it needs {FLAT_FROM_2015} VMs and counts on both sides."
    parts = []
    for start, end in ((counts[0], FLAT_FROM_2015), (FLAT_FROM_2015, counts[-1])):
        found = estimate(list(headline.table.log_ratios((baseline, end), (baseline, start)).values()))
        parts += [f"From {start} to {end} VMs: {change(found)}."] if found else []
    return " ".join(parts) or "Not measured."


def beside_2015(study: Study) -> list[Statement]:
    """Each of the post's findings, and what this run shows. Empty for a run that does not compare KSM with none."""
    analysis, headline = study.analysis, study.analysis.headline
    arms = analysis.arms
    if (
        headline is None
        or arms.get(analysis.label) not in (Arm.MERGED, Arm.SCANNING)
        or arms.get(analysis.baseline) != "off"
    ):
        return []
    counts = headline.table.counts(analysis.label)
    above = analysis.effect(analysis.label, [vms for vms in counts if vms > KNEE_2015])
    below = analysis.effect(analysis.label, [vms for vms in counts if vms < KNEE_2015])
    return [
        Statement(f"KSM is ahead above {KNEE_2015} VMs", _beside(above, 1)),
        Statement(f"KSM is behind below {KNEE_2015} VMs", _beside(below, -1)),
        Statement(f"The curves cross at about {KNEE_2015} VMs", crossover(study, headline)),
        Statement(f"Without KSM, throughput falls and flattens after {FLAT_FROM_2015} VMs", _shape(study, headline)),
        Statement("Left open: hyperthreading off", hyperthreading(study) or "Not measured: it needs --smt on,off."),
    ]
