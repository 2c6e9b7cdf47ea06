"""Flags that several commands share, and the experiment that they make."""

import inspect
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from lab.cli.output import say
from lab.errors import BadInput, located
from lab.plan.factors import FACTORS
from lab.plan.model import help_for
from lab.plan.values import pick
from lab.results.finding import find_run, own_runs, recordings
from lab.words import some_of, visible

if TYPE_CHECKING:
    from lab.plan.experiment import Experiment
    from lab.plan.resolve import Begun
    from lab.results.run import Run

log = logging.getLogger(__name__)
Command = TypeVar("Command", bound=Callable[..., None])
# The keys that describe a web VM, for the commands that boot some without a sweep.
GUEST_KEYS = ("guest", "workload", "accel", "cores", "memory", "vcpus", "disk", "port", "path", "user_data")
MIRROR_KEYS = ("release", "mirror", "gpg_key")


def text(metavar: str, explanation: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=explanation, show_default=False)


Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Full = Annotated[bool, typer.Option("--full", help="Print every table and finding, and not just the short answer.")]
Runs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="RUN...", help="A run's folder, latest, recorded-sweep or recorded-density.", show_default=False
    ),
]
PlanName = Annotated[str | None, typer.Argument(metavar="[PLAN]", help="A TOML file, or a shipped plan's name.")]
Sets = Annotated[list[str] | None, text("KEY=VALUE", "Set any plan key. May be repeated.", "--set")]
Varies = Annotated[list[str] | None, text("KEY=A,B", "Make a key a factor. May be repeated.", "--vary")]


def parameter(name: str, kind: Any, option: Any, default: Any = None) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])


def with_options(more: Sequence[inspect.Parameter]) -> Callable[[Command], Command]:
    """Typer reads a command's options from its signature. These reach it in its `**flags`."""

    def extend(command: Command) -> Command:
        declared = [
            entry for entry in inspect.signature(command).parameters.values() if entry.kind is not entry.VAR_KEYWORD
        ]
        parameters = [entry.replace(kind=entry.KEYWORD_ONLY) for entry in (*more, *declared)]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {entry.name: entry.annotation for entry in parameters}
        return command

    return extend


def plan_flags(*keys: str) -> Callable[[Command], Command]:
    """Give a command a flag for each plan key. They arrive as text and are checked with the plan."""

    def flag(key: str) -> inspect.Parameter:
        meaning, default, metavar = help_for(key)
        option = text(metavar or "", f"{meaning} Default: {default}." if default else meaning)
        return parameter(key, str | None if metavar else bool | None, option)

    return with_options(list(map(flag, keys)))


def choice(flag: str, word: str, choices: Sequence[str]) -> str:
    with located(flag):
        return pick(word, choices)


def picture_kind(out: Path) -> str:
    kind = out.suffix.lower().removeprefix(".")
    if kind not in ("png", "svg", "pdf"):
        raise BadInput(f"--out: {out.name} does not say which kind of picture", "end it in .png, .svg or .pdf")
    return kind


def write_picture(out: Path, content: bytes) -> None:
    from lab.results import files

    files.make_folder(out.parent)
    files.replace(out, content)
    say(f"The picture is {out}")


def open_runs(names: Sequence[str] | None) -> list["Run"]:
    from lab.results.run import Run

    if not names:
        folders = [visible(str(folder)) for folder in reversed(own_runs())]
        known = ["latest", *folders] if folders else []
        known += [folder.name for folder in recordings()]
        raise BadInput("which run?", f"name one: {some_of(known)}")
    return [Run.open(find_run(name)) for name in names]


def experiment_from(
    name: str | None,
    flags: Mapping[str, object],
    sets: Sequence[str] = (),
    varies: Sequence[str] = (),
    begun: "Begun | None" = None,
) -> "Experiment":
    from lab.image import user_data
    from lab.image.disk_format import require_usable
    from lab.image.recipe import make_recipe
    from lab.plan.flags import Flags
    from lab.plan.resolve import resolve
    from lab.plan.workload import DISK
    from lab.rig.preparation import this_host

    experiment = resolve(name, Flags.of(flags, sets, varies), this_host(), begun)
    # These calls refuse a missing key, or a file that is no disk, before anything starts.
    make_recipe(experiment.plan, experiment.settings[0].serving.image_workload)
    for setting in experiment.settings:
        if setting.serving.disk:
            require_usable(setting.serving.disk.path)
        if setting.serving.user_data:
            user_data.read(setting.serving.user_data.path)
    if flags.get("workload") and experiment.settings[0].workload.name == DISK != Path(str(flags["workload"])).stem:
        log.warning("the disk brings its own server, so the workload is not used")
    if not any(state.treatment.scans for state in experiment.plan.states.values()):
        for key in (key for key in experiment.plan.vary if FACTORS[key].needs_scanning):
            log.warning("%s acts only while scanning, which --ksm lacks, so its levels will not differ", key)
    return experiment


def one_pool_from(name: str | None, flags: Mapping[str, object], sets: Sequence[str] = ()) -> "Experiment":
    """Make the experiment of a command that compares nothing, and so needs no twins."""
    return experiment_from(name, {**flags, "pairing": "toggle"}, sets)
