"""How the measurements were taken, and what a reader must know before trusting them."""

import re
from collections import Counter
from collections.abc import Sequence

from lab.analysis.findings import Finding
from lab.analysis.gaps import Gap
from lab.analysis.post_2015 import CACHE_2015_MIB, ROOM_BELOW_MIB
from lab.analysis.retries import retries_in
from lab.load.reading import TOLERATED_SHARE
from lab.plan.factors import spell
from lab.plan.values import Pairing
from lab.report.study import Study
from lab.report.text.phrases import Statement, joined, number, state_name, stated, vms
from lab.words import counted, listed, some_of

PAIRINGS: dict[Pairing | None, str] = {
    Pairing.TWINS: "Twins: two sets of VMs ran side by side and took the load in short turns. One had KSM, and the"
    " other was the baseline.",
    Pairing.TOGGLE: "Toggle: the states of KSM were measured one after the other, so the host's drift is noise.",
}
_BALANCER = {
    frozenset({True}): "The balancer was merged along with the web VMs.",
    frozenset({False}): "The balancer was never merged.",
    frozenset({True, False}): "The balancer was merged under some settings only.",
}


def _pairing(study: Study) -> list[Statement]:
    reason = (study.run.info.pairing_reason or "").rstrip(".")
    swapped = any(row.roles_swapped for row in study.valid)
    return stated(
        "Pairing",
        PAIRINGS.get(study.pairing),
        f"It was chosen because {reason}." if reason else None,
        "The twins swapped roles, so KSM had merged the baseline's VMs too." if swapped else None,
        _BALANCER.get(frozenset(study.balancer_merged)),
    )


def cache(study: Study, finding: Finding) -> str | None:
    """Say how crowded the last-level cache was, beside that of the 2015 post."""
    conditions = study.cache_conditions(finding)
    counts = finding.table.all_counts
    if conditions.cache_mib is None or conditions.guest_cpus is None:
        return None
    most = counts[-1]
    crowded = conditions.with_room(counts)
    per_vm = number(conditions.cache_per_guest_mib(most))
    text = (
        f"The last-level cache of {number(conditions.cache_mib)} MiB leaves {per_vm} MiB a VM at {vms([most])};"
        f" the 2015 post's {CACHE_2015_MIB} MB left {number(CACHE_2015_MIB / most)} MiB."
    )
    if crowded:
        return f"{text} The cache was that crowded with {vms(crowded)}."
    return (
        f"{text} Sharing it can only help when it is crowded: under {ROOM_BELOW_MIB} MiB a VM, with more VMs"
        " than CPUs. Here it was not."
    )


def _retries(study: Study) -> list[Statement]:
    failed = retries_in(study.rows, study.analysis.baseline)
    sentences = []
    if failed.states:
        by_state = ", ".join(f"{state_name(label)} {failed.states[label]}" for label in study.analysis.states)
        sentences.append(f"Failed measurements, by the side at fault: {by_state}.")
    if failed.shared:
        sentences.append(
            f"Failures of the balancer, the host or both sides, which are neither's fault: {failed.shared}."
        )
    if failed.boots:
        sentences.append(f"Fleets that did not boot, which is neither side's fault: {failed.boots}.")
    return stated("Retries", *sentences)


def _errors(study: Study) -> list[Statement]:
    errors = [row.errors for row in study.valid if row.errors]
    if not errors:
        return []
    requests = sum(row.complete or 0 for row in study.valid)
    return stated(
        "Tolerated errors",
        f"{sum(errors):,} of {requests:,} requests failed, in {counted(len(errors), 'valid measurement')}.",
        f"A measurement stays valid with up to 1 in {round(1 / TOLERATED_SHARE):,}.",
    )


_GAPS = {"measurement": "measurement", "burst": "burst", "ramp": "timed scan"}


def gaps_in_short(gaps: Sequence[Gap]) -> str | None:
    kinds = [counted(times, _GAPS[kind]) for kind, times in Counter(gap.kind for gap in gaps).items()]
    return f"There is no valid result for {listed(kinds)}." if gaps else None


def gaps_in_full(gaps: Sequence[Gap]) -> list[Statement]:
    """Count the gaps, and give the cause of each lost burst or scan. Measurements have a table of causes."""
    causes = []
    for gap in gaps:
        if gap.kind != "measurement":
            which = joined(vms([gap.vms]), state_name(gap.label or ""), spell(gap.levels), by=", ")
            why = "; ".join(gap.problems) or "not reached, or given up without a record"
            causes.append(f"The {_GAPS[gap.kind]} ({which}): {why}.")
    return stated("Without a result", gaps_in_short(gaps), *causes)


def warned_in_short(study: Study) -> str | None:
    """Say what the lab warned of as the run began, without each warning's consequence and fix."""
    causes = [re.split(r", so |, which |\n", warning)[0] for warning in study.run.info.warnings]
    return f"The lab warned at the start: {some_of(causes, 2)}." if causes else None


def warned_in_full(study: Study) -> list[Statement]:
    warnings = [warning.replace("\n  fix:", "; the fix:") for warning in study.run.info.warnings]
    return stated("Warned at the start", *(f"The lab said: {warning}." for warning in warnings))


def in_the_answer(study: Study) -> list[Statement]:
    headline = study.analysis.headline
    return [
        *_pairing(study),
        *stated("Cache", cache(study, headline) if headline else None),
        *_retries(study),
        *_errors(study),
    ]


def _multiplexing(study: Study) -> str | None:
    partial = [percent for row in study.valid if (percent := row.perf_counted_percent) is not None and percent < 100]
    if not partial:
        return None
    return (
        f"In {counted(len(partial), 'measurement')} perf took turns between its events, and counted one for as little"
        f" as {min(partial):.0f}% of the time. Their cycles, instructions and misses are scaled estimates."
    )


def in_detail(study: Study) -> list[Statement]:
    warnings = Counter[str]()
    for row in study.valid:
        warnings.update(row.warnings)
    sentences = [
        f"In {times} of {len(study.valid)} valid measurements, {text}." for text, times in warnings.most_common()
    ]
    return stated("Multiplexed counters", _multiplexing(study)) + stated("Warnings", *sentences)
