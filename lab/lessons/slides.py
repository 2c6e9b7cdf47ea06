"""A lesson is a sequence of slides and a result. Its JSON holds both, so the JSON is also its recording."""

from collections.abc import Callable

from pydantic import BaseModel, Field

from lab.results.run import now

FORMAT = 1
MOST_CHARS = 10_000


class Slide(BaseModel):
    title: str = Field(max_length=MOST_CHARS)
    text: str = Field(default="", max_length=MOST_CHARS)
    # Lines to show as they are: a map, a chart or a dashboard.
    picture: list[str] = Field(default_factory=list, max_length=1000)
    # A question for the class, which the next slide answers.
    predict: str = Field(default="", max_length=MOST_CHARS)
    # A frame of something moving stays this long. Other slides wait for a key.
    seconds: float | None = Field(default=None, ge=0, le=60)


Show = Callable[[Slide], None]
# What a lesson adds to its JSON.
Result = dict[str, object]


class Recording(BaseModel, extra="allow"):
    format: int = FORMAT
    lesson: str
    recorded: str
    replay: bool = False
    hardware: str = Field(max_length=500)
    slides: list[Slide] = Field(min_length=1)


def record(name: str, teach: Callable[[Show], Result], show: Show) -> Recording:
    """Teach a lesson, and keep each slide that it shows."""
    from lab.host.record import current_host

    slides: list[Slide] = []

    def keep(slide: Slide) -> None:
        slides.append(slide)
        show(slide)

    result = teach(keep)
    host = current_host().facts_for()
    hardware = f"{host['cpu']}, {host['cores']} cores{', in a VM' if host['virtual_machine'] else ''}"
    about = {"lesson": name, "recorded": now(), "hardware": hardware, "host": host}
    return Recording.model_validate({**about, "slides": slides, **result})
