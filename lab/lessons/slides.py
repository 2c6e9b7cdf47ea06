"""A lesson is a sequence of slides and a result. Its JSON holds both, so the JSON is also its recording."""

import json
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel, Field

from lab import paths
from lab.errors import BadInput
from lab.plan.files import read_text
from lab.results.run import now

FORMAT = 1
MAX_RECORDING_BYTES = 32 << 20


class Slide(BaseModel):
    title: str
    text: str = ""
    # Lines to show as they are: a map, a chart or a dashboard.
    picture: list[str] = Field(default_factory=list)
    # Asked before the next slide gives it away.
    predict: str = ""
    # Set on the frames of something moving: how long this one stays. Other slides wait for a key.
    seconds: float | None = Field(default=None, ge=0, le=60)


Show = Callable[[Slide], None]
# What a lesson adds to its JSON.
Result = dict[str, object]


class Recording(BaseModel, extra="allow"):
    format: int = FORMAT
    lesson: str
    recorded: str = Field(default_factory=now)
    replay: bool = False
    hardware: str
    slides: list[Slide]


def record(name: str, teach: Callable[[Show], Result], show: Show) -> Recording:
    from lab.host.facts import host_facts

    slides: list[Slide] = []

    def keep(slide: Slide) -> None:
        slides.append(slide)
        show(slide)

    result = teach(keep)
    host = host_facts()
    hardware = f"{host['cpu']}, {host['cores']} cores{', in a VM' * host['virtual_machine']}"
    return Recording.model_validate({"lesson": name, "hardware": hardware, "host": host, "slides": slides} | result)


def load(name: str, path: Path | None) -> Recording:
    path = path or paths.RECORDINGS / "recorded-lessons" / f"{name}.json"
    try:
        recording = Recording.model_validate(json.loads(read_text(path, MAX_RECORDING_BYTES)))
    except (ValueError, RecursionError):
        recording = None
    if recording is None or recording.lesson != name or recording.format > FORMAT:
        raise BadInput(
            f"{path} is not a recording of this lesson", f"make one with: ksmlab lesson {name} --json > FILE"
        )
    recording.replay = True
    return recording
