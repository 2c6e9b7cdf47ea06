"""Each finding in words. The short answer, the full one and the page of many hosts take their sentences from here."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from lab.analysis import intervals
from lab.analysis.capacity import Touched
from lab.analysis.findings import Finding
from lab.analysis.intervals import MARGIN, MIN_REPEATS, Interval, Verdict
from lab.analysis.saving import Saving
from lab.analysis.table import Measure
from lab.plan.factors import FACTORS
from lab.report.study import Study
from lab.report.text import conditions
from lab.report.text.phrases import Statement, averaged_over, change, mib, number, state_name, stated, vms
from lab.words import counted

# KSM leaves QEMU's own memory alone, so a difference under this share is chance.
ALIKE = 0.1


def _size(ratio: float) -> str:
    return f"{abs(ratio - 1):.1%}"


def _side(ratio: float) -> str:
    return f"{_size(ratio)} {'faster' if ratio >= 1 else 'slower'}"


def _between(low: float, high: float) -> str:
    if high < 1:
        return f"between {_size(high)} and {_side(low)}"
    return f"between {_size(low) if low >= 1 else _side(low)} and {_side(high)}"


def speed(finding: Finding | None) -> str:
    """The verdict."""
    if finding is None or finding.effect is None:
        return "Not measured: there is no valid pair to compare."
    effect, failures, limit = finding.effect, finding.failures, finding.bottleneck
    if effect.low is None or effect.high is None:
        repeats = counted(effect.repeats, "repeat")
        return f"Too early to say: {_side(effect.estimate)} in {repeats}, and an interval takes {MIN_REPEATS}."
    if failures.lopsided:
        return (
            f"Withheld: {state_name(finding.label)} failed {counted(failures.state, 'time')} and"
            f" {state_name(finding.baseline)} {counted(failures.baseline, 'time')},"
            " so only one side's best may have been kept."
        )
    between = _between(effect.low, effect.high)
    if finding.verdict is Verdict.SAME:
        return f"The same to within {MARGIN:.0%}: {between}."
    if finding.verdict is not Verdict.INCONCLUSIVE:
        return f"{_side(effect.estimate)}: {between}."
    if limit and limit.can_hide_an_effect:
        return f"Can't say, since the {limit.part} was at its limit: {between}."
    return f"Too noisy to say: {between}."


def _speed_in_full(finding: Finding | None) -> list[str]:
    said = [speed(finding)]
    if finding is None or finding.effect is None:
        return said
    before, after = state_name(finding.baseline), state_name(finding.label)
    said.append(f"From {before} to {after} with {vms(finding.counts)}: {change(finding.effect)}.")
    if repeats := finding.repeats_to_settle:
        about = "Over" if repeats == intervals.MOST_REPEATS else "About"
        said.append(f"{about} {repeats:,} repeats would be likely to settle it.")
    if absent := sorted(set(finding.planned_counts) - set(finding.counts)):
        said.append(f"The comparison was to include {vms(absent)} too, but has no valid pair there.")
    if limit := finding.bottleneck:
        weight = "which can hide a difference" if limit.can_hide_an_effect else "too few to hide a difference"
        said.append(
            f"Something outside the guests, mostly the {limit.part}, was at its limit in {limit.flagged} of"
            f" {limit.compared} measurements, {weight}."
        )
    return said


def _one_more(ram: Interval, qemu: Interval | None) -> str:
    without = "as without KSM" if mib(ram.after) == mib(ram.before) else f"instead of {mib(ram.before)}"
    text = f"One more VM takes {mib(ram.after)} MiB {without}"
    if qemu is None:
        return f"{text}, QEMU included."
    if abs(qemu.estimate) <= ALIKE * qemu.before:
        return f"{text}, plus about {mib((qemu.before + qemu.after) / 2)} for QEMU either way."
    return f"{text}, plus {mib(qemu.after)} for QEMU instead of {mib(qemu.before)}."


def fall_in_ram(saving: Saving) -> str:
    before, after, fleet = mib(saving.used.before), mib(saving.used.after), vms([saving.vms])
    if before == after:
        return f"KSM left {fleet} at {after} MiB"
    return f"KSM {'cut' if saving.mib > 0 else 'raised'} {fleet} from {before} to {after} MiB"


def memory(study: Study, finding: Finding | None) -> str:
    saving = study.savings.get(finding.setting) if finding else None
    if finding is None or saving is None:
        return "Not measured: it takes the RAM in use both with KSM and without."
    text = fall_in_ram(saving)
    if not saving.with_qemu:
        return f"{text}, QEMU left out."
    if saving.next_guest:
        return f"{text}. {_one_more(saving.next_guest_ram or saving.next_guest, saving.next_guest_qemu)}"
    qemu = finding.table.mean("qemu_mib", saving.label, [saving.vms])
    return f"{text}, QEMU included." if qemu is None else f"{text}, of which {mib(qemu)} are QEMU's own."


def _parts(saving: Saving, *, huge_pages: bool) -> list[str | None]:
    parts = saving.parts
    if parts is None:
        return []
    named = {
        "duplicate pages": parts.duplicates_mib,
        "pages of zeros": parts.zeros_mib,
        "freed by splitting huge pages" if huge_pages else "other changes in the guests' RAM": parts.released_mib,
        "QEMU's own memory": parts.qemu_mib,
        "KSM's bookkeeping": parts.bookkeeping_mib,
    }
    amounts = ", ".join(f"{name} {mib(amount)}" for name, amount in named.items() if amount and round(amount))
    return [
        amounts and f"Its parts, in MiB: {amounts}.",
        "Busier guests would have fewer pages of zeros." if round(parts.zeros_mib or 0) else None,
        "KSM's bookkeeping is not known, and is in no figure here." if parts.bookkeeping_mib is None else None,
    ]


def saved(study: Study) -> list[Statement]:
    headline = study.analysis.headline
    saving = study.savings.get(headline.setting) if headline else None
    if saving is None or headline is None:
        return stated("Memory saved", memory(study, headline))
    return stated(
        "Memory saved",
        memory(study, headline),
        f"With {state_name(saving.label)} the RAM in use changed by {change(saving.used)}, read after the load.",
        *_parts(saving, huge_pages=headline.setting["huge_pages"] is True),
    )


def _saved_by_setting(study: Study) -> str | None:
    each = [
        f"{mib(saving.mib)} MiB ({saving.share:.0%}) with {study.name_of(setting)} at {vms([saving.vms])}"
        for setting, saving in study.savings.items()
    ]
    return f"KSM saved {'; '.join(each)}." if len(each) > 1 else None


def little_data(found: Touched) -> str:
    return f"VMs hold data in only {mib(found.mib)} of their {found.of_mib:,} MiB. Fuller ones may share far less."


def untouched(study: Study) -> str | None:
    """Of the headline's setting if it applies there, or else of the first where it does."""
    little = [setting for setting, found in study.touched.items() if found.is_little]
    if not little:
        return None
    headline = study.analysis.headline
    setting = headline.setting if headline and headline.setting in little else little[0]
    which = "These" if len(little) == len(study.touched) else f"With {study.name_of(setting)} the"
    return f"{which} {little_data(study.touched[setting])}"


def _costs(study: Study, finding: Finding) -> list[Statement]:
    leading = study.leading(finding, finding.label)

    def went(measure: Measure, what: str, unit: str) -> str | None:
        if measure not in leading:
            return None
        found, counts = leading[measure].change, vms(leading[measure].counts)
        return (
            f"With {counts}, {what} went from {number(found.before)} to {number(found.after)} {unit}: {change(found)}."
        )

    return [
        *stated("CPU per request", went(Measure.GUEST_CPU, "the web guests' CPU per request", "ms")),
        *stated("Latency", went(Measure.P99, "the 99th percentile", "ms")),
        *stated(
            "Memory used",
            went(Measure.FLEET, "the fleet, QEMU included,", "MiB"),
            went(Measure.NEXT_GUEST, "the cost of one more guest", "MiB"),
        ),
    ]


def _scanning(study: Study, finding: Finding) -> list[Statement]:
    labels, found = [label for label, state in study.analysis.states.items() if state.treatment.scans], []
    for label in labels:
        cpu = finding.table.mean("ksmd_cpu_percent", label, finding.table.counts(label)[-1:])
        scanning = replace(finding, label=label)
        effect = scanning.effect if label != finding.baseline else None
        selected = effect and scanning.failures.lopsided
        found += stated(
            f"Cost of scanning ({label})" if len(labels) > 1 else "Cost of scanning",
            scanner_cpu(cpu),
            f"Against {state_name(finding.baseline)}, throughput changed by {change(effect)}." if effect else None,
            "One of the two failed far more often, so that figure may be biased." if selected else None,
        )
    return found


def scanner_cpu(percent: float | None) -> str | None:
    return None if percent is None else f"Under load ksmd takes {percent:.1f}% of one CPU."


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
    return f"{state_name(finding.label)} turns {cross.becomes} between {cross.before} and {cross.after} VMs."


def levels(study: Study) -> list[Statement]:
    """For the contrast's state, or else the first that can feel the factor. The tables have the other states."""
    names = {
        Measure.SPEED: "speed",
        Measure.P99: "p99 latency",
        Measure.FLEET: "the fleet of {}",
        Measure.WEB: "the RAM of {} without the balancer",
        Measure.NEXT_GUEST: "one more guest",
    }
    statements = []
    for (key, level, first), every in study.level_effects.items():
        factor = FACTORS[key]
        effects = [effect for effect in every if effect.leads and effect.measure in names]
        if not effects:
            continue
        label = min((effect.comparison.label for effect in effects), key=lambda name: name != study.analysis.label)
        parts = "; ".join(
            f"{names[effect.measure].format(vms(effect.counts))} {change(effect.change)}"
            for effect in effects
            if effect.comparison.label == label
        )
        text = f"Against {factor.spell_level(first)}, with {state_name(label)}{averaged_over(effects)}: {parts}."
        statements.append(Statement(f"Effect of {factor.spell(level)}", text))
    return statements


def widened(study: Study) -> str | None:
    info, lead = study.run.info, study.lead
    if not (lead and lead.effect and lead.effect.low) or not (info.extensions or info.finished is False):
        return None
    why = "is unfinished" if info.finished is False else "was extended"
    return f"The run {why}, so the speed's interval is a wider one ({lead.confidence})."


def title(study: Study, finding: Finding | None) -> tuple[str, str]:
    """A heading, and the line below it."""
    saving = study.savings.get(finding.setting) if finding else None
    heading = fall_in_ram(saving) if saving else "Speed against the number of VMs"
    if finding is None or not finding.counts:
        return heading, ""
    said, pair = speed(finding), (state_name(finding.label), state_name(finding.baseline))
    what = "Speed" if pair == ("KSM on", "KSM off") else f"Speed of {pair[0]} against {pair[1]}"
    return heading, f"{what} with {vms(finding.counts)}. {said}"


def told_apart(statements: list[Statement]) -> list[Statement]:
    """The JSON is keyed by topic, and a user's levels can be spelt alike."""
    seen, found = Counter[str](), []
    for topic, text in statements:
        seen[topic] += 1
        found.append(Statement(f"{topic} [{seen[topic]}]" if seen[topic] > 1 else topic, text))
    return found


def in_full(study: Study, of_levels: Sequence[Statement] = ()) -> list[Statement]:
    headline = study.analysis.headline
    setting = study.name_of(headline.setting) if headline else ""
    found = stated(
        f"Speed ({setting})" if setting else "Speed",
        *_speed_in_full(headline),
        setting and "KSM's other effects, below, are from this setting too.",
    )
    if headline:
        found += _costs(study, headline)
    found += saved(study) + stated("Memory saved, by setting", _saved_by_setting(study))
    found += stated("Little RAM touched", untouched(study))
    if headline:
        found += _scanning(study, headline) + stated("Crossover", crossover(headline) if headline.crossover else None)
    found += stated("Hyperthreading", hyperthreading(study)) + list(of_levels)
    for other in (finding for finding in study.analysis.findings if finding is not headline):
        found += stated(f"Speed ({study.name_of(other.setting)})", *_speed_in_full(other))
    return found + conditions.in_the_answer(study) + stated("Wider interval", widened(study))
