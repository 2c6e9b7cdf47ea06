"""Open a lesson's saved JSON, to be played."""

import json
from pathlib import Path
from typing import NamedTuple

from lab import paths
from lab.errors import BadInput, BadValue
from lab.lessons import dashboard
from lab.lessons.cache_slides import CacheFigures
from lab.lessons.slides import FORMAT, Recording, Slide
from lab.plan.files import read_text
from lab.results.stored import explain

MAX_RECORDING_BYTES = 32 << 20


class Replay(NamedTuple):
    recording: Recording
    # The recording's own may name keys that worked only while it was made.
    slides: list[Slide]


def _replay(name: str, text: str, *, charted: bool) -> Replay:
    values = json.loads(text)
    if not isinstance(values, dict) or values.get("lesson") != name:
        raise BadValue(f"it does not say that its lesson is {name}")
    if type(values.get("format")) is int and values["format"] > FORMAT:
        raise BadValue("it comes from a newer ksmlab")
    recording = Recording.model_validate_json(json.dumps(values | {"replay": True}, allow_nan=False))
    # Its default would be today.
    if "recorded" not in values:
        raise BadValue("recorded is missing")
    slides = recording.slides
    if charted:
        CacheFigures.model_validate(values, strict=True)
    if name == "fleet" and "frames" in values:
        slides = dashboard.retold(slides, dashboard.FleetFigures.model_validate(values, strict=True))
    return Replay(recording, slides)


def load(name: str, path: Path | None, *, charted: bool = False) -> Replay:
    """`charted` if its figures are to be drawn, and so must be there."""
    path = path or paths.RECORDINGS / "recorded-lessons" / f"{name}.json"
    try:
        return _replay(name, read_text(path, MAX_RECORDING_BYTES), charted=charted)
    except (ValueError, RecursionError) as error:
        raise BadInput(
            f"{path} is not a recording of this lesson: {explain(error)}",
            f"make one with: sudo ksmlab lesson {name} --json > FILE",
        ) from None
