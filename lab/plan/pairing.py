"""Which pairing a plan gets."""

from collections.abc import Sequence

from lab.errors import BadInput
from lab.plan.arms import Arm
from lab.plan.choices import Accel, Pairing
from lab.plan.contrast import Contrast
from lab.plan.costs import ram_needed_mib
from lab.plan.experiment import Cell
from lab.plan.model import Plan


def _against_twins(plan: Plan, cells: Sequence[Cell], contrast: Contrast) -> tuple[str, str] | None:
    """What in the plan rules twins out, and what would mend it."""
    arms = dict(plan.arms)
    baseline = arms.pop(contrast.baseline or "", None)
    if plan.seconds is None:
        return "the plan is in requests, and slices are lengths of time", "use --seconds"
    if not arms:
        return "there is only one arm", "give --ksm two arms"
    if baseline is not Arm.OFF:
        return "the baseline is not the arm off, and one pool must stay unmerged", "add off to --ksm, as the baseline"
    some_merge = any(arm.treatment.merges for arm in arms.values())
    if some_merge and Arm.OFF in arms.values():
        return "a second off arm would get guests that another arm has merged", "take that arm out"
    # The advisor times a pass by the wall clock (scan_time_advisor in mm/ksm.c), pauses included.
    if Arm.SCANNING in arms.values() and any(cell.plan.advisor_mode != "none" for cell in cells):
        return "twins pause ksmd half of the time, which misleads the kernel's advisor", "leave out advisor_mode"
    return None


def choose(
    plan: Plan, cells: Sequence[Cell], contrast: Contrast, accel: Accel, available_mib: int
) -> tuple[Pairing, str]:
    """The pairing, and the reason for it."""
    against = _against_twins(plan, cells, contrast)
    if plan.pairing == Pairing.TWINS and against:
        raise BadInput(f"pairing: twins cannot be used: {against[0]}", f"{against[1]}, or use --pairing toggle")
    if plan.pairing != "auto":
        return Pairing(plan.pairing), "the plan asks for it"
    if against:
        return Pairing.TOGGLE, against[0]
    needed_mib = ram_needed_mib(cells, 2, accel)
    if needed_mib > available_mib:
        return Pairing.TOGGLE, f"twins would need {needed_mib:,} MiB of RAM, and {available_mib:,} MiB are available"
    return Pairing.TWINS, "two pools fit in RAM, and the plan is in seconds"
