"""The advice in words."""

from statistics import fmean

from lab.analysis.advice import Advice, Reason
from lab.analysis.capacity import Room
from lab.analysis.findings import Finding
from lab.analysis.intervals import MIN_REPEATS
from lab.analysis.rates import ADVISOR, Rate
from lab.analysis.saving import Saving
from lab.analysis.setting import boots_own_disk
from lab.plan.factors import KSM_KEYS, spell
from lab.policy import RISK, WORTH, Enable
from lab.report.settings_files import settings_files
from lab.report.study import Study
from lab.report.text import findings, longer
from lab.report.text.phrases import Statement, at_least, change, mib, state_name, stated, vms
from lab.words import duration, listed

# `_explain` fills in the run's figures.
_REASONS = {
    Reason.SAVES: "KSM saves {saved}.",
    Reason.SAVES_LITTLE: "KSM saves {saved}, short of the {worth:.0%} that would be worth its risks.",
    Reason.SAVING_UNCLEAR: "KSM saves {saved}, which is not clearly above or below the {worth:.0%} that pays.",
    Reason.KEEPS_SPEED: "Throughput changes by {speed}, within the {worth:.0%} that it may cost.",
    Reason.SLOWS: "Throughput changes by {speed}, beyond the {worth:.0%} that it may cost.",
    Reason.SPEED_UNCLEAR: "Throughput changes by {speed}, so it may lose more than {worth:.0%}.",
    Reason.LATENCY: "The 99th percentile of latency changes by {latency}.",
    Reason.LATENCY_UNCLEAR: "The 99th percentile of latency changes by {latency}, so it may rise more than"
    " {worth:.0%}.",
    Reason.UNTOUCHED: "These {little_data}",
    Reason.NO_COMPARISON: "The run has no valid pair of KSM scanning and KSM off to compare.",
    Reason.NO_MEMORY: "The run does not have the RAM in use both with KSM and without.",
    Reason.FEW_REPEATS: f"Fewer than {MIN_REPEATS} repeats give no interval.",
    Reason.EMULATED: "The VMs were emulated, so there is no advice on speed.",
    Reason.RETRIES: "One side failed far more often than the other, so its speed may be biased.",
    Reason.BOTTLENECK: "Something outside the VMs was at its limit, which can hide a loss of speed.",
    Reason.NO_HUGE_PAGES: "The VMs had no huge pages, which leaves out one of KSM's costs.",
    Reason.NOT_HELD: "No scan speed that was measured both reached the saving in time and held it.",
    Reason.UNTIMED: "The run did not time this scan speed from an unmerged start, so it may be too slow.",
    Reason.UNMEASURED: "A planned burst of writes, or a number of VMs, has no result.",
    Reason.IMPORTED: "The numbers were imported, and are not verified by the lab.",
}


def _share_saved(saving: Saving) -> str:
    costs = {"what each further VM adds": saving.next_guest, f"the RAM of {vms([saving.vms])}": saving.used}
    shares = []
    for what, cost in costs.items():
        if cost:
            share = f"{-cost.estimate / cost.before:.0%}" if cost.estimate < 0 < cost.before else "none"
            shares.append(f"{share} of {what}")
    return listed(shares)


def _latencies(advice: Advice) -> str:
    return listed([f"{change(cost.p99)} with {vms(cost.counts)}" for cost in advice.costs if cost.p99])


def _explain(advice: Advice, reason: Reason) -> str:
    latency = _latencies(advice)
    if reason is Reason.LATENCY_UNCLEAR and not latency:
        return "The run has no 99th percentile of latency."
    return _REASONS[reason].format(
        saved=advice.rate and advice.rate.saving and _share_saved(advice.rate.saving),
        speed=listed([f"{change(cost.speed)} with {vms(cost.counts)}" for cost in advice.costs if cost.speed]),
        latency=latency,
        little_data=advice.touched and findings.little_data(advice.touched),
        worth=WORTH,
    )


def reasons(advice: Advice) -> dict[Reason, str]:
    """Put each reason in a sentence. The reasons that decide the advice come first."""
    ordered = sorted(advice.reasons, key=lambda reason: list(Enable).index(reason.allows))
    return {reason: _explain(advice, reason) for reason in ordered}


_REMEDIES = {
    Reason.LATENCY: "Try a lower pages_to_scan.",
    Reason.EMULATED: "Run it on a host with KVM.",
    Reason.RETRIES: "Remove the cause of the failures, which the page lists.",
    Reason.BOTTLENECK: "Give the VMs fewer --cores.",
    Reason.NO_HUGE_PAGES: "Run it anew with --huge-pages.",
    Reason.UNMEASURED: "Measure what is missing, with --resume.",
    Reason.NOT_HELD: "Try a higher pages_to_scan.",
}


def next_steps(study: Study, advice: Advice) -> list[str]:
    """Say what could settle an `unsure`."""
    if advice.enable is not Enable.UNSURE:
        return []
    steps = []
    if not (advice.rate and boots_own_disk(study.run.info, advice.rate.finding.setting)):
        steps.append("Measure your own VMs, with --disk FILE or ksmlab inspect --estimate.")
    elif Reason.UNTOUCHED in advice.reasons:
        steps.append("For VMs that have run for long, use ksmlab inspect --estimate.")
    steps += dict.fromkeys(_REMEDIES[reason] for reason in advice.reasons if reason in _REMEDIES)
    # This comes last, since no number of repeats helps while one of the other steps is needed.
    if repeats := advice.repeats_needed:
        steps.append(longer.how_to_settle(study, repeats))
    return steps or ["Run ksmlab sweep operator to its end."]


def name_of(study: Study, rate: Rate) -> str:
    """Name the levels that tell this scan speed from the others."""
    return spell(rate.finding.setting.levels(key for key in study.analysis.grid if key in KSM_KEYS))


def _decision(study: Study, advice: Advice, sentences: list[str]) -> str:
    """Say yes, no or unsure, with the state and the levels that it holds for, and then the sentences."""
    scopes = []
    if study.analysis.scanning != study.analysis.label:
        scopes.append(state_name(study.analysis.scanning or ""))
    other_keys = [key for key in study.analysis.grid if key not in KSM_KEYS]
    if advice.rate and other_keys:
        scopes.append(spell(advice.rate.finding.setting.levels(other_keys)))
    scope = f" (with {', '.join(scopes)})" if scopes else ""
    return " ".join([f"{advice.enable.capitalize()}{scope}.", *sentences])


def pace(advice: Advice) -> str | None:
    """The advised scan speed, in the kernel's names."""
    if advice.tuning is None:
        return None
    if advice.tuning.get("advisor_mode") == ADVISOR:
        return f"advisor_mode {ADVISOR}, sleep_millisecs {advice.tuning['sleep_millisecs']}"
    return ", ".join(f"{key} {advice.tuning[key]}" for key in ("pages_to_scan", "sleep_millisecs"))


def _time_to_the_saving(study: Study, rate: Rate) -> str:
    if rate.ramp is None:
        return "The time to 90% of the saving was not measured at this scan speed."
    seconds = rate.ramp.seconds_to_90_percent
    outcome = f"had not reached 90% of the saving in {duration(rate.watched_seconds)}"
    if seconds is not None:
        outcome = f"reached 90% of the saving in {duration(seconds)}"
    text = f"Idle and from an unmerged start, {vms([rate.ramp.vms])} {outcome}."
    if rate.ramp.ksmd_cpu_percent is None or study.in_private_kernel:
        return text
    return f"{text} Meanwhile ksmd took {rate.ramp.ksmd_cpu_percent:.1f}% of one CPU."


def _costs(study: Study, advice: Advice, finding: Finding) -> list[Statement]:
    """Say what scanning did to the latency, and what ksmd took. The reasons give what it did to the speed."""
    sentences = []
    if latencies := _latencies(advice):
        sentences.append(f"The 99th percentile of latency changes by {latencies}.")
    counts = finding.counts or finding.table.counts(finding.label)
    percents = finding.table.values("ksmd_cpu_percent", finding.label, counts)
    # User-Mode Linux counts CPU time by sampling, and misses ksmd's short turns.
    if percents and not study.in_private_kernel:
        sentences.append(
            f"Under load with {vms(counts)}, ksmd took {fmean(percents):.1f}% of one CPU on average, and at most"
            f" {max(percents):.1f}%."
        )
    if advice.tuning and advice.tuning.get("advisor_mode") == ADVISOR:
        sentences.append(
            "The advisor changes the scan speed after each pass, so a short load may not show where that settles."
        )
    return stated("What it costs", findings.which_setting(study, finding), *sentences) if sentences else []


def how_many_fit(room: Room) -> str | None:
    fits = room.fits
    if fits is None:
        return None
    if fits.measured:
        off = at_least(fits.off, "off" in room.at_least)
        ksm = at_least(fits.ksm, "ksm" in room.at_least)
        return f"In the limit of {fits.host_mib:,} MiB, {off} such VMs fit without KSM, and {ksm} with it."
    return (
        f"By extrapolation, a host of {fits.host_mib:,} MiB holds about {fits.off:,} such VMs without KSM, and"
        f" {fits.ksm:,} with it."
    )


def _capacity(study: Study, advice: Advice, rate: Rate) -> list[Statement]:
    """Say how many VMs fit, and how much RAM to keep free for pages that are split again."""
    fits = advice.room.fits
    reserve = advice.room.reserve
    statements = stated("VMs that fit", "Not known: it takes the host's RAM, and what one more VM costs.")
    if fits and fits.measured:
        burst = "That is after the burst of writes." if reserve and reserve.share_of_saving is None else None
        statements = stated(
            "VMs that fit", how_many_fit(advice.room), burst, "It was measured, and says nothing of another size."
        )
    elif fits and rate.saving:
        statements = stated(
            "VMs that fit",
            how_many_fit(advice.room),
            None if fits.full is None else f"If they fill their RAM with data of their own, {fits.full:,} fit.",
            f"That is from {vms([rate.saving.vms])}, and leaves the RAM to keep free and"
            f" {fits.host_reserve_mib:,} MiB for the host itself. It ignores CPU.",
            None if rate.saving.next_guest else "With one count, it rests on a VM's mean share of the RAM.",
            "The emulator's own memory is counted in each VM." if study.emulated else None,
        )
    if reserve and reserve.share_of_saving is None:
        verb = "is to write" if advice.room.has_gaps else "wrote"
        statements += stated(
            "RAM to keep free", f"{mib(reserve.mib)} MiB with {vms([reserve.vms])}: what the burst {verb}."
        )
    elif reserve and rate.mib > 0:
        statements += stated(
            "RAM to keep free",
            f"Keep {mib(reserve.mib)} MiB free with {vms([reserve.vms])}, since a write splits a merged page.",
            f"That is {reserve.share_of_saving:.0%} of the saving: the part that is RAM which the guests have yet to"
            " use, and at least a quarter. At worst the whole saving is lost.",
        )
    return statements


def _file_names(study: Study, advice: Advice, prefix: str) -> str:
    return " and ".join(prefix + name for name in settings_files(study, advice))


def _choice(study: Study, advice: Advice) -> str:
    """Say why the advice is about this scan speed."""
    if advice.rate is None or len(study.rates) < 2:
        return "No others were compared; --vary pages_to_scan=A,B,C would."
    chosen = "is the cheapest that holds the saving"
    if Reason.NOT_HELD in advice.reasons:
        chosen = "came nearest to holding the saving"
    elif Reason.UNTIMED in advice.reasons:
        chosen = "is the cheapest that kept a finished merge under load"
    return f"Of the {len(study.rates)} measured, {name_of(study, advice.rate)} {chosen}."


def _settings(study: Study, advice: Advice, prefix: str) -> list[Statement]:
    if advice.enable is Enable.NO:
        return []
    if advice.tuning is None:
        return stated("Settings", "Not known: the run does not say how fast ksmd scanned.")
    names = _file_names(study, advice, prefix)
    choice = _choice(study, advice)
    values = ", ".join(f"{name} {value}" for name, value in advice.tuning.items() if name != "run")
    return stated("Settings", f"{values}.", choice, f"See {names} beside the report. The lab installs nothing.")


def in_short(study: Study, advice: Advice | None, prefix: str, *, with_detail: bool) -> list[Statement]:
    if advice is None:
        return []
    deciding = [text for reason, text in reasons(advice).items() if reason.allows is advice.enable]
    statements = stated("KSM's settings", _choice(study, advice) if len(study.rates) > 1 else None)
    statements += stated("Turn KSM on", _decision(study, advice, deciding if with_detail else deciding[:1]))
    statements += stated("Next", *next_steps(study, advice)[:1])
    if advice.enable is Enable.YES:
        files = _file_names(study, advice, prefix)
        room = how_many_fit(advice.room) if with_detail else None
        statements += stated("Then", room, f"The settings are in {files}." if files else None, RISK)
    else:
        statements += stated("Risk", "KSM opens a side channel between VMs.")
    return statements


def in_full(study: Study, advice: Advice | None, prefix: str) -> list[Statement]:
    """The whole advice. `prefix` starts the names of the run's files in a report on several runs."""
    if advice is None:
        return []
    statements = stated("Advice", _decision(study, advice, list(reasons(advice).values())))
    statements += stated("Next", *next_steps(study, advice))
    if rate := advice.rate:
        statements += _costs(study, advice, rate.finding) + _capacity(study, advice, rate)
        statements += stated("Time to the saving", _time_to_the_saving(study, rate)) + _settings(study, advice, prefix)
    return statements + stated("Risk", RISK)
