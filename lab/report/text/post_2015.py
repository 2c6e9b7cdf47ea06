"""The 2015 post's findings beside a run's. The run judges them only where it gave the effect its chance."""

from collections.abc import Sequence

from lab.analysis.findings import Finding
from lab.analysis.intervals import DESCRIPTIVE, Kind
from lab.analysis.table import Measure, paired
from lab.plan.states import KNEE_2015
from lab.report.study import Study
from lab.report.text import conditions, findings
from lab.report.text.phrases import Statement, change, stated, vms

URL = "https://dummywarhead.blogspot.com/2015/04/just-little-vm-tuning-memory-and-cpu.html"
FLAT_FROM_2015 = 10


def _nearest_to_2015(study: Study, headline: Finding) -> Finding:
    """The headline's setting; or, if its guests had KASLR, the one without that differs least from it."""
    return min(
        study.analysis.findings,
        key=lambda one: (
            study.cache_conditions(one).kaslr is not False,
            len(one.setting.stated ^ headline.setting.stated),
        ),
    )


def _obstacle(study: Study, finding: Finding) -> str | None:
    chance = study.cache_conditions(finding)
    if study.emulated:
        return "the guests were emulated"
    if chance.cache_mib is None or chance.guest_cpus is None:
        return "the host's cache is not known"
    if not chance.with_room(finding.table.all_counts):
        return "this host's cache is too large for the guests to crowd it"
    return None


def _judged(study: Study, finding: Finding, counts: Sequence[int], expected: int) -> str | None:
    found = finding.change(counts)
    if found is None:
        return None
    seen, obstacle = f"{change(found)} with {vms(counts)}", None
    if finding.failures.lopsided or finding.failures_at(counts).lopsided:
        obstacle = "one side failed far more often than the other"
    if found.direction == -expected and study.cache_conditions(finding).kaslr is not False:
        obstacle = obstacle or "KASLR may have kept the guests' kernels from merging"
    if obstacle:
        return f"No conclusion, since {obstacle}. Measured: {seen}."
    agreement = {expected: "Yes", -expected: "No", 0: "Too noisy to say"}[found.direction]
    return f"{agreement}: {seen}."


def _shape(finding: Finding) -> str | None:
    counts = finding.table.counts(finding.baseline)
    if FLAT_FROM_2015 not in counts[1:-1]:
        return None
    parts = []
    for start, end in ((counts[0], FLAT_FROM_2015), (FLAT_FROM_2015, counts[-1])):
        before, after = (finding.table.series(Measure.SPEED, finding.baseline, count) for count in (start, end))
        found = DESCRIPTIVE.change(Kind.RATIO, paired(before, after))
        parts += [f"From {start} to {end} VMs: {change(found)}."] if found else []
    return " ".join(parts)


def beside_2015(study: Study) -> list[Statement]:
    """Empty for a run that does not compare KSM with none."""
    analysis = study.analysis
    state, baseline = analysis.states.get(analysis.label), analysis.states.get(analysis.baseline)
    if not (analysis.headline and state and baseline and state.treatment.shares and not baseline.treatment.merges):
        return []
    finding = _nearest_to_2015(study, analysis.headline)
    if obstacle := _obstacle(study, finding):
        return stated("This run cannot test that", f"{obstacle.capitalize()}.")
    chance, counts, name = (
        study.cache_conditions(finding),
        finding.table.counts(finding.label),
        study.name_of(finding.setting),
    )
    above = [count for count in counts if count > KNEE_2015]
    below = [count for count in counts if count < KNEE_2015]
    kaslr = {
        True: "The guests' kernels were randomised (KASLR), which keeps most of their code from merging; 2015's were"
        " not. Set kernel_args to nokaslr to test the post.",
        False: "The guests booted with nokaslr, so their kernels' code could merge, as in 2015.",
        None: "Whether the guests' kernels were randomised (KASLR) is not known; 2015's were not.",
    }[chance.kaslr]
    # Counts without room must not stand in for those with it.
    roomy = chance.with_room(above)
    return [
        *stated("The conditions", name and f"This is with {name}.", conditions.cache(study, finding), kaslr),
        *stated(f"Is KSM ahead above {KNEE_2015} VMs?", _judged(study, finding, roomy, 1)),
        *stated(f"Is it behind below {KNEE_2015} VMs?", _judged(study, finding, below, -1)),
        *stated(f"Do the curves cross at about {KNEE_2015} VMs?", findings.crossover(finding)),
        *stated(f"Without KSM, does throughput fall, and flatten after {FLAT_FROM_2015} VMs?", _shape(finding)),
        *stated("Does hyperthreading matter, which the post left open?", findings.hyperthreading(study)),
    ]
