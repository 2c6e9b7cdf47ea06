"""ksmlab sweep"""

import shlex
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lab.cli import options
from lab.cli.console import print_table
from lab.cli.options import text
from lab.cli.output import duration, printable, say
from lab.errors import BadInput, Interrupted, LabError

if TYPE_CHECKING:
    from lab.plan.model import Plan
    from lab.plan.workload import WorkloadFile

MOST_BLOCKS_SHOWN = 200


def plan_from(
    name: str | None, flags: dict[str, Any], stored: dict[str, Any] | None = None
) -> "tuple[Plan, WorkloadFile]":
    from lab.image.recipe import make_recipe, resolve_guest
    from lab.plan.files import make_plan, read_plan
    from lab.plan.workload import read_workload

    values, source = read_plan(name) if name else (stored or {}, "the flags")
    plan = make_plan(values, source, flags)
    plan = plan.model_copy(update={"guest": resolve_guest(plan.guest)})
    workload = read_workload(plan.workload)
    make_recipe(plan, workload)  # so that a fault in either shows before anything starts
    return plan, workload


def _dry_run(plan: "Plan", workload: "WorkloadFile") -> None:
    from lab.host.checks import RESERVE_MIB
    from lab.plan.schedule import estimate_s, ram_needed_mib, schedule

    blocks = schedule(plan if plan.seed is not None else plan.model_copy(update={"seed": 0}))
    if plan.description:
        print(printable(plan.description.strip()), end="\n\n")
    rows = [
        [*map(str, (b.number, b.repeat, b.fleet, b.smt or "as found", b.vms, b.concurrency)), ", ".join(b.labels)]
        for b in blocks[:MOST_BLOCKS_SHOWN]
    ]
    print_table(["block", "repeat", "fleet", "SMT", "VMs", "concurrency", "arms in order"], rows, left=(3, 6))
    if len(blocks) > len(rows):
        print(f"... and {len(blocks) - len(rows)} more blocks")
    if plan.seed is None:
        print("The orders are an example: a run draws its own seed unless --seed gives one.")
    memory_mib = plan.memory or workload.spec.memory
    length = f"{plan.seconds} s" if plan.seconds else f"{plan.requests} requests"
    print(f"\n{plan.measurements} measurements of {length} with {plan.tool}, in {len(blocks)} blocks")
    print(f"Guests: {plan.guest}, workload {workload.name}, {memory_mib} MiB each, on {plan.cores} cores")
    for accel, how in (("kvm", "With KVM"), ("tcg", "Emulated")):
        if plan.accel in ("auto", accel):
            ram_mib = ram_needed_mib(max(plan.vms), memory_mib, accel) + RESERVE_MIB
            print(f"{how}: RAM needed {ram_mib} MiB; estimated time {duration(sum(estimate_s(plan, blocks, accel)))}")


def _fresh_folder() -> Path:
    return Path("results") / datetime.now().strftime("%Y-%m-%d-%H%M%S")


def sweep(
    plan_name: options.PlanName = None,
    vms: Annotated[str | None, text("COUNTS", "Web VM counts, such as 1-12 (the default) or 1,2,4.")] = None,
    ksm: Annotated[str | None, text("list(Arm)", "Default: off,merged,scanning.")] = None,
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
    huge_pages: Annotated[bool | None, text("", "Let guests have huge pages; each arm gets its own fleet.")] = None,
    tool: Annotated[str | None, text("NAME", "ab (the default), siege or wrk.")] = None,
    keep_alive: Annotated[bool | None, text("", "Reuse connections.")] = None,
    load_host: Annotated[str | None, text("USER@HOST", "Run the load tool there, over your ssh.")] = None,
    seed: Annotated[str | None, text("N", "Seed of the order. Default: drawn and recorded.")] = None,
    release: options.Release = None,
    mirror: options.Mirror = None,
    gpg_key: options.GpgKey = None,
    out: Annotated[Path | None, text("DIR", "The run's folder. Default: results/DATE-TIME.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --out.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the schedule, RAM and time. Needs no root.")
    ] = False,
) -> None:
    """Run the experiment: boot web VMs behind HAProxy and measure each KSM arm as their number grows."""
    flags = dict(locals())
    for own in ("plan_name", "out", "resume", "dry_run"):
        del flags[own]
    from lab.host import checks

    checks.linux()
    from lab.cli.progress import showing
    from lab.results.run import Run
    from lab.sweep import record, runner

    if resume and out is None:
        raise BadInput("--resume: which run?", "name its folder with --out")
    stored = Run.open(out) if resume and out else None
    plan, chosen = plan_from(plan_name, flags, record.stored_values(stored) if stored else None)
    if dry_run:
        _dry_run(plan, chosen)
        return

    folder = out or _fresh_folder()
    continuation = f"sudo ksmlab sweep --resume --out {shlex.quote(str(folder))}"
    existed = (folder / "run.json").exists() and not resume
    try:
        with showing() as progress:
            unfinished = runner.sweep(plan, chosen, folder, stored, progress)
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
