"""ksmlab sweep"""

import shlex
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from lab.cli import options
from lab.cli.options import text
from lab.cli.output import own_command, say
from lab.cli.planning import experiment_from
from lab.errors import BadInput, Interrupted, LabError


def _fresh_folder() -> Path:
    return Path("results") / datetime.now().strftime("%Y-%m-%d-%H%M%S")


def sweep(
    plan_name: options.PlanName = None,
    vms: Annotated[str | None, text("COUNTS", "Web VM counts, such as 1-12 (the default) or 1,2,4.")] = None,
    ksm: Annotated[str | None, text("ARMS", "Default: off,merged,scanning.")] = None,
    pairing: Annotated[
        str | None, text("NAME", "twins (two pools, loaded in turn), toggle (one pool), or auto: twins if they fit.")
    ] = None,
    smt: Annotated[str | None, text("on,off", "Switch hyperthreading. Default: leave it alone.")] = None,
    concurrency: Annotated[
        str | None, text("COUNTS", "Simultaneous requests, such as 8 (the default) or 1,2,4.")
    ] = None,
    seconds: Annotated[str | None, text("S", "Length of a measurement. Default 10.")] = None,
    requests: Annotated[str | None, text("N", "Length of a measurement in requests instead.")] = None,
    repeats: Annotated[str | None, text("R", "Freshly booted fleets. Default 6; a finding needs 3.")] = None,
    guest: options.Guest = None,
    workload: options.Workload = None,
    accel: options.Accel = None,
    cores: options.Cores = None,
    memory: options.Memory = None,
    vcpus: options.Vcpus = None,
    disk: options.Disk = None,
    port: options.Port = None,
    path: options.UrlPath = None,
    user_data: options.UserData = None,
    huge_pages: Annotated[bool | None, text("", "Default: guests have them if the host gives them.")] = None,
    tool: Annotated[str | None, text("NAME", "ab (the default), siege or wrk.")] = None,
    keep_alive: Annotated[bool | None, text("", "Reuse connections.")] = None,
    load_host: Annotated[str | None, text("USER@HOST", "Run the load tool there, over your ssh.")] = None,
    seed: Annotated[str | None, text("N", "Seed of the order. Default: drawn and recorded.")] = None,
    release: options.Release = None,
    mirror: options.Mirror = None,
    gpg_key: options.GpgKey = None,
    sets: Annotated[list[str] | None, text("KEY=VALUE", "Set any plan key. May be repeated.", "--set")] = None,
    varies: Annotated[list[str] | None, text("KEY=A,B", "Make a key a factor. May be repeated.", "--vary")] = None,
    out: Annotated[Path | None, text("DIR", "The run's folder. Default: results/DATE-TIME.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --out.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the schedule, RAM and time. Needs no root.")
    ] = False,
) -> None:
    """Run the experiment: boot web VMs behind HAProxy and measure each KSM arm as their number grows."""
    flags = dict(locals())
    for own in ("plan_name", "sets", "varies", "out", "resume", "dry_run"):
        del flags[own]
    from lab.host import checks

    checks.linux()
    from lab.cli import dry_run as preview
    from lab.cli.progress import showing
    from lab.plan.model import PRIVATE_KEYS
    from lab.plan.schedule import schedule
    from lab.results.run import Run
    from lab.rig.preparation import this_host
    from lab.sweep import launch, ramp
    from lab.sweep.attempts import History
    from lab.sweep.resume import begun, require_same_plan

    if resume and out is None:
        raise BadInput("--resume: which run?", "name its folder with --out")
    stored = Run.open(out) if resume and out else None
    experiment = experiment_from(plan_name, flags, sets or (), varies or (), begun(stored) if stored else None)
    if stored:
        require_same_plan(stored, experiment)
    history = History(stored or ())
    if dry_run:
        blocks = schedule(experiment)
        left = [block for block in blocks if not history.is_finished(block)]
        preview.show(
            experiment,
            this_host(),
            left,
            len(blocks) - len(left) if stored else None,
            [one.cell for one in ramp.missing(experiment, stored)],
        )
        return

    folder, plan = out or _fresh_folder(), experiment.plan
    # A run does not store these.
    private = [f"--{key.replace('_', '-')}={value}" for key in PRIVATE_KEYS if (value := getattr(plan, key))]
    continuation = shlex.join(["sudo", own_command(), "sweep", "--resume", "--out", str(folder), *private])
    existed = (folder / "run.json").exists() and not resume
    try:
        with showing() as progress:
            unfinished = launch.sweep(experiment, folder, stored, progress)
    except (Interrupted, LabError) as stop:
        if (folder / "run.json").exists() and not existed and not (resume and isinstance(stop, LabError)):
            say(f"The points measured so far are safe. To continue: {continuation}")
        raise
    from lab.cli.report import show

    show([Run.open(folder)], folder, as_json=False)
    if unfinished:
        raise LabError(
            f"{len(unfinished)} block{'s' * (len(unfinished) > 1)} got no valid measurement in {plan.attempts}"
            " attempts; the report gives the reasons",
            f"remove the cause, then: {continuation}",
        )
