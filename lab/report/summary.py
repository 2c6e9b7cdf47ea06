"""The answer as a colleague would say it: a few lines that open the page and close the terminal's output."""

from lab.analysis.advice import Advice, Enable
from lab.analysis.effects import Change
from lab.analysis.findings import Finding
from lab.analysis.intervals import MARGIN, MIN_REPEATS, Verdict
from lab.plan.arms import Arm
from lab.report import advice as advised
from lab.report import memory
from lab.report.phrases import Statement, arm_name, counted, mib, stated, vms
from lab.report.settings_files import settings_files
from lab.report.study import Study

MOST_SETTINGS_SPELT = 4
# KSM leaves QEMU's own memory alone, so a difference under this share is chance.
ALIKE = 0.1


def _topic(topic: str, *scope: str) -> str:
    named = "; ".join(filter(None, scope))
    return f"{topic} ({named})" if named else topic


def _arms(study: Study, label: str | None, baseline: str | None) -> str:
    """Two arms of which one is plain KSM and the other none go without saying."""
    arms = study.analysis.arms
    if label not in arms or baseline not in arms:
        return ""
    if baseline == Arm.OFF and label in (Arm.MERGED, Arm.SCANNING):
        return arm_name(label, arms[label]) * (len(arms) > 2)
    return f"'{label}' against '{baseline}'"


def _memory(study: Study) -> str:
    if study.lead is None or (saving := study.savings.get(study.lead.setting)) is None:
        return memory.without_a_saving(study)
    before, after, whose = mib(saving.used.before), mib(saving.used.after), vms([saving.vms])
    text = f"KSM {'cut' if saving.mib > 0 else 'raised'} {whose} from {before} to {after} MiB"
    if before == after:
        text = f"KSM left {whose} at {after} MiB"
    if not saving.with_qemu:
        return f"{text}, QEMU left out."
    if saving.next_guest:
        return f"{text}. {_one_more(saving.next_guest_ram or saving.next_guest, saving.next_guest_qemu)}"
    qemu = study.lead.table.mean("qemu_mib", saving.label, [saving.vms])
    return f"{text}, QEMU included." if qemu is None else f"{text}, of which {mib(qemu)} are QEMU's own."


def _one_more(ram: Change, qemu: Change | None) -> str:
    without = "as without KSM" if mib(ram.after) == mib(ram.before) else f"instead of {mib(ram.before)}"
    text = f"One more VM takes {mib(ram.after)} MiB {without}"
    if qemu is None:
        return f"{text}, QEMU included."
    if abs(qemu.estimate) <= ALIKE * qemu.before:
        return f"{text}, plus about {mib((qemu.before + qemu.after) / 2)} for QEMU either way."
    return f"{text}, plus {mib(qemu.after)} for QEMU instead of {mib(qemu.before)}."


def _size(ratio: float) -> str:
    return f"{abs(ratio - 1):.1%}"


def _side(ratio: float) -> str:
    return f"{_size(ratio)} {'faster' if ratio >= 1 else 'slower'}"


def _between(low: float, high: float) -> str:
    if high < 1:
        return f"It lies between {_size(high)} and {_side(low)}"
    return f"It lies between {_size(low) if low >= 1 else _side(low)} and {_side(high)}"


def _speed(finding: Finding | None) -> str:
    if finding is None or (effect := finding.effect) is None:
        return "Can't tell. There is no valid pair of arms at the counts compared."
    if effect.low is None or effect.high is None:
        return (
            f"Can't tell. It was {_side(effect.ratio)} in {counted(effect.repeats, 'repeat')}, and a finding takes"
            f" {MIN_REPEATS}."
        )
    between = _between(effect.low, effect.high)
    if finding.failures.lopsided:
        return "Can't tell. One arm failed far more often, so the measurements that were kept may be its best."
    if finding.verdict is Verdict.SAME:
        return f"The same, to within {MARGIN:.0%}. {between}."
    if finding.verdict is not Verdict.INCONCLUSIVE:
        return f"{_side(effect.ratio)}. {between}."
    limit = finding.bottleneck
    held_back = f", but the {limit.part} was at its limit" if limit and limit.can_hide_an_effect else ""
    return f"Can't tell. {between}{held_back}."


def _other_settings(study: Study) -> list[Statement]:
    others = [one for one in study.analysis.findings if one is not study.lead and one.setting not in study.rivals]
    if len(others) >= MOST_SETTINGS_SPELT:
        shares = [saving.share for saving in study.savings.values()]
        spread = f"Over all settings KSM saved {min(shares):.0%} to {max(shares):.0%} of the RAM." if shares else None
        return stated("Other settings", f"There are {len(others)}, each with its own verdict.", spread)
    found = []
    for finding in others:
        saving = study.savings.get(finding.setting)
        saved = f"KSM saved {mib(saving.mib)} MiB ({saving.share:.0%}) at {vms([saving.vms])}." if saving else None
        speed = _speed(finding)
        found += stated(f"With {study.name_of(finding.setting)}", saved, f"Speed: {speed[0].lower()}{speed[1:]}")
    return found


def _advice(study: Study, advice: Advice, prefix: str) -> list[Statement]:
    fits, reserve, rate, pace = advice.fits, advice.reserve, advice.rate, advised.pace(advice)
    found = stated("Turn KSM on", advised.decision(study, advice, in_full=False))
    found += stated("Next", *advised.next_steps(study, advice))
    if fits and reserve:
        found += stated(
            "Room",
            f"By extrapolation {fits.off:,} such VMs fit here without KSM, and {fits.ksm:,} with it and"
            f" {mib(reserve.mib)} MiB kept free, beside {fits.host_reserve_mib:,} MiB for the host.",
            None if fits.full is None else f"If they fill their RAM, {fits.full:,} do.",
        )
    if rate and advice.enable is not Enable.NO:
        files = " and ".join(prefix + name for name in settings_files(study))
        found += stated(
            "Settings", f"{pace}, in {files}." if pace else "Not known.", advised.ksmd(rate), advised.ramp(rate)
        )
    return found + stated("Risk", advised.RISK)


def summary(study: Study, prefix: str = "") -> list[Statement]:
    analysis, lead, advice = study.analysis, study.lead, study.advice
    setting = study.name_of(lead.setting) if lead else ""
    source = {
        "This describes QEMU's emulator, not KVM.": study.emulated,
        "This host is itself a VM.": study.nested,
        "The numbers were imported, and are not verified.": study.run.info.imported,
    }
    planned, valid = study.run.info.measurements, len(study.valid)
    # The advice gives the same warning where it is what keeps the answer from yes.
    warned = advice and advice.touched and advice.touched.is_little and advice.enable is Enable.UNSURE
    return [
        *stated(_topic("Memory", _arms(study, analysis.merged, analysis.unmerged), setting), _memory(study)),
        *stated(
            _topic("Speed", _arms(study, analysis.label, analysis.baseline), setting),
            _speed(lead),
            *(text for text, applies in source.items() if applies),
        ),
        *_other_settings(study),
        *stated(
            "Caution",
            None if warned else memory.untouched(study),
            f"Only {valid} of the {planned} planned measurements are valid." if planned and valid < planned else None,
        ),
        *(_advice(study, advice, prefix) if advice else []),
    ]
