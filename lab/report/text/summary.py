"""The short answer about a curve, as a colleague would say it."""

from collections.abc import Sequence

from lab.analysis.advice import Advice
from lab.plan.states import State
from lab.policy import Enable
from lab.report.study import Study
from lab.report.text import advice, findings
from lab.report.text.phrases import Statement, joined, span, state_name, stated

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


def _other_settings(study: Study, *, spelt: bool) -> list[Statement]:
    """Speak of the settings beside the leading one: of each if `spelt`, or else of all in one statement."""
    others = [
        finding
        for finding in study.analysis.findings
        if finding is not study.lead and finding.setting not in study.alternatives
    ]
    if others and not spelt:
        shares = [f"{share:z.0%}" for share in sorted(saving.share for saving in study.savings.values())]
        spread = f"KSM saved {span(shares[0], shares[-1])} of the RAM." if shares else None
        return stated("All settings", spread, "The page has each one's speed.")
    statements = []
    for finding in others:
        saving = study.savings.get(finding.setting)
        saved = f"KSM saved {saving.share:z.0%} of the RAM." if saving else None
        speed = f"Speed against {state_name(finding.baseline)}: {findings.speed(finding)}"
        statements += stated(f"With {study.name_of(finding.setting)}", saved, speed)
    return statements


def _summary(
    study: Study, advised: Advice | None, notes: Sequence[str | None], prefix: str, *, spelt: bool, with_detail: bool
) -> list[Statement]:
    lead = study.lead
    setting = study.name_of(lead.setting) if lead else ""
    # The warning of nearly empty VMs is left out here if the advice gives it as its reason for "unsure".
    is_warned = advised and advised.touched and advised.touched.is_little and advised.enable is Enable.UNSURE
    untouched = findings.untouched(study) if with_detail and not is_warned else None
    return [
        *stated(_topic("Memory", _states(study), setting), findings.memory(study, lead)),
        *stated(_topic("Speed", setting), findings.speed_line(study, lead)),
        *_other_settings(study, spelt=spelt),
        *stated("Note", *study.caveats, untouched, *notes, findings.widened(study)),
        *advice.in_short(study, advised, prefix, with_detail=with_detail),
    ]


def summary(study: Study, advised: Advice | None, notes: Sequence[str | None], prefix: str) -> list[Statement]:
    """Give the most detailed form of the answer that fits in MOST_WORDS. Every form has every caveat."""
    for spelt, with_detail in ((True, True), (False, True), (False, False)):
        statements = _summary(study, advised, notes, prefix, spelt=spelt, with_detail=with_detail)
        if sum(len(f"{topic} {text}".split()) for topic, text in statements) <= MOST_WORDS:
            break
    # What was varied is what the run was for, so those lines are never left out. They follow memory and speed.
    return statements[:2] + findings.factors_in_short(study) + statements[2:]
