"""Each finding in words. The short answer, the full one and the page of many hosts take their sentences from here."""

import math
from collections import Counter
from collections.abc import Sequence

from lab.analysis import intervals
from lab.analysis.capacity import Touched
from lab.analysis.effects import Effect
from lab.analysis.findings import Finding
from lab.analysis.intervals import MARGIN, MIN_REPEATS, Interval, Verdict
from lab.analysis.saving import Saving
from lab.analysis.table import Measure
from lab.plan.factors import FACTORS, KSM_KEYS
from lab.plan.states import State
from lab.report.study import Study
from lab.report.text import conditions, longer
from lab.report.text.phrases import Statement, change, joined, mib, state_name, stated, vms
from lab.words import counted

# These pairs of a state and its baseline are plain KSM against none.
_SCANNER: dict[tuple[str, str], str] = {
    (State.MERGED, State.OFF): "merged and ksmd stopped",
    (State.SCANNING, State.OFF): "merged and ksmd running",
}
_NO_KASLR = "nokaslr weakens the guests' security."


def _size(ratio: float) -> str:
    return f"{abs(ratio - 1):.1%}"


def _side(ratio: float) -> str:
    """Say a ratio of speeds in words, as in `1.8% slower`."""
    return f"{_size(ratio)} {'faster' if ratio >= 1 else 'slower'}"


def speed_change(ratio: Interval) -> str:
    """Say what an interval shows of the speed, as in `1.8% slower (1.1% to 2.6%)`."""
    if ratio.low is None or ratio.high is None:
        return f"{_side(ratio.estimate)} in {counted(ratio.repeats, 'repeat')}"
    if not ratio.direction:
        return "no clear change in speed"
    least, most = (ratio.low, ratio.high) if ratio.direction > 0 else (ratio.high, ratio.low)
    return f"{_side(ratio.estimate)} ({_size(least)} to {_size(most)})"


def speed(finding: Finding | None) -> str:
    """Say the verdict on speed in one sentence, for a place that names the counts and the states itself."""
    if finding is None or finding.effect is None:
        return "Not measured: there is no valid pair to compare."
    effect = finding.effect
    failures = finding.failures
    if failures.lopsided:
        return (
            f"Withheld: {state_name(finding.label)} failed {counted(failures.state, 'time')} and"
            f" {state_name(finding.baseline)} {counted(failures.baseline, 'time')},"
            " so only one side's best may have been kept."
        )
    if effect.low is None or effect.high is None:
        return f"Too early to say: {speed_change(effect)}, and a verdict needs {MIN_REPEATS} repeats."
    between = f"({_side(effect.low)} to {_side(effect.high)})"
    if finding.verdict is Verdict.SAME:
        return f"The same to within {MARGIN:.0%} {between}."
    if finding.verdict is not Verdict.INCONCLUSIVE:
        return f"{speed_change(effect)}."
    if finding.limited_by:
        return f"No verdict, since the {finding.limited_by} was at its limit {between}."
    return f"Too noisy to say {between}."


def _scope(study: Study, finding: Finding) -> str:
    """Name the counts and the states that a speed is of. Imported rows do not say whether ksmd ran."""
    states = _SCANNER.get((finding.label, finding.baseline))
    if states is None or study.run.info.imported:
        states = f"{state_name(finding.label)} against {state_name(finding.baseline)}"
    return f"{vms(finding.counts, 'emulated VM' if study.emulated else 'VM')}, {states}"


def speed_line(study: Study, finding: Finding | None) -> str:
    """Say the verdict on speed so that it is true when quoted alone."""
    verdict = speed(finding)
    if finding is None or finding.effect is None or finding.failures.lopsided:
        return verdict
    return f"With {_scope(study, finding)}, {verdict[0].lower()}{verdict[1:]}"


def _speed_in_full(study: Study, finding: Finding | None) -> list[str]:
    sentences = [speed_line(study, finding)]
    if finding is None or finding.effect is None or finding.failures.lopsided:
        return sentences
    sentences.append(f"The change is {change(finding.effect)}.")
    if absent := sorted(set(finding.planned_counts) - set(finding.counts)):
        sentences.append(f"The comparison was to include {vms(absent)} too, but has no valid pair there.")
    if bottleneck := finding.bottleneck:
        weight = "which can hide a difference" if bottleneck.can_hide_an_effect else "too few to hide a difference"
        sentences.append(
            f"Something outside the VMs, mostly the {bottleneck.part}, was at its limit in {bottleneck.flagged} of"
            f" {bottleneck.compared} measurements, {weight}."
        )
    if repeats := finding.repeats_needed:
        sentences.append(longer.how_to_settle(study, repeats))
    return sentences


def _instead(ram: Interval) -> str:
    without = "as without KSM" if mib(ram.after) == mib(ram.before) else f"instead of {mib(ram.before)}"
    return f"{mib(ram.after)} MiB {without}"


def fall_in_ram(study: Study, saving: Saving) -> str:
    """Say what the fleet used. Imported rows do not say whether that includes a balancer."""
    balancer = "" if study.run.info.imported else " and the balancer"
    return f"With KSM, {vms([saving.vms])}{balancer} used {_instead(saving.used)}"


def memory(study: Study, finding: Finding | None) -> str:
    """Say how much RAM the VMs used with KSM and without."""
    saving = study.savings.get(finding.setting) if finding else None
    if saving is None:
        return "Not measured: the run does not have the RAM in use both with KSM and without."
    text = fall_in_ram(study, saving)
    if not saving.with_qemu:
        return f"{text}, QEMU left out."
    if saving.next_guest:
        return f"{text}. Each further VM adds {_instead(saving.next_guest)}."
    return f"{text}."


def _parts(saving: Saving, *, huge_pages: bool) -> list[str | None]:
    """Say what the saving is made of."""
    parts = saving.parts
    if parts is None:
        return []
    released = "freed by splitting huge pages" if huge_pages else "other changes in the guests' RAM"
    named = {
        "duplicate pages": parts.duplicates_mib,
        "pages of zeros": parts.zeros_mib,
        released: parts.released_mib,
        "QEMU's own memory": parts.qemu_mib,
        "KSM's bookkeeping": parts.bookkeeping_mib,
    }
    amounts = ", ".join(f"{name} {mib(amount)}" for name, amount in named.items() if amount and round(amount))
    return [
        f"Its parts, in MiB: {amounts}." if amounts else None,
        "Busier guests would have fewer pages of zeros." if round(parts.zeros_mib or 0) else None,
        "KSM's bookkeeping is not known, and is in no figure here." if parts.bookkeeping_mib is None else None,
    ]


def saved(study: Study) -> list[Statement]:
    headline = study.analysis.headline
    sentences: list[str | None] = [memory(study, headline)]
    if headline and (saving := study.savings.get(headline.setting)):
        sentences.append(
            f"With {state_name(saving.label)} the RAM in use changed by {change(saving.used)}, read after the load."
        )
        sentences += _parts(saving, huge_pages=headline.setting["huge_pages"] is True)
    return stated("Memory saved", *sentences)


def little_data(touched: Touched) -> str:
    """The warning about nearly empty VMs, without its first word."""
    return f"VMs hold data in only {mib(touched.mib)} of their {touched.of_mib:,} MiB. Fuller ones may share far less."


def untouched(study: Study) -> str | None:
    """Warn of nearly empty VMs: in the headline's setting if it has them, or else in the first that has."""
    little = [setting for setting, touched in study.touched.items() if touched.is_little]
    if not little:
        return None
    headline = study.analysis.headline
    setting = headline.setting if headline and headline.setting in little else little[0]
    touched = study.touched[setting]
    all_alike = all(
        other.of_mib == touched.of_mib and math.isclose(other.mib, touched.mib, rel_tol=0.05)
        for other in study.touched.values()
    )
    which = "These" if all_alike else f"With {study.name_of(setting)} the"
    return f"{which} {little_data(touched)}"


def which_setting(study: Study, finding: Finding) -> str | None:
    name = study.name_of(finding.setting)
    return f"This is with {name}." if name else None


def hyperthreading(study: Study) -> str | None:
    effect = study.analysis.smt_effect
    if effect is None:
        return None
    sides = study.analysis.smt_findings
    unknown = "This run cannot tell whether hyperthreading changes KSM's effect on speed"
    if any(finding.failures.lopsided for finding in sides):
        return f"{unknown}, since one side failed far more often than the other."
    limit = sides[0].limited_by or sides[1].limited_by
    # A limit outside the VMs hides KSM's effect where it holds, so it can fake a difference as well as hide one.
    if limit:
        return f"{unknown}, since the {limit} was at its limit."
    wording = {
        Verdict.SAME: "Hyperthreading does not change KSM's effect on speed",
        Verdict.FASTER: "Hyperthreading improves KSM's effect on speed",
        Verdict.SLOWER: "Hyperthreading worsens KSM's effect on speed",
        Verdict.INCONCLUSIVE: unknown,
    }
    return f"{wording[intervals.verdict(effect)]}: {change(effect)}."


def crossover(finding: Finding) -> str:
    cross = finding.crossover
    if cross is None:
        return "The data name no VM count at which the effect changes sign, which does not show that there is none."
    return f"{state_name(finding.label)} turns {cross.becomes} between {cross.before} and {cross.after} VMs."


def _leading_effects(study: Study, effects: Sequence[Effect]) -> dict[Measure, Effect]:
    """A level's effects in one state: that of the verdict, or else the first that the factor can affect."""
    labels = [effect.comparison.label for effect in effects]
    label = study.analysis.label if study.analysis.label in labels else labels[0]
    return {effect.measure: effect for effect in effects if effect.leads and effect.comparison.label == label}


def _ram_change(effect: Effect) -> str:
    ram = effect.change
    if not round(ram.estimate) or (ram.low or 0) < 0 < (ram.high or 0):
        return "no clear change in RAM"
    whose = "each further VM" if effect.measure is Measure.NEXT_GUEST else vms(effect.counts)
    return f"{mib(abs(ram.estimate))} MiB {'less' if ram.estimate < 0 else 'more'} for {whose}"


def factors_in_short(study: Study) -> list[Statement]:
    """Say in one line for each factor what its last level did. KSM's own settings are left to the advice."""
    is_biased = any(finding.failures.lopsided for finding in study.analysis.findings)
    statements = []
    for (key, level, first), all_effects in study.level_effects.items():
        levels = study.analysis.grid[key]
        if level != levels[-1] or (study.alternatives and key in KSM_KEYS):
            continue
        factor = FACTORS[key]
        effects = _leading_effects(study, all_effects)
        ram = effects.get(Measure.NEXT_GUEST) or effects.get(Measure.WEB) or effects.get(Measure.FLEET)
        rps = None if is_biased else effects.get(Measure.SPEED)
        if shown := ram or rps:
            both = joined(_ram_change(ram) if ram else None, speed_change(rps.change) if rps else None, by="; ")
            statements += stated(
                f"Effect of {factor.title}",
                f"Set to {factor.spell_level(level)} instead of {factor.spell_level(first)},"
                f" with {state_name(shown.comparison.label)}: {both}.",
                _NO_KASLR if any("nokaslr" in str(tried).split() for tried in levels) else None,
                hyperthreading(study) if key == "smt" else None,
            )
    return statements


def widened(study: Study) -> str | None:
    """Say why the speed's interval is wider than usual, if it is."""
    info = study.run.info
    lead = study.lead
    if not (lead and lead.effect and lead.effect.low):
        return None
    if info.finished is False:
        why = "is unfinished"
    elif info.extensions:
        why = "was extended"
    else:
        return None
    return f"The run {why}, so the speed's interval is a wider one ({lead.confidence})."


def title(study: Study, finding: Finding | None) -> tuple[str, str]:
    """A heading, and the line below it."""
    saving = study.savings.get(finding.setting) if finding else None
    heading = fall_in_ram(study, saving) if saving else "Speed against the number of VMs"
    if finding is None or not finding.counts:
        return heading, ""
    return heading, f"Speed with {_scope(study, finding)}. {speed(finding)}"


def told_apart(statements: list[Statement]) -> list[Statement]:
    """Number the topics that occur twice, because the JSON is keyed by topic and levels can be spelt alike."""
    seen = Counter[str]()
    numbered = []
    for topic, text in statements:
        seen[topic] += 1
        numbered.append(Statement(f"{topic} [{seen[topic]}]" if seen[topic] > 1 else topic, text))
    return numbered


def in_full(study: Study) -> list[Statement]:
    """Every finding, in the order in which it is read. The tables have the effects of each state and level."""
    headline = study.analysis.headline
    setting = study.name_of(headline.setting) if headline else ""
    statements = stated(
        f"Speed ({setting})" if setting else "Speed",
        *_speed_in_full(study, headline),
        "KSM's other effects, below, are from this setting too." if setting else None,
    )
    statements += saved(study) + stated("Little RAM touched", untouched(study))
    if headline and headline.crossover:
        statements += stated("Crossover", crossover(headline))
    statements += stated("Hyperthreading", hyperthreading(study))
    for finding in study.analysis.findings:
        if finding is not headline:
            statements += stated(f"Speed ({study.name_of(finding.setting)})", *_speed_in_full(study, finding))
    return statements + conditions.in_the_answer(study) + stated("Wider interval", widened(study))
