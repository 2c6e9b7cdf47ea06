"""ksmlab lesson"""

import importlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lab.cli import options
from lab.cli.options import one_pool_from, text
from lab.cli.output import print_json, say
from lab.control import checks
from lab.errors import BadInput, LabError

if TYPE_CHECKING:
    from lab.lessons.slides import Recording, Result

app = typer.Typer(help="Teaching demos on the real kernel, or from a recording.", no_args_is_help=True)
Replay = Annotated[bool, typer.Option("--replay", help="Play a recording. Needs neither root nor Linux.")]
RecordingFile = Annotated[Path | None, text("FILE", "Replay this saved --json output, not the shipped one.")]


def _replay(name: str, path: Path | None, as_json: bool) -> "Recording":
    from lab.cli.screen import screen
    from lab.lessons import recordings

    recording = recordings.load(name, path)
    if as_json:
        print_json(recording.model_dump(mode="json"))
    else:
        with screen(f"RECORDING of {recording.recorded[:10]}: {recording.hardware}") as display:
            display.replay(recording.slides)
    return recording


def _require_root(name: str) -> None:
    try:
        checks.root()
    except LabError as error:
        raise LabError(error.message, f"run it as root on Linux, or watch: ksmlab lesson {name} --replay") from None


def _teach(
    name: str, teach: "Callable[..., Result]", as_json: bool, *, own_keys: bool = False, asks: bool = False
) -> "Recording | None":
    """Run a lesson on the screen, or unseen for its JSON. Returns None if the viewer quit early.

    `teach` is given the function that shows a slide. If the lesson `asks` the class, the function that asks comes
    before that. A lesson with `own_keys` reads the keyboard itself while its picture moves.
    """
    from lab.cli.screen import screen
    from lab.lessons import slides

    if as_json:
        if asks:
            teach = partial(teach, None)
        recording = slides.record(name, teach, lambda _: None)
        print_json(recording.model_dump(mode="json"))
        return recording
    with screen() as display:
        if asks:
            teach = partial(teach, display.ask)
        return slides.record(name, teach, display.show_leaving_keys if own_keys else display.show)
    # The screen ends its block quietly when the viewer quits.
    return None


def _without_vms(name: str, as_json: bool, replay: bool, path: Path | None) -> "Recording | None":
    """Replay a lesson, or teach it with custody of KSM."""
    if replay or path:
        return _replay(name, path, as_json)
    _require_root(name)
    from lab.control import custody

    lesson = importlib.import_module(f"lab.lessons.{name}")
    with custody.take() as held:
        return _teach(name, partial(lesson.teach, held), as_json, asks=name == "timing")


@app.command()
def pages(as_json: options.Json = False, replay: Replay = False, recording: RecordingFile = None) -> None:
    """Watch identical pages merge, and split again on a write. No VMs; about 10 seconds."""
    _without_vms("pages", as_json, replay, recording)


@app.command()
def timing(as_json: options.Json = False, replay: Replay = False, recording: RecordingFile = None) -> None:
    """See why strangers must not share pages: one process learns another's secret by timing writes. No VMs."""
    _without_vms("timing", as_json, replay, recording)


@app.command()
def cache(
    as_json: options.Json = False,
    replay: Replay = False,
    recording: RecordingFile = None,
    out: Annotated[Path | None, text("DIR", "Also draw the chart there, as cache.png and cache.svg.")] = None,
) -> None:
    """See why merging can be faster: identical working sets share one place in the cache. No VMs; about a minute."""
    result = _without_vms("cache", as_json, replay, recording)
    if out and result:
        from lab.lessons.chart import draw

        say(f"The chart is {draw(result, out)}")


@app.command()
@options.plan_flags(*options.GUEST_KEYS)
def fleet(
    as_json: options.Json = False,
    replay: Replay = False,
    recording: RecordingFile = None,
    vms: Annotated[int, typer.Option(metavar="N", min=1, max=8, help="Web VMs to start with.")] = 2,
    sets: options.Sets = None,
    **flags: Any,
) -> None:
    """A live dashboard over real VMs under load. Keys add and remove a VM, switch KSM, and make the VMs write."""
    if replay or recording:
        _replay("fleet", recording, as_json)
        return
    _require_root("fleet")
    from lab.cli.screen import is_interactive, read_key
    from lab.lessons.fleet import DATA_MIB, teach
    from lab.rig.preparation import open_lab

    keys = read_key if is_interactive() and not as_json else None
    flags |= {"vms": vms, "huge_pages": False}
    try:
        experiment = one_pool_from(None, flags | {"common_mib": DATA_MIB}, sets or ())
    except BadInput:
        # A disk of one's own, or a small VM, has no room for data to overwrite.
        experiment = one_pool_from(None, flags, sets or ())
    with open_lab(experiment) as lab:
        _teach("fleet", lambda show: teach(lab, show, keys), as_json, own_keys=True)
