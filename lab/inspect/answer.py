"""An estimate in five lines: the decision, the saving, how many more VMs, what to keep free, and the next step."""

from __future__ import annotations

from lab.inspect.advice import HostAdvice
from lab.inspect.settings import SWITCHES
from lab.inspect.survey import Survey
from lab.policy import Enable


def _decision(advice: HostAdvice) -> str:
    question = "Keep KSM on" if advice["already_on"] else "Turn KSM on"
    return (
        f"{question}: {advice['enable'].capitalize()}. {advice['reasons'][0]}"
        " Never use it between VMs of strangers: one can learn what another holds."
    )


def _saving(survey: Survey) -> str:
    advice = survey["advice"]
    if advice["already_on"]:
        text = f"{survey['saved_mib']:,.0f} MiB now, and {advice['gain_mib']:,.0f} still to gain."
        if advice["survives_unmerging"]:
            text += " The host has the RAM to survive losing it."
        else:
            text += " The host lacks the RAM to survive losing it."
    else:
        text = f"{advice['net_saving_mib']:,.0f} of the {advice['used_mib']:,.0f} MiB in use"
        text += f" ({advice['net_saving_mib'] / max(1, advice['used_mib']):.0%}), not counting zeros."
    if advice["swapped_mib"] >= 1:
        text += f" The VMs' {advice['swapped_mib']:,.0f} MiB in swap were not read, and are owed to them."
    return f"Saving: {text}"


def _more_vms(advice: HostAdvice) -> str:
    without_ksm = advice["more_vms_without_ksm"]
    if without_ksm is None:
        return "More VMs: Unknown, with no VM to go by."
    with_ksm = without_ksm + (advice["more_vms"] or 0)
    count = f"About {without_ksm:,} without KSM and {with_ksm:,} with it" if with_ksm else "None"
    where = f", under the limit of {advice['limit']}" if advice["limit"] else ""
    return f"More VMs: {count}, at {advice['vm_mib']:,.0f} MiB each when full{where}. CPU is not counted."


def _keep_free(advice: HostAdvice) -> str:
    where = " under that limit" if advice["limit"] else f", plus {advice['host_reserve_mib']:,} for the host"
    return (
        f"Keep free: {advice['reserve_mib']:,.0f} MiB{where}, once all run: VMs grow, and merged pages split."
        f" {advice['free_mib']:,} are free now."
    )


def _next_step(survey: Survey, full_command: str) -> str:
    advice = survey["advice"]
    switch = SWITCHES[advice["ruled_by"]]
    is_scanning = survey["state"] == "scanning"
    if advice["enable"] == Enable.YES:
        step = f"Leave it on. {advice['speed']}" if is_scanning else switch.start
    elif advice["enable"] == Enable.NO and is_scanning:
        step = switch.stop
    else:
        step = f"For each VM, and the alternatives: {full_command}"
    return "Next: " + f"{switch.ruler} {step}".lstrip()


def five_lines(survey: Survey, full_command: str) -> list[str]:
    """`full_command` tells the operator how to see the rest."""
    advice = survey["advice"]
    return [_decision(advice), _saving(survey), _more_vms(advice), _keep_free(advice), _next_step(survey, full_command)]
