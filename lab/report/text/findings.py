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
    """Say a ratio of speeds in words, as in `1.8% slower`."""
    return f"{_size(ratio)} {'faster' if ratio >= 1 else 'slower'}"


def _between(low: float, high: float) -> str:
    """Say an interval in words. If both ends lie on one side, `slower` or `faster` is said only once."""
    if high < 1:
        return f"between {_size(high)} and {_side(low)}"
    if low >= 1:
        return f"between {_size(low)} and {_side(high)}"
    return f"between {_side(low)} and {_side(high)}"


def speed(finding: Finding | None) -> str:
    """Say the verdict on speed in one sentence."""
    if finding is None or finding.effect is None:
        return "Not measured: there is no valid pair to compare."
    effect = finding.effect
    failures = finding.failures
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
    if finding.limited_by:
        return f"Can't say, since the {finding.limited_by} was at its limit: {between}."
    return f"Too noisy to say: {between}."


def _speed_in_full(finding: Finding | None) -> list[str]:
    sentences = [speed(finding)]
    if finding is None or finding.effect is None:
        return sentences
    before = state_name(finding.baseline)
    after = state_name(finding.label)
    sentences.append(f"From {before} to {after} with {vms(finding.counts)}: {change(finding.effect)}.")
    if repeats := finding.repeats_to_settle:
        about = "Over" if repeats == intervals.MOST_REPEATS else "About"
        sentences.append(f"{about} {repeats:,} repeats would be likely to settle it.")
    if absent := sorted(set(finding.planned_counts) - set(finding.counts)):
        sentences.append(f"The comparison was to include {vms(absent)} too, but has no valid pair there.")
    if bottleneck := finding.bottleneck:
        weight = "which can hide a difference" if bottleneck.can_hide_an_effect else "too few to hide a difference"
        sentences.append(
            f"Something outside the VMs, mostly the {bottleneck.part}, was at its limit in {bottleneck.flagged} of"
            f" {bottleneck.compared} measurements, {weight}."
        )
    return sentences


def _one_more(ram: Interval, qemu: Interval | None) -> str:
    """Say what one more VM costs. `ram` includes QEMU's own memory unless `qemu` gives that apart."""
    without = "as without KSM" if mib(ram.after) == mib(ram.before) else f"instead of {mib(ram.before)}"
    text = f"One more VM takes {mib(ram.after)} MiB {without}"
    if qemu is None:
        return f"{text}, QEMU included."
    if abs(qemu.estimate) <= ALIKE * qemu.before:
        return f"{text}, plus about {mib((qemu.before + qemu.after) / 2)} for QEMU either way."
    return f"{text}, plus {mib(qemu.after)} for QEMU instead of {mib(qemu.before)}."


def fall_in_ram(saving: Saving) -> str:
    before = mib(saving.used.before)
    after = mib(saving.used.after)
    fleet = vms([saving.vms])
    if before == after:
        return f"KSM left {fleet} at {after} MiB"
    return f"KSM {'cut' if saving.mib > 0 else 'raised'} {fleet} from {before} to {after} MiB"


def memory(study: Study, finding: Finding | None) -> str:
    """Say how much RAM the VMs used with KSM and without."""
    saving = study.savings.get(finding.setting) if finding else None
    if finding is None or saving is None:
        return "Not measured: it takes the RAM in use both with KSM and without."
    text = fall_in_ram(saving)
    if not saving.with_qemu:
        return f"{text}, QEMU left out."
    if saving.next_guest:
        return f"{text}. {_one_more(saving.next_guest_ram or saving.next_guest, saving.next_guest_qemu)}"
    qemu = finding.table.mean("qemu_mib", saving.label, [saving.vms])
    if qemu is None:
        return f"{text}, QEMU included."
    return f"{text}, of which {mib(qemu)} are QEMU's own."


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
    savings = [
        f"{mib(saving.mib)} MiB ({saving.share:.0%}) with {study.name_of(setting)} at {vms([saving.vms])}"
        for setting, saving in study.savings.items()
    ]
    return f"KSM saved {'; '.join(savings)}." if len(savings) > 1 else None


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
    which = "These" if len(little) == len(study.touched) else f"With {study.name_of(setting)} the"
    return f"{which} {little_data(study.touched[setting])}"


def _costs(study: Study, finding: Finding) -> list[Statement]:
    leading = study.leading(finding, finding.label)

    def went(measure: Measure, what: str, unit: str) -> str | None:
        if measure not in leading:
            return None
        effect = leading[measure]
        values = f"from {number(effect.change.before)} to {number(effect.change.after)} {unit}"
        return f"With {vms(effect.counts)}, {what} went {values}: {change(effect.change)}."

    return [
        *stated("CPU per request", went(Measure.GUEST_CPU, "the web VMs' CPU per request", "ms")),
        *stated("Latency", went(Measure.P99, "the 99th percentile", "ms")),
        *stated(
            "Memory used",
            went(Measure.FLEET, "the fleet, QEMU included,", "MiB"),
            went(Measure.NEXT_GUEST, "the cost of one more VM", "MiB"),
        ),
    ]


def _scanning(study: Study, finding: Finding) -> list[Statement]:
    labels = [label for label, state in study.analysis.states.items() if state.treatment.scans]
    statements = []
    for label in labels:
        largest_count = finding.table.counts(label)[-1:]
        sentences = [scanner_cpu(finding.table.mean("ksmd_cpu_percent", label, largest_count))]
        scanning = replace(finding, label=label)
        if label != finding.baseline and scanning.effect:
            sentences.append(
                f"Against {state_name(finding.baseline)}, throughput changed by {change(scanning.effect)}."
            )
            if scanning.failures.lopsided:
                sentences.append("One of the two failed far more often, so that figure may be biased.")
        topic = f"Cost of scanning ({label})" if len(labels) > 1 else "Cost of scanning"
        statements += stated(topic, *sentences)
    return statements


def scanner_cpu(percent: float | None) -> str | None:
    return None if percent is None else f"Under load ksmd takes {percent:.1f}% of one CPU."


def hyperthreading(study: Study) -> str | None:
    effect = study.analysis.smt_effect
    if effect is None:
        return None
    sides = study.analysis.smt_findings
    unknown = "This run cannot tell whether hyperthreading changes KSM's effect"
    if any(finding.failures.lopsided for finding in sides):
        return f"{unknown}, since one side failed far more often than the other."
    verdict = intervals.verdict(effect)
    limit = sides[0].limited_by or sides[1].limited_by
    # A limit outside the VMs hides KSM's effect where it holds, so it can fake a difference as well as hide one.
    if limit:
        return f"{unknown}, since the {limit} was at its limit."
    wording = {
        Verdict.SAME: "Hyperthreading does not change KSM's effect",
        Verdict.FASTER: "KSM does better with hyperthreading on",
        Verdict.SLOWER: "KSM does better with hyperthreading off",
        Verdict.INCONCLUSIVE: unknown,
    }
    return f"{wording[verdict]}: the ratio with SMT on differs from that with SMT off by {change(effect)}."


def crossover(finding: Finding) -> str:
    cross = finding.crossover
    if cross is None:
        return "The data name no VM count at which the effect changes sign, which does not show that there is none."
    return f"{state_name(finding.label)} turns {cross.becomes} between {cross.before} and {cross.after} VMs."


def levels(study: Study) -> list[Statement]:
    """Say what each level of each factor changes, in one state: that of the verdict, or else the first that the factor
    can affect. The tables have the other states.
    """
    names = {
        Measure.SPEED: "speed",
        Measure.P99: "p99 latency",
        Measure.FLEET: "the fleet of {}",
        Measure.WEB: "the RAM of {} without the balancer",
        Measure.NEXT_GUEST: "one more VM",
    }
    statements = []
    for (key, level, first), all_effects in study.level_effects.items():
        factor = FACTORS[key]
        effects = [effect for effect in all_effects if effect.leads and effect.measure in names]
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
    heading = fall_in_ram(saving) if saving else "Speed against the number of VMs"
    if finding is None or not finding.counts:
        return heading, ""
    state = state_name(finding.label)
    baseline = state_name(finding.baseline)
    what = "Speed" if (state, baseline) == ("KSM on", "KSM off") else f"Speed of {state} against {baseline}"
    return heading, f"{what} with {vms(finding.counts)}. {speed(finding)}"


def told_apart(statements: list[Statement]) -> list[Statement]:
    """Number the topics that occur twice, because the JSON is keyed by topic and levels can be spelt alike."""
    seen = Counter[str]()
    numbered = []
    for topic, text in statements:
        seen[topic] += 1
        numbered.append(Statement(f"{topic} [{seen[topic]}]" if seen[topic] > 1 else topic, text))
    return numbered


def in_full(study: Study, of_levels: Sequence[Statement] = ()) -> list[Statement]:
    """Every finding, in the order in which it is read. `of_levels` are the statements on the factors' levels."""
    headline = study.analysis.headline
    setting = study.name_of(headline.setting) if headline else ""
    statements = stated(
        f"Speed ({setting})" if setting else "Speed",
        *_speed_in_full(headline),
        "KSM's other effects, below, are from this setting too." if setting else None,
    )
    if headline:
        statements += _costs(study, headline)
    statements += saved(study) + stated("Memory saved, by setting", _saved_by_setting(study))
    statements += stated("Little RAM touched", untouched(study))
    if headline:
        statements += _scanning(study, headline)
        if headline.crossover:
            statements += stated("Crossover", crossover(headline))
    statements += stated("Hyperthreading", hyperthreading(study)) + list(of_levels)
    for finding in study.analysis.findings:
        if finding is not headline:
            statements += stated(f"Speed ({study.name_of(finding.setting)})", *_speed_in_full(finding))
    return statements + conditions.in_the_answer(study) + stated("Wider interval", widened(study))
