"""ksmlab inspect"""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Annotated

import typer
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

from lab.cli import options
from lab.cli.console import print_table, progress_bars
from lab.cli.output import print_json
from lab.control import checks
from lab.errors import BadInput
from lab.inspect import estimate
from lab.inspect.prometheus import exposition
from lab.inspect.survey import RISK, Survey, survey
from lab.words import visible

_REDRAW_S = 0.2


@contextlib.contextmanager
def _progress_bar() -> Iterator[estimate.Reporter]:
    due = 0.0

    def show(done_mib: float, total_mib: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _REDRAW_S
            with contextlib.suppress(OSError):
                bars.update(task, completed=done_mib, total=total_mib, visible=True, refresh=True)

    with progress_bars(Progress, BarColumn(), TaskProgressColumn(), TimeRemainingColumn()) as bars:
        task = bars.add_task("Reading memory", visible=False)
        yield show


def _print_state(found: Survey) -> None:
    cpu = found["ksmd_cpu_percent"]
    print(f"KSM is {found['state']}; ksmd's CPU: {'not available' if cpu is None else f'{cpu}% of one'}")
    print(visible(f"Managed by: {'; '.join(found['managers']) or 'nothing that the lab knows of'}"))
    for title, values in (("Settings", found["settings"]), ("Counters", found["counters"])):
        print(f"{title}:")
        for name, value in values.items():
            print(f"  {name:<27}{'not available' if value is None else value}")
    print()


def _print_processes(found: Survey) -> None:
    header = ["name", "kind", "pid", "resident MiB", "Pss MiB", "saved MiB"]
    rows = {
        one["pid"]: [visible(one["name"]), "VM" if one["vm"] else "other", str(one["pid"])]
        + [f"{mib:,.1f}" for mib in (one["resident_mib"], one["pss_mib"], one["saved_mib"])]
        for one in found["processes"]
    }
    if "estimate" in found:
        header += ["would save MiB", "of it zeros"]
        for part in found["estimate"]["processes"]:
            rows[part["pid"]] += [f"{part['saving_mib']:,.1f}", f"{part['zero_mib']:,.1f}"]
    if rows:
        print_table(header, rows.values(), left=(0, 1))
    for one in found["processes"]:
        for obstacle in one["unmergeable"]:
            what = f"{obstacle['size_mib']:,.1f} MiB of {visible(one['name'])} (pid {one['pid']})"
            print(f"KSM cannot take {what}: {obstacle['cause']}.\n  fix: {visible(obstacle['fix'])}")
    if not found["all_processes_visible"]:
        print("Other users' VMs are not shown: that needs sudo.")
    elif found["ksmd_cpu_percent"] is None:
        print("ksmd cannot be seen from here, as in a container, so neither can any VM outside it.")
    elif not rows:
        print("No VM is running, and no process has mergeable memory.")
    print(
        f"Unmerging would need up to {found['unmerge_needs_mib']:,.0f} MiB; {found['available_mib']:,} of the host's"
        f" {found['memory_mib']:,} MiB are available."
    )


def _print_estimate(predicted: estimate.SavingEstimate) -> None:
    saving, resident = predicted["saving_mib"], predicted["resident_mib"]
    print()
    for one in predicted["left_out"]:
        print(f"Left out: {visible(one['name'])} (pid {one['pid']}): {one['reason']}.")
    if not resident:
        print("KSM would save nothing: no memory that it can take is resident.")
        return
    print(f"KSM would save {saving:,.1f} MiB of the {resident:,.1f} MiB that it can take ({saving / resident:.0%}).")
    if predicted["further_mib"] < saving:
        print(f"That includes what is merged already; {predicted['further_mib']:,.1f} MiB are still to come.")
    if predicted["zero_mib"]:
        print(f"{predicted['zero_mib']:,.1f} MiB of the saving are zeros, which last until the guests use that memory.")
    print(f"KSM's own records would take {predicted['bookkeeping_mib']:,.1f} MiB.")
    if predicted["sampled_percent"] < 100:
        print(
            f"From a sample of {predicted['sampled_percent']:g}% of the contents:"
            f" give or take {predicted['error_mib']:,.1f} MiB (95% interval)."
        )


def inspect(
    with_estimate: Annotated[
        bool, typer.Option("--estimate", help="Read the VMs' memory and say what KSM would save. Needs root.")
    ] = False,
    as_json: options.Json = False,
    prometheus: Annotated[
        bool, typer.Option("--prometheus", help="Print metrics for node_exporter's textfile collector.")
    ] = False,
) -> None:
    """Show KSM on a live host: its state, who manages it, and what each VM shares or could share. Only reads."""
    if as_json and prometheus:
        raise BadInput("--json and --prometheus are two formats for the same output", "give one of them")
    checks.linux()
    with _progress_bar() as progress:
        found = survey(with_estimate, progress)
    if as_json:
        print_json(found)
    elif prometheus:
        # The format is UTF-8 whatever the locale is.
        sys.stdout.buffer.write(exposition(found).encode())
    else:
        _print_state(found)
        _print_processes(found)
        if "estimate" in found:
            _print_estimate(found["estimate"])
        if found["risk"] or ("estimate" in found and found["estimate"]["saving_mib"]):
            print(RISK)
