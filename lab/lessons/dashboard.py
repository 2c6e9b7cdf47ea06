"""The fleet lesson's screen. It names keys only where they work: live, on a terminal."""

import itertools
from collections.abc import Sequence

from pydantic import BaseModel

from lab.lessons.slides import Slide
from lab.plan.states import State

KEYS = "keys:  + add a VM  - remove one  o off  m merge  s scan  w write  q quit"
CHANGING = "changing"
_STATES: dict[str, str] = {State.OFF: "KSM off", State.MERGED: "KSM on", State.SCANNING: "KSM scanning"}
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
    # Of the requests.
    share: float | None
    qemu_mib: float


class Frame(BaseModel):
    # Recordings keep the older word for a state.
    arm: str
    status: str
    rps: float
    saved_mib: float
    ksmd_cpu_percent: float
    guests: list[GuestBar]
    # How often the guests have overwritten their data so far.
    writes: int = 0

    @property
    def web(self) -> list[GuestBar]:
        return [guest for guest in self.guests if guest.name != "balancer"]

    @property
    def ram_mib(self) -> float:
        return sum(guest.pss_mib for guest in self.guests)


def _picture(frame: Frame) -> list[str]:
    largest = max((max(guest.resident_mib, guest.pss_mib) for guest in frame.guests), default=1) or 1
    lines = [
        f"{_STATES.get(frame.arm, frame.arm):<13} in use {frame.ram_mib:>4.0f} MiB  saved {frame.saved_mib:>4.0f} MiB"
        f"  ksmd {frame.ksmd_cpu_percent:>3.0f}% CPU  {frame.rps:>6.0f} req/s",
        "",
        f"{'VM':<9}{'. in use  # saved by merging':<{BAR_WIDTH + 2}}used MiB  saved MiB  requests",
    ]
    for guest in frame.guests:
        cost, whole = (round(mib / largest * BAR_WIDTH) for mib in (guest.pss_mib, guest.resident_mib))
        share = "" if guest.share is None else f"{guest.share:.0%}"
        figures = f"{guest.pss_mib:>10.0f}{guest.resident_mib - guest.pss_mib:>11.0f}{share:>10}"
        lines.append(f"{guest.name:<9}{('.' * cost).ljust(whole, '#'):<{BAR_WIDTH}}{figures}")
    return lines


def slide_of(frame: Frame, title: str, *, has_keys: bool) -> Slide:
    # No key is read while the fleet or the state changes.
    is_listening = has_keys and not (frame.status and frame.arm == CHANGING)
    below = [line for line in (frame.status, (KEYS if is_listening else "")) if line]
    return Slide(
        title=title,
        picture=_picture(frame) + ([""] if below else []) + below,
        predict=(_QUESTIONS.get(frame.arm, "") if is_listening else ""),
        seconds=1,
    )


def _one_more(before: Frame, after: Frame) -> str:
    """As a report gives it: what the fleet grew by, and not a VM's mean share."""
    newest = after.web[-1]
    return (
        f"One more VM took {after.ram_mib - before.ram_mib:.0f} MiB instead of {newest.resident_mib:.0f}, plus about"
        f" {newest.qemu_mib:.0f} for QEMU either way."
    )


def debrief(frames: Sequence[Frame]) -> Slide:
    """Only what these frames show."""
    steady = [frame for frame in frames if frame.arm != CHANGING and frame.web]
    merged, said = [frame for frame in steady if frame.arm != State.OFF], []
    if merged:
        best = max(merged, key=lambda frame: frame.saved_mib)
        said.append(f"Merging saved up to {best.saved_mib:.0f} of {best.ram_mib + best.saved_mib:.0f} MiB.")
    steps = [(a, b) for a, b in itertools.pairwise(steady) if a.arm == b.arm != State.OFF]
    # A new VM is followed by a merge, which would also undo an earlier write.
    said += [_one_more(a, b) for a, b in steps if len(b.web) == len(a.web) + 1 and not a.writes][:1]
    said += [
        f"When the VMs wrote, the saving fell from {a.saved_mib:.0f} to {b.saved_mib:.0f} MiB: a host must keep RAM for"
        " that."
        for a, b in steps
        if b.writes > a.writes and b.saved_mib < a.saved_mib and b.arm == State.MERGED
    ][:1]
    said.append(
        "The speed drifts with the host whatever KSM does, so it shows nothing here. `ksmlab sweep curve`"
        " compares speeds fairly."
    )
    return Slide(title="What you saw", text=" ".join(said))
