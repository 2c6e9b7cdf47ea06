"""The two answers: the short one, as a colleague would say it, and the full one."""

from lab.analysis.advice import Enable
from lab.plan.arms import Arm
from lab.report.study import Study
from lab.report.text import advice, findings
from lab.report.text.phrases import Statement, arm_name, stated

MOST_SETTINGS_SPELT = 4


def _topic(topic: str, *scope: str) -> str:
    named = "; ".join(filter(None, scope))
    return f"{topic} ({named})" if named else topic


def _arms(study: Study, label: str | None, baseline: str | None) -> str:
    """Two arms of which one is plain KSM and the other none go without saying."""
    arms = study.analysis.arms
    if label not in arms or baseline not in arms:
        return ""
    if baseline == Arm.OFF and label in (Arm.MERGED, Arm.SCANNING):
        return arm_name(label, arms[label]) if len(arms) > 2 else ""
    return f"'{label}' against '{baseline}'"


def _other_settings(study: Study) -> list[Statement]:
    others = [one for one in study.analysis.findings if one is not study.lead and one.setting not in study.rivals]
    if len(others) >= MOST_SETTINGS_SPELT:
        shares = [saving.share for saving in study.savings.values()]
        spread = f"Over all settings KSM saved {min(shares):.0%} to {max(shares):.0%} of the RAM." if shares else None
        return stated("Other settings", f"There are {len(others)}, each with its own verdict.", spread)
    found = []
    for finding in others:
        saving = study.savings.get(finding.setting)
        saved = f"{findings.fall_in_ram(saving)}." if saving else None
        found += stated(f"With {study.name_of(finding.setting)}", saved, findings.speed(finding))
    return found


def summary(study: Study, prefix: str = "") -> list[Statement]:
    """`prefix` is that of the run's files, in a report on several."""
    analysis, lead, advised = study.analysis, study.lead, study.advice
    setting = study.name_of(lead.setting) if lead else ""
    # The advice gives the same warning where it is what keeps the answer from yes.
    warned = advised and advised.touched and advised.touched.is_little and advised.enable is Enable.UNSURE
    return [
        *stated(
            _topic("Memory", _arms(study, analysis.merged, analysis.unmerged), setting), findings.memory(study, lead)
        ),
        *stated(_topic("Speed", _arms(study, analysis.label, analysis.baseline), setting), findings.speed(lead)),
        *_other_settings(study),
        *stated("Note", *study.caveats, None if warned else findings.untouched(study), findings.partial_run(study)),
        *advice.in_short(study, prefix),
    ]


def answer(study: Study, prefix: str = "") -> list[Statement]:
    return findings.in_full(study) + advice.in_full(study, prefix)
