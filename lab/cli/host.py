"""ksmlab doctor, restore, image and shell."""

from typing import Annotated, Any

import typer

from lab.cli import options
from lab.cli.console import print_table
from lab.cli.options import experiment_from, one_pool_from, text
from lab.cli.output import print_json, printable, say
from lab.control import checks
from lab.words import counted

image = typer.Typer(help="Build, list and prune guest images.", no_args_is_help=True)


@options.plan_flags("guest")
def doctor(as_json: options.Json = False, **flags: Any) -> None:
    """List each requirement as met or not, with the command that mends it."""
    checks.linux()
    from lab.rig.doctor import examine

    lines = []
    for line in examine(experiment_from(None, flags)):
        lines.append(line)
        if as_json:
            continue
        if line["met"]:
            print(f"ok       {line['name']}", flush=True)
        else:
            print(f"{'NOT MET' if line['required'] else 'optional':<9}{line['name']}")
            print(printable(f"           {line['detail']}\n           fix: {line['fix']}"), flush=True)
    ready = all(line["met"] for line in lines if line["required"])
    if as_json:
        print_json({"ready": ready, "requirements": lines})
    raise typer.Exit(0 if ready else 1)


def restore() -> None:
    """Put back the settings that a killed run left changed."""
    checks.root()
    from lab.control.custody import mend

    say("Restored the settings from the journal." if mend() else "Nothing to restore.")


@image.command("build")
@options.plan_flags("guest", "workload", "accel", "memory", *options.MIRROR_KEYS)
def build_image(
    plan_name: options.PlanName = None,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Build afresh, to take in package updates.")] = False,
    **flags: Any,
) -> None:
    """Build a guest image unless the cache has it. A build ends by booting the image and fetching a page from it."""
    checks.linux()
    from contextlib import nullcontext

    from lab.control import custody
    from lab.host.record import current_host
    from lab.rig import preparation

    settings = one_pool_from(plan_name, flags).settings
    host = current_host()
    preparation.require_tools(host)
    by_image = {
        (setting.plan.guest, setting.plan.release, setting.serving.image_workload.name): setting for setting in settings
    }
    # Rebuilding replaces files that a running sweep boots from.
    with custody.lock() if rebuild else nullcontext():
        for setting in by_image.values():
            cached = None if rebuild else preparation.cached_image(setting)
            built = cached or preparation.build_image(setting, host)
            description = (
                f"{built.guest} {built.release}, workload {setting.serving.image_workload.name}, kernel {built.kernel}"
            )
            print(f"{built.key}: {description}, in {built.folder}")


@image.command("list")
def list_images(as_json: options.Json = False) -> None:
    """List the cached images."""
    checks.linux()
    from lab.image import cache

    images = cache.listing()
    if as_json:
        print_json(
            [cached.model_dump() | {"folder": str(cached.folder), "size_mib": cached.size_mib} for cached in images]
        )
    elif images:
        rows = [
            [cached.key, cached.guest, cached.release, cached.workload, cached.built[:10], str(cached.size_mib)]
            for cached in images
        ]
        print_table(["key", "guest", "release", "workload", "built", "MiB"], rows, left=range(5))
    else:
        say("No images yet.")


@image.command("prune")
def prune_images(everything: Annotated[bool, typer.Option("--all", help="Remove every image.")] = False) -> None:
    """Remove unfinished builds, and images that a newer one for the same guest and workload has replaced."""
    checks.root()
    from lab.control import custody
    from lab.image import cache

    with custody.lock():
        removed = cache.prune(everything=everything)
    say(f"Removed {counted(len(removed), 'image')}.")


@options.plan_flags(*options.GUEST_KEYS, *options.MIRROR_KEYS)
def shell(
    command: Annotated[list[str] | None, typer.Argument(metavar="[-- COMMAND]", help="Default: a shell.")] = None,
    vms: Annotated[int, typer.Option(metavar="N", help="How many web VMs.")] = 2,
    ksm: Annotated[str, text("STATE", "The state to start in: off (the default), merged or scanning.")] = "off",
    sets: options.Sets = None,
    **flags: Any,
) -> None:
    """Open a shell, or run a command, inside a live lab, where virsh, curl and ab work against $LAB_URL."""
    checks.linux()
    from lab.rig.live import one_pool
    from lab.rig.preparation import open_lab
    from lab.rig.shell import refuse_idle_keys, resolve, run_inside

    experiment = one_pool_from(None, flags | {"vms": vms, "ksm": ksm}, sets or ())
    refuse_idle_keys(experiment, sets or ())
    argv = resolve(command or [])
    with open_lab(experiment) as lab, one_pool(lab, vms) as fleet:
        say(f"booting {counted(vms, 'web VM')} and the balancer")
        fleet.resize(vms)
        fleet.enter(next(iter(experiment.plan.states.values())), lab.setting)
        if not command:
            say("Try:\n  virsh list\n  curl -I $LAB_URL\n  ab -n 200 -c 8 $LAB_URL")
            say("  virsh console web1    (Ctrl-] leaves it)")
            say("`exit` stops the VMs and puts KSM back as it was.")
        status = run_inside(lab.custody, fleet.guests, argv)
    raise typer.Exit(status)
