"""The short answer about a curve, as a colleague would say it."""

from collections.abc import Sequence

from lab.analysis.advice import Advice
from lab.plan.states import State
from lab.policy import Enable
from lab.report.study import Study
from lab.report.text import advice, findings
from lab.report.text.phrases import Statement, joined, state_name, stated

# The command line adds a line or two, and the whole must read in ten seconds.
MOST_WORDS = 100


def _topic(topic: str, *scope: str) -> str:
    named = joined(*scope, by="; ")
    return f"{topic} ({named})" if named else topic


def _states(study: Study) -> str:
    """Name the two states whose RAM is compared, unless they are plain KSM and no KSM and the run has no other."""
    label = study.analysis.merged
    baseline = study.analysis.unmerged
    if label is None or baseline is None:
        return ""
    if baseline == State.OFF and label in (State.MERGED, State.SCANNING):
        return state_name(label) if len(study.analysis.states) > 2 else ""
    return f"{state_name(label)} against {state_name(baseline)}"


def _all_settings(study: Study) -> list[Statement]:
    """Give the range of the savings, if there are settings beside the leading one and those that the advice weighed."""
    if all(finding is study.lead or finding.setting in study.alternatives for finding in study.analysis.findings):
        return []
    shares = [saving.share for saving in study.savings.values()]
    spread = f"KSM saved {min(shares):z.0%} to {max(shares):z.0%} of the RAM." if shares else None
    return stated("All settings", spread, "The page has each one's speed.")


def _summary(
    study: Study, advised: Advice | None, notes: Sequence[str | None], prefix: str, *, with_detail: bool
) -> list[Statement]:
    lead = study.lead
    setting = study.name_of(lead.setting) if lead else ""
    # The warning of nearly empty VMs is left out here if the advice gives it as its reason for "unsure".
    is_warned = advised and advised.touched and advised.touched.is_little and advised.enable is Enable.UNSURE
    untouched = findings.untouched(study) if with_detail and not is_warned else None
    return [
        *stated(_topic("Memory", _states(study), setting), findings.memory(study, lead)),
        *stated(_topic("Speed", setting), findings.speed_line(study, lead)),
        *_all_settings(study),
        *stated("Note", *study.caveats, untouched, *notes, findings.widened(study)),
        *advice.in_short(study, advised, prefix, with_detail=with_detail),
    ]


def summary(study: Study, advised: Advice | None, notes: Sequence[str | None], prefix: str) -> list[Statement]:
    """Give the answer in detail if that fits in MOST_WORDS. The briefer form has every caveat too."""
    statements = _summary(study, advised, notes, prefix, with_detail=True)
    if sum(len(f"{topic} {text}".split()) for topic, text in statements) > MOST_WORDS:
        statements = _summary(study, advised, notes, prefix, with_detail=False)
    # What was varied is what the run was for, so those lines are never left out. They follow memory and speed.
    return statements[:2] + findings.factors_in_short(study) + statements[2:]
