"""ksmlab sweep"""

import contextlib
import shlex
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from lab.cli import options
from lab.cli.options import experiment_from, text
from lab.cli.output import resume_command, say
from lab.errors import BadInput, Interrupted, LabError
from lab.plan.model import FLAGS, PRIVATE_KEYS
from lab.results.finding import RESULTS, find_run
from lab.words import counted, flag_for, listed


def _fresh_folder() -> Path:
    return RESULTS / datetime.now().strftime("%Y-%m-%d-%H%M%S")


def _report(folder: Path, *, full: bool, printed: bool = True) -> None:
    from lab.cli import answers
    from lab.report import page
    from lab.report.study import Study
    from lab.results.run import Run

    study = Study.of(Run.open(folder))
    if study.rows:
        written = page.write([study], folder)
        if printed:
            answers.show([study], full=full)
        answers.say_where(written)


@options.plan_flags(*FLAGS)
def sweep(
    plan_name: options.PlanName = None,
    sets: options.Sets = None,
    varies: options.Varies = None,
    out: Annotated[Path | None, text("DIR", "The run's folder. Default: results/DATE-TIME.")] = None,
    resume: Annotated[
        bool,
        typer.Option("--resume", help="Continue the run in --out, or with more --repeats or --minutes, extend it."),
    ] = False,
    full: options.Full = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the schedule, RAM and time. Needs no root.")
    ] = False,
    **flags: Any,
) -> None:
    """Boot web VMs behind HAProxy, and measure them with KSM and without as their number grows."""
    from lab.control import checks

    checks.linux()
    from lab.cli import dry_run as preview
    from lab.cli.progress import showing
    from lab.plan.costs import blocks_s
    from lab.results.run import Run, require_unused
    from lab.rig.preparation import this_host
    from lab.sweep import launch, length, runner
    from lab.sweep.history import History
    from lab.sweep.resume import begun, require_same_plan

    if resume and out is None:
        raise BadInput("--resume: which run?", "name its folder with --out")
    stored = Run.open(find_run(str(out))) if resume else None
    experiment = experiment_from(plan_name, flags, sets or (), varies or (), begun(stored) if stored else None)
    if stored:
        require_same_plan(stored, experiment)
    kind = runner.kind_of(experiment)
    one_repeat = kind.blocks_left(experiment.with_repeats(1), History())
    repeat_s = sum(blocks_s(one_repeat, experiment.pools, this_host().likely_accel(experiment.plan)))
    experiment = length.settled(experiment, stored, repeat_s)
    folder = stored.folder if stored else out or _fresh_folder()
    if not stored:
        require_unused(folder)
    if dry_run:
        preview.show(experiment, this_host(), stored, folder)
        return

    plan = experiment.plan
    # A run does not store its private keys, so the command that continues it must repeat them.
    private = [f"{flag_for(key)}={value}" for key in PRIVATE_KEYS if (value := getattr(plan, key))]
    continuation = " ".join([resume_command(folder), *map(shlex.quote, private)])
    try:
        with showing(folder) as progress:
            unfinished = launch.sweep(experiment, folder, stored, progress)
    except (Interrupted, LabError) as stop:
        if (folder / "run.json").exists() and not (resume and isinstance(stop, LabError)):
            # The host is as it was by now, and the terminal may be gone.
            with contextlib.suppress(OSError, LabError):
                _report(folder, full=full, printed=isinstance(stop, Interrupted))
            say(f"The measurements so far are safe. To continue: {continuation}")
        raise
    _report(folder, full=full)
    given_up = Counter[str](block=len(unfinished))
    given_up.update(timeline.KIND for timeline in kind.timelines_left(experiment, Run.open(folder)))
    lacking = [counted(count, what) for what, count in given_up.items() if count]
    if lacking:
        raise LabError(
            f"{listed(lacking)} got no valid measurement in {counted(plan.attempts, 'attempt')}; the report gives the"
            " reasons",
            f"remove the cause, then: {continuation}",
        )
