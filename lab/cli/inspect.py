"""ksmlab inspect"""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Annotated

import typer
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

from lab.cli import options
from lab.cli.console import print_statements, print_table, progress_bars
from lab.cli.output import print_json
from lab.control import checks
from lab.errors import BadInput
from lab.inspect import estimate
from lab.inspect.advice import how_to_apply
from lab.inspect.prometheus import exposition
from lab.inspect.survey import Survey, survey
from lab.policy import RISK, Enable
from lab.words import counted, duration, visible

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


def _print_settings(found: Survey) -> None:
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


def _saving(predicted: estimate.SavingEstimate) -> str:
    saving, resident = predicted["saving_mib"], predicted["resident_mib"]
    if not resident:
        return "KSM would save nothing: no memory that it can take is resident."
    said = [f"KSM would save {saving:,.1f} MiB of the {resident:,.1f} MiB that it can take ({saving / resident:.0%})."]
    if predicted["sampled_percent"] < 100:
        said.append(
            f"That is from {predicted['sampled_percent']:g}% of the contents, give or take"
            f" {predicted['error_mib']:,.1f} MiB (95% interval)."
        )
    if predicted["further_mib"] < saving:
        said.append(f"{saving - predicted['further_mib']:,.1f} MiB of it are merged already.")
    if predicted["zero_mib"]:
        said.append(f"{predicted['zero_mib']:,.1f} MiB are zeros, which last until the guests use that memory.")
    return " ".join([*said, f"KSM's own records would take {predicted['bookkeeping_mib']:,.1f} MiB."])


def _alternatives(predicted: estimate.SavingEstimate) -> str:
    said = []
    if predicted["zero_mib"]:
        said.append(f"Free page reporting might return up to {predicted['zero_mib']:,.0f} MiB of zeros.")
    if predicted["compressed_mib"]:
        said.append(
            f"The {predicted['data_mib']:,.0f} MiB of data compress to about {predicted['compressed_mib']:,.0f}, by"
            f" zlib on {counted(predicted['compressed_sample_pages'], 'page')}. zswap would do about as well with zstd,"
            " and worse with lzo or lz4; it takes only pages that are seldom used."
        )
    return " ".join([*said, "Neither shares pages between VMs."]) if said else ""


def _print_advice(found: Survey) -> None:
    advice, predicted = found["advice"], found["estimate"]
    said = [("Turn KSM on, for memory", " ".join([f"{advice['enable'].capitalize()}.", *advice["reasons"]]))]
    if advice["more_vms"] is not None and advice["enable"] != Enable.NO:
        room = (
            f"This host's RAM has room for about {advice['more_vms_without_ksm']:,} more like these, and KSM would add"
            f" {advice['more_vms']:,}. That leaves {advice['reserve_mib']:,.0f} MiB of today's saving in reserve, since"
            " a write splits a merged page. It ignores CPU."
        )
        said.append(("More VMs", room))
    said += [("Next", advice["speed"]), ("Saving", _saving(predicted)), ("Instead", _alternatives(predicted))]
    print_statements(pair for pair in said if pair[1])
    for other in advice["outsiders"]:
        print(
            visible(f"KSM would merge {other['name']} (pid {other['pid']}) too.") + f"\n  fix: {visible(other['fix'])}"
        )
    for one in predicted["left_out"]:
        print(f"Left out: {visible(one['name'])} (pid {one['pid']}): {one['reason']}.")
    if advice["enable"] != Enable.NO:
        rate = f"These scan the VMs' RAM in {duration(advice['pass_seconds'])} or more; merging takes two such passes."
        if advice["enable"] != Enable.YES:
            rate += " They do not turn KSM on."
        print_statements([("Settings", rate)])
        print("\n".join(f"  {visible(line)}" for line in how_to_apply(advice, found["managers"])))
    print()


def inspect(
    with_estimate: Annotated[
        bool, typer.Option("--estimate", help="Read the VMs' memory and advise on KSM. Needs root.")
    ] = False,
    only: Annotated[
        list[str] | None, options.text("GLOB", "Estimate among the VMs of such a name alone. May be repeated.")
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=estimate.MOST_JOBS, help="Workers that read. Default: a quarter of the CPUs."
        ),
    ] = None,
    as_json: options.Json = False,
    prometheus: Annotated[
        bool, typer.Option("--prometheus", help="Print metrics for node_exporter's textfile collector.")
    ] = False,
) -> None:
    """Show KSM on a live host: its state, who manages it, and what each VM shares or could share. Only reads."""
    if as_json and prometheus:
        raise BadInput("--json and --prometheus are two formats for the same output", "give one of them")
    if (only or jobs) and not with_estimate:
        raise BadInput(f"{'--only' if only else '--jobs'} applies to an estimate", "add --estimate")
    checks.linux()
    with _progress_bar() as progress:
        found = survey(with_estimate, progress, only or (), jobs)
    if as_json:
        print_json(found)
    elif prometheus:
        # The format is UTF-8 whatever the locale is.
        sys.stdout.buffer.write(exposition(found).encode())
    else:
        if with_estimate:
            _print_advice(found)
        _print_state(found)
        if not with_estimate:
            _print_settings(found)
        _print_processes(found)
        if found["risk"] or ("estimate" in found and found["estimate"]["saving_mib"]):
            print_statements([("Risk", RISK)])
