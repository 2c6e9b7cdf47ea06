"""The advice in words."""

from lab.analysis.advice import Advice, Reason
from lab.analysis.intervals import MIN_REPEATS
from lab.analysis.rates import ADVISOR, KSM_KEYS, Rate
from lab.analysis.setting import boots_own_disk
from lab.plan.factors import spell
from lab.policy import RISK, WORTH, Enable
from lab.report.settings_files import settings_files
from lab.report.study import Study
from lab.report.text import findings
from lab.report.text.phrases import Statement, at_least, change, mib, state_name, stated, vms
from lab.words import duration, listed

# Those that quote no figure of the run.
_PLAIN_REASONS = {
    Reason.NO_COMPARISON: "The run has no valid pair of KSM scanning and KSM off to compare.",
    Reason.NO_MEMORY: "The run does not have the RAM in use both with KSM and without.",
    Reason.FEW_REPEATS: f"Fewer than {MIN_REPEATS} repeats give no interval.",
    Reason.EMULATED: "The guests were emulated, so there is no advice on speed.",
    Reason.RETRIES: "One side failed far more often than the other, so its speed may be biased.",
    Reason.BOTTLENECK: "Something outside the guests was at its limit, which can hide a loss of speed.",
    Reason.NO_HUGE_PAGES: "The guests had no huge pages, which leaves out one of KSM's costs.",
    Reason.NOT_HELD: "No scan speed that was measured both reached the saving in time and held it.",
    Reason.UNTIMED: "The run did not time this scan speed from an unmerged start, so it may be too slow.",
    Reason.UNMEASURED: "A planned burst of writes, or a number of VMs, has no result.",
    Reason.IMPORTED: "The numbers were imported, and are not verified by the lab.",
}


def _share_saved(advice: Advice) -> str:
    assert advice.rate and advice.rate.saving
    saving = advice.rate.saving
    costs = {"what one more VM costs": saving.next_guest, f"the RAM of {vms([saving.vms])}": saving.used}
    return listed(
        [
            f"{-cost.estimate / cost.before:.0%} of {what}" if cost.estimate < 0 < cost.before else f"none of {what}"
            for what, cost in costs.items()
            if cost
        ]
    )


def _speeds(advice: Advice) -> str:
    return listed([f"{change(cost.speed)} with {vms(cost.counts)}" for cost in advice.costs if cost.speed])


def _latencies(advice: Advice) -> str:
    return listed([f"{change(cost.p99)} with {vms(cost.counts)}" for cost in advice.costs if cost.p99])


def reason(advice: Advice, which: Reason) -> str:
    speed, latency = _speeds(advice), _latencies(advice)
    match which:
        case Reason.SAVES:
            return f"It saves {_share_saved(advice)}."
        case Reason.SAVES_LITTLE:
            return f"It saves {_share_saved(advice)}, short of the {WORTH:.0%} that would be worth its risks."
        case Reason.SAVING_UNCLEAR:
            return f"It saves {_share_saved(advice)}, which is not clearly above or below the {WORTH:.0%} that pays."
        case Reason.KEEPS_SPEED:
            return f"Throughput changes by {speed}, within the {WORTH:.0%} that it may cost."
        case Reason.SLOWS:
            return f"Throughput changes by {speed}, beyond the {WORTH:.0%} that it may cost."
        case Reason.SPEED_UNCLEAR:
            return f"Throughput changes by {speed}, so it may lose more than {WORTH:.0%}."
        case Reason.LATENCY:
            return f"The 99th percentile of latency changes by {latency}."
        case Reason.LATENCY_UNCLEAR:
            if not latency:
                return "The run has no 99th percentile of latency."
            return f"The 99th percentile of latency changes by {latency}, so it may rise more than {WORTH:.0%}."
        case Reason.UNTOUCHED:
            return f"These {advice.touched and findings.little_data(advice.touched)}"
    return _PLAIN_REASONS[which]


def reasons(advice: Advice) -> dict[Reason, str]:
    """Those that decide come first."""
    ordered = sorted(advice.reasons, key=lambda one: list(Enable).index(one.allows))
    return {one: reason(advice, one) for one in ordered}


_MORE_REPEATS = "Run it longer, with --resume and more --repeats."
_REMEDIES = {
    Reason.FEW_REPEATS: _MORE_REPEATS,
    Reason.SAVING_UNCLEAR: _MORE_REPEATS,
    Reason.SPEED_UNCLEAR: _MORE_REPEATS,
    Reason.LATENCY_UNCLEAR: _MORE_REPEATS,
    Reason.LATENCY: "Try a lower pages_to_scan.",
    Reason.EMULATED: "Run it on a host with KVM.",
    Reason.RETRIES: "Remove the cause of the failures, which the page lists.",
    Reason.BOTTLENECK: "Give the guests fewer --cores.",
    Reason.NO_HUGE_PAGES: "Run it anew with --huge-pages.",
    Reason.UNMEASURED: "Measure what is missing, with --resume.",
    Reason.NOT_HELD: "Try a higher pages_to_scan.",
}


def next_steps(study: Study, advice: Advice) -> list[str]:
    """What could settle an `unsure`."""
    if advice.enable is not Enable.UNSURE:
        return []
    steps = []
    if not (advice.rate and boots_own_disk(study.run.info, advice.rate.finding.setting)):
        steps.append(
            "These guests cannot speak for yours: sweep with --disk FILE, or run `ksmlab inspect --estimate` where"
            " yours run."
        )
    elif Reason.UNTOUCHED in advice.reasons:
        steps.append("For VMs that have run for long, use `ksmlab inspect --estimate`.")
    steps += dict.fromkeys(_REMEDIES[one] for one in advice.reasons if one in _REMEDIES)
    return steps or ["Run `ksmlab sweep operator` to its end."]


def name_of(study: Study, rate: Rate) -> str:
    """What tells it from the other rates."""
    return spell(rate.finding.setting.levels(key for key in study.analysis.grid if key in KSM_KEYS))


def _decision(study: Study, advice: Advice, said: list[str]) -> str:
    others = [key for key in study.analysis.grid if key not in KSM_KEYS]
    scopes = [spell(advice.rate.finding.setting.levels(others))] if advice.rate and others else []
    if (label := study.analysis.scanning) != study.analysis.label:
        scopes.insert(0, state_name(label or ""))
    scope = f" (with {', '.join(scopes)})" if scopes else ""
    return " ".join([f"{advice.enable.capitalize()}{scope}.", *said])


def pace(advice: Advice) -> str | None:
    if advice.tuning is None:
        return None
    if advice.tuning.get("advisor_mode") == ADVISOR:
        return f"advisor_mode {ADVISOR}, sleep_millisecs {advice.tuning['sleep_millisecs']}"
    return ", ".join(f"{key} {advice.tuning[key]}" for key in ("pages_to_scan", "sleep_millisecs"))


def ramp(rate: Rate) -> str:
    if rate.ramp is None:
        return "The time to 90% of the saving was not measured at this scan speed."
    seconds, start = rate.ramp.seconds_to_90_percent, f"Idle and from an unmerged start, {vms([rate.ramp.vms])}"
    if seconds is None:
        return f"{start} had not reached 90% of the saving in {duration(rate.watched_seconds)}."
    return f"{start} reached 90% of the saving in {duration(seconds)}."


def _costs(study: Study, advice: Advice, rate: Rate) -> list[Statement]:
    return stated(
        "What it costs",
        "An emulated run gives no advice on speed or latency." if study.emulated else None,
        f"Throughput changes by {speeds}." if (speeds := _speeds(advice)) else None,
        f"The 99th percentile of latency changes by {latencies}." if (latencies := _latencies(advice)) else None,
        # User-Mode Linux counts CPU time by sampling, and misses ksmd's short turns.
        None if study.in_private_kernel else findings.scanner_cpu(rate.ksmd_cpu_percent),
        "The advisor changes the scan speed after each pass, so a short load may not show where that settles."
        if advice.tuning and advice.tuning.get("advisor_mode") == ADVISOR
        else None,
    )


def _room(advice: Advice) -> str | None:
    fits = advice.room.fits
    if fits is None:
        return None
    if fits.measured:
        off = at_least(fits.off, "off" in advice.room.at_least)
        ksm = at_least(fits.ksm, "ksm" in advice.room.at_least)
        return f"In the limit of {fits.host_mib:,} MiB, {off} such VMs fit without KSM, and {ksm} with it."
    return f"By extrapolation about {fits.off:,} such VMs fit here without KSM, and {fits.ksm:,} with it."


def _capacity(study: Study, advice: Advice, rate: Rate) -> list[Statement]:
    fits, reserve = advice.room.fits, advice.room.reserve
    found = stated("VMs that fit", "Not known: it takes the host's RAM, and what one more VM costs.")
    if fits and fits.measured:
        burst = "That is after the burst of writes." if reserve and reserve.share_of_saving is None else None
        found = stated("VMs that fit", _room(advice), burst, "It was measured, and says nothing of another size.")
    elif fits and rate.saving:
        found = stated(
            "VMs that fit",
            _room(advice),
            None if fits.full is None else f"If they fill their RAM with data of their own, {fits.full:,} fit.",
            f"That extends {vms([rate.saving.vms])} to {fits.host_mib:,} MiB, less the RAM to keep free and"
            f" {fits.host_reserve_mib:,} MiB for the host itself. It ignores CPU.",
            None if rate.saving.next_guest else "With one count, it rests on a VM's mean share of the RAM.",
            "The emulator's own memory is counted in each VM." if study.emulated else None,
        )
    if reserve and reserve.share_of_saving is None:
        verb = "is to write" if advice.room.has_gaps else "wrote"
        found += stated("RAM to keep free", f"{mib(reserve.mib)} MiB with {vms([reserve.vms])}: what the burst {verb}.")
    elif reserve and rate.mib > 0:
        found += stated(
            "RAM to keep free",
            f"Keep {mib(reserve.mib)} MiB free with {vms([reserve.vms])}, since a write splits a merged page.",
            f"That is {reserve.share_of_saving:.0%} of the saving: the part that is RAM which the guests have yet to"
            " use, and at least a quarter. At worst the whole saving is lost.",
        )
    return found


def _settings(study: Study, advice: Advice, prefix: str) -> list[Statement]:
    if advice.enable is Enable.NO:
        return []
    if advice.tuning is None:
        return stated("Settings", "Not known: the run does not say how fast ksmd scanned.")
    names = " and ".join(prefix + name for name in settings_files(study, advice))
    chosen = "this is the cheapest that holds the saving"
    if Reason.NOT_HELD in advice.reasons:
        chosen = "this came nearest to holding the saving"
    elif Reason.UNTIMED in advice.reasons:
        chosen = "this is the cheapest that kept a finished merge under load"
    return stated(
        "Settings",
        ", ".join(f"{name} {value}" for name, value in advice.tuning.items() if name != "run") + ".",
        f"Of the {len(study.rates)} measured, {chosen}."
        if len(study.rates) > 1
        else "No others were compared; --vary pages_to_scan=A,B,C would.",
        f"See {names} beside the report. The lab installs nothing.",
    )


def in_short(study: Study, advice: Advice | None, prefix: str, *, with_detail: bool) -> list[Statement]:
    if advice is None:
        return []
    deciding = [text for one, text in reasons(advice).items() if one.allows is advice.enable]
    found = stated("Turn KSM on", _decision(study, advice, deciding if with_detail else deciding[:1]))
    found += stated("Next", *next_steps(study, advice)[:1])
    if advice.enable is Enable.YES:
        files = " and ".join(prefix + name for name in settings_files(study, advice))
        found += stated("Then", _room(advice) if with_detail else None, files and f"The settings are in {files}.", RISK)
    return found


def in_full(study: Study, advice: Advice | None, prefix: str) -> list[Statement]:
    """`prefix` is that of the run's files, in a report on several."""
    if advice is None:
        return []
    found = stated("Advice", _decision(study, advice, list(reasons(advice).values()))) + stated(
        "Next", *next_steps(study, advice)
    )
    if rate := advice.rate:
        found += _costs(study, advice, rate) + _capacity(study, advice, rate)
        found += stated("Time to the saving", ramp(rate)) + _settings(study, advice, prefix)
    return found + stated("Risk", RISK)
