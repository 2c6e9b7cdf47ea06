"""The fleet lesson's screen. It names keys only where they work: live, on a terminal."""

import itertools
from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, Field

from lab.lessons.slides import Slide
from lab.plan.arms import Arm

KEYS = "keys:  + add a VM   - remove one   o off   m merged   s scanning   q quit"
CHANGING = "changing"
_MERGING = "How much of each guest's RAM will turn out to be the same as another's?"
_ADDING = "How much RAM will one more guest cost once it has merged?"
_UNMERGING = "Where does the saved memory go, and will the request rate change?"
_QUESTIONS: dict[str, str] = {
    Arm.OFF: f"press m. {_MERGING}",
    Arm.MERGED: f"press +. {_ADDING} Then press s: what does ksmd cost?",
    Arm.SCANNING: f"press o. {_UNMERGING}",
}
BAR_WIDTH = 30
Amount = Annotated[float, Field(ge=-1e9, le=1e9)]
Size = Annotated[float, Field(ge=0, le=1e9)]


class GuestBar(BaseModel):
    name: str
    resident_mib: Size
    pss_mib: Size
    # Of the requests.
    share: Amount | None


class Frame(BaseModel):
    arm: str
    status: str
    rps: Amount
    saved_mib: Amount
    ksmd_cpu_percent: Amount
    guests: list[GuestBar]


class FleetFigures(BaseModel):
    frames: list[Frame]


def _picture(frame: Frame) -> list[str]:
    largest = max((max(guest.resident_mib, guest.pss_mib) for guest in frame.guests), default=1) or 1
    lines = [
        f"arm {frame.arm:<9} saved {frame.saved_mib:>5.0f} MiB   {frame.rps:>7.0f} requests/s"
        f"   ksmd {frame.ksmd_cpu_percent:>3.0f}% CPU",
        "",
        f"{'guest':<9}{'RAM: # its cost  . saved':<{BAR_WIDTH + 2}}cost MiB  saved MiB  requests",
    ]
    for guest in frame.guests:
        cost, whole = (round(mib / largest * BAR_WIDTH) for mib in (guest.pss_mib, guest.resident_mib))
        share = "" if guest.share is None else f"{guest.share:.0%}"
        figures = f"{guest.pss_mib:>10.0f}{guest.resident_mib - guest.pss_mib:>11.0f}{share:>10}"
        lines.append(f"{guest.name:<9}{('#' * cost).ljust(whole, '.'):<{BAR_WIDTH}}{figures}")
    return lines


def slide_of(frame: Frame, title: str, *, has_keys: bool) -> Slide:
    # No key is read while the fleet or the arm changes.
    is_listening = has_keys and not (frame.status and frame.arm == CHANGING)
    below = [line for line in (frame.status, (KEYS if is_listening else "")) if line]
    return Slide(
        title=title,
        picture=_picture(frame) + ([""] if below else []) + below,
        predict=(_QUESTIONS.get(frame.arm, "") if is_listening else ""),
        seconds=1,
    )


def _question(now: Frame, then: Frame) -> str:
    """About the step that the recording takes next."""
    if len(then.guests) > len(now.guests):
        return f"next, a VM is added. {'How much RAM will it cost?' if then.arm == Arm.OFF else _ADDING}"
    if len(then.guests) < len(now.guests):
        return "next, a VM is removed. Will the cost of the others change?"
    if then.arm == now.arm:
        return ""
    if then.arm == Arm.OFF:
        return f"next, KSM is turned off. {_UNMERGING}"
    if now.arm == Arm.OFF:
        return f"next, KSM merges. {_MERGING}"
    if then.arm == Arm.SCANNING:
        return "next, ksmd is left running. What does it cost?"
    return "next, ksmd is stopped. Does the saving stay?"


def retold(slides: Sequence[Slide], figures: FleetFigures) -> list[Slide]:
    """A recording's slides for a viewer who cannot steer: it stops before each step, and asks about that step."""
    frames, drawn = figures.frames, [slide for slide in slides if slide.picture]
    if not frames or not drawn:
        return list(slides)
    told = [slide_of(frame, drawn[0].title.replace(", live", ""), has_keys=False) for frame in frames]
    steady = [place for place, frame in enumerate(frames) if frame.arm != CHANGING]
    for place, later in itertools.pairwise(steady):
        if question := _question(frames[place], frames[later]):
            told[place] = told[place].model_copy(update={"predict": question, "seconds": None})
    return [slide for slide in slides if not slide.picture] + told
