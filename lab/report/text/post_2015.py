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
        key=lambda finding: (
            study.cache_conditions(finding).kaslr is not False,
            len(finding.setting.stated ^ headline.setting.stated),
        ),
    )


def _obstacle(study: Study, finding: Finding) -> str | None:
    """Say why the run cannot test the post's claim, if it cannot."""
    cache = study.cache_conditions(finding)
    if study.emulated:
        return "The VMs were emulated."
    if cache.cache_mib is None or cache.guest_cpus is None:
        return "The host's cache is not known."
    if not cache.with_room(finding.table.all_counts):
        return "This host's cache is too large for the VMs to crowd it."
    return None


def _judged(study: Study, finding: Finding, counts: Sequence[int], expected: int) -> str | None:
    """Say whether the speed at these counts moves the way the post expects: 1 for faster, -1 for slower."""
    ratio = finding.change(counts)
    if ratio is None:
        return None
    seen = f"{change(ratio)} with {vms(counts)}"
    if finding.failures.lopsided or finding.failures_at(counts).lopsided:
        return "No conclusion, since one side failed far more often than the other."
    if ratio.direction == -expected and study.cache_conditions(finding).kaslr is not False:
        return f"No conclusion, since KASLR may have kept the guests' kernels from merging. Measured: {seen}."
    agreement = {expected: "Yes", -expected: "No", 0: "Too noisy to say"}[ratio.direction]
    return f"{agreement}: {seen}."


def _shape(finding: Finding) -> str | None:
    """Say how the baseline's speed changes up to the count where the post's curve flattened, and after it."""
    counts = finding.table.counts(finding.baseline)
    if FLAT_FROM_2015 not in counts[1:-1]:
        return None
    parts = []
    for start, end in ((counts[0], FLAT_FROM_2015), (FLAT_FROM_2015, counts[-1])):
        before = finding.table.series(Measure.SPEED, finding.baseline, start)
        after = finding.table.series(Measure.SPEED, finding.baseline, end)
        if ratio := DESCRIPTIVE.change(Kind.RATIO, paired(before, after)):
            parts.append(f"From {start} to {end} VMs: {change(ratio)}.")
    return " ".join(parts)


def beside_2015(study: Study) -> list[Statement]:
    """Answer the post's questions. There are no answers for a run that does not compare KSM with none."""
    analysis = study.analysis
    state = analysis.states.get(analysis.label)
    baseline = analysis.states.get(analysis.baseline)
    if not (analysis.headline and state and baseline and state.treatment.shares and not baseline.treatment.merges):
        return []
    finding = _nearest_to_2015(study, analysis.headline)
    if obstacle := _obstacle(study, finding):
        return stated("This run cannot test that", obstacle)
    cache = study.cache_conditions(finding)
    counts = finding.table.counts(finding.label)
    above = [count for count in counts if count > KNEE_2015]
    below = [count for count in counts if count < KNEE_2015]
    kaslr = {
        True: "The guests' kernels were randomised (KASLR), which keeps most of their code from merging; 2015's were"
        " not. Set kernel_args to nokaslr to test the post.",
        False: "The guests booted with nokaslr, so their kernels' code could merge, as in 2015.",
        None: "Whether the guests' kernels were randomised (KASLR) is not known; 2015's were not.",
    }[cache.kaslr]
    # The post expects a gain only where the cache is crowded, so only those counts are judged.
    crowded = cache.with_room(above)
    return [
        *stated("The conditions", findings.which_setting(study, finding), conditions.cache(study, finding), kaslr),
        *stated(f"Is KSM ahead above {KNEE_2015} VMs?", _judged(study, finding, crowded, 1)),
        *stated(f"Is it behind below {KNEE_2015} VMs?", _judged(study, finding, below, -1)),
        *stated(f"Do the curves cross at about {KNEE_2015} VMs?", findings.crossover(finding)),
        *stated(f"Without KSM, does throughput fall, and flatten after {FLAT_FROM_2015} VMs?", _shape(finding)),
        *stated("Does hyperthreading matter, which the post left open?", findings.hyperthreading(study)),
    ]
