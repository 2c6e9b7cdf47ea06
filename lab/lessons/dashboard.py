"""The fleet lesson's screen. It names keys only where they work: live, on a terminal."""

import itertools
from collections.abc import Sequence

from pydantic import BaseModel

from lab.lessons.slides import Slide
from lab.plan.states import State
from lab.report.text.phrases import state_name

KEYS = "keys:  + add a VM  - remove one  o off  m merge  s scan  w write  q quit"
CHANGING = "changing"
_MERGING = "How much of each VM's RAM will turn out to be the same as another's?"
_ADDING = "How much RAM will one more VM take once it has merged?"
_WRITING = "What happens to the saving when every VM overwrites its data?"
_UNMERGING = "Where does the saved memory go?"
_QUESTIONS: dict[str, str] = {
    State.OFF: f"press m. {_MERGING}",
    State.MERGED: f"press +. {_ADDING} Then press w. {_WRITING}",
    State.SCANNING: f"press w. Does the saving come back? Then press o. {_UNMERGING}",
}
# Without a terminal the lesson presses these keys itself, and asks about each step before it is taken.
TOUR = {
    "m": f"next, KSM merges. {_MERGING}",
    "+": f"next, a VM is added. {_ADDING}",
    "w": f"next, the VMs write. {_WRITING}",
    "s": "next, ksmd is left running. What does that win back, and what does it cost?",
    "-": "next, a VM is removed. Will the others' shares change?",
    "o": f"next, KSM is turned off. {_UNMERGING}",
}
BAR_WIDTH = 30


class GuestBar(BaseModel):
    name: str
    resident_mib: float
    pss_mib: float
    # Its share of the requests. The balancer has none.
    share: float | None
    qemu_mib: float


class Frame(BaseModel):
    """One second of the fleet."""

    # Recordings keep the older word for a state.
    arm: str
    status: str
    rps: float
    saved_mib: float
    ksmd_cpu_percent: float
    guests: list[GuestBar]
    # How often the VMs have overwritten their data so far.
    writes: int = 0

    @property
    def web(self) -> list[GuestBar]:
        return [vm for vm in self.guests if vm.name != "balancer"]

    @property
    def ram_mib(self) -> float:
        return sum(vm.pss_mib for vm in self.guests)


def _picture(frame: Frame) -> list[str]:
    """It shows no speed, since the host's drift would pass for an effect of KSM."""
    largest = max((max(vm.resident_mib, vm.pss_mib) for vm in frame.guests), default=1) or 1
    lines = [
        f"{state_name(frame.arm):<13} in use {frame.ram_mib:>4.0f} MiB  saved {frame.saved_mib:>4.0f} MiB"
        f"  ksmd {frame.ksmd_cpu_percent:>3.0f}% CPU",
        "",
        f"{'VM':<9}{'. in use  # saved by merging':<{BAR_WIDTH + 2}}used MiB  saved MiB  requests",
    ]
    for vm in frame.guests:
        used = "." * round(vm.pss_mib / largest * BAR_WIDTH)
        bar = used.ljust(round(vm.resident_mib / largest * BAR_WIDTH), "#")
        share = "" if vm.share is None else f"{vm.share:.0%}"
        lines.append(
            f"{vm.name:<9}{bar:<{BAR_WIDTH}}{vm.pss_mib:>10.0f}{vm.resident_mib - vm.pss_mib:>11.0f}{share:>10}"
        )
    return lines


def slide_of(frame: Frame, title: str, *, has_keys: bool) -> Slide:
    picture = _picture(frame)
    below = [frame.status] if frame.status else []
    question = ""
    # No key is read while the fleet or the state changes.
    if has_keys and not (frame.status and frame.arm == CHANGING):
        below.append(KEYS)
        question = _QUESTIONS.get(frame.arm, "")
    if below:
        picture += ["", *below]
    return Slide(title=title, picture=picture, predict=question, seconds=1)


def _one_more(before: Frame, after: Frame) -> str:
    """Say what a new VM took as a report does: by what the fleet grew, and not by a VM's mean share."""
    newest = after.web[-1]
    with_ksm = after.ram_mib - before.ram_mib + newest.qemu_mib
    without_ksm = newest.resident_mib + newest.qemu_mib
    return f"One more VM added {with_ksm:.0f} MiB instead of {without_ksm:.0f}, QEMU's {newest.qemu_mib:.0f} included."


def debrief(frames: Sequence[Frame]) -> Slide:
    """The last slide, which says only what these frames show."""
    steady = [frame for frame in frames if frame.arm != CHANGING and frame.web]
    sentences = []
    if merged := [frame for frame in steady if frame.arm != State.OFF]:
        best = max(merged, key=lambda frame: frame.saved_mib)
        sentences.append(f"Merging saved up to {best.saved_mib:.0f} of {best.ram_mib + best.saved_mib:.0f} MiB.")
    steps = [(before, after) for before, after in itertools.pairwise(steady) if before.arm == after.arm != State.OFF]
    for before, after in steps:
        # A new VM is followed by a merge, which would also undo an earlier write.
        if len(after.web) == len(before.web) + 1 and not before.writes:
            sentences.append(_one_more(before, after))
            break
    for before, after in steps:
        if after.writes > before.writes and after.saved_mib < before.saved_mib and after.arm == State.MERGED:
            sentences.append(
                f"When the VMs wrote, the saving fell from {before.saved_mib:.0f} to {after.saved_mib:.0f} MiB: a host"
                " must keep RAM for that."
            )
            break
    sentences.append("`ksmlab sweep curve` shows what KSM does to the speed.")
    return Slide(title="What you saw", text=" ".join(sentences))
