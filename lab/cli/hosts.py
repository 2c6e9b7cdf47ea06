"""ksmlab hosts. The controller needs neither root nor KSM."""

import signal
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lab.cli import options
from lab.cli.ansible_options import ansible_with, take_ansible_flags, with_ansible_options
from lab.cli.console import latest_lines, print_table
from lab.cli.options import text
from lab.cli.output import print_bytes, print_json, printable, say
from lab.cluster import PLAYBOOKS
from lab.errors import BadInput, Interrupted
from lab.plan.model import FLAGS
from lab.words import counted, visible

if TYPE_CHECKING:
    from lab.cluster.ansible import Ansible
    from lab.cluster.bundle import PlanBundle
    from lab.cluster.campaign import Campaign
    from lab.cluster.collection import Collection
    from lab.cluster.inspection import Figures, HostRow

# Ansible starts no more workers than there are hosts.
INSPECT_FORKS = 32
SWEEP_FORKS = 256


def playbooks() -> None:
    """Print the folder with the playbooks and roles, for use with plain ansible-playbook."""
    print(PLAYBOOKS)


def _list_failures(heading: str, failed: Mapping[str, str]) -> None:
    say(f"\n{heading}")
    for name, reason in sorted(failed.items()):
        say(f"  {visible(name)}: " + reason.replace("\n", "\n  "))


def _end_with(failed: Mapping[str, str], selected: int) -> None:
    if failed:
        _list_failures(f"{len(failed)} of {counted(selected, 'host')} failed:", failed)
        raise typer.Exit(1)


def print_rows(rows: list["HostRow"], *, estimate: bool) -> None:
    from lab.cluster.inspection import totals

    if estimate:
        titles = {"gain_mib": "to gain", "more_vms": "more VMs", "vms": "VMs", "blocked_vms": "blocked"}
    else:
        titles = {"memory_mib": "RAM", "vms": "VMs", "blocked_vms": "blocked", "held_mib": "VMs hold"}
    titles["saved_mib"] = "saved now"

    def spelt(figures: "Figures") -> list[str]:
        return ["?" if (figure := getattr(figures, key)) is None else f"{figure:,.0f}" for key in titles]

    body = [
        [
            visible(row.name) + (" *" if row.same_as else ""),
            visible((row.enable if estimate else row.state) or "?"),
            *spelt(row.figures),
            visible(row.managed_by) or "-",
        ]
        for row in rows
    ]
    total = ["total", counted(sum(row.same_as is None for row in rows), "machine"), *spelt(totals(rows))]
    header = ["host", "use KSM" if estimate else "KSM", *titles.values(), "managed by"]
    print_table(header, [*body, total], left=(0, 1, len(header) - 1))
    print("\nMemory is in MiB. A blocked VM has RAM that KSM cannot take; --json has the fix.")
    if estimate:
        print("The answer is about memory alone. `to gain` leaves out zeros and what is saved now.")
    else:
        print("--estimate predicts the gain, and advises.")
    for row in rows:
        if row.same_as:
            print(f"* {visible(row.name)} shares one kernel with {visible(row.same_as)}, so the total counts it once.")
    if any(row.figures.vms is None for row in rows):
        print("? Other users' VMs can be seen only as root: add --become.")


@with_ansible_options
def inspect(
    estimate: Annotated[bool, typer.Option("--estimate", help="Predict the saving. Needs root there.")] = False,
    as_json: options.Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a row for each host as CSV.")] = False,
    **given: Any,
) -> None:
    """Show KSM on every host, sorted by what is to gain. Installs nothing, changes nothing and leaves nothing."""
    from lab.cluster import inspection
    from lab.results import export

    if as_json and as_csv:
        raise BadInput("--json and --csv are two formats for the same output", "give one of them")
    inspected = inspection.inspect(ansible_with(take_ansible_flags(given), INSPECT_FORKS), estimate=estimate)
    if as_json:
        print_json(inspected.to_json())
    elif as_csv:
        print_bytes(export.as_csv(iter(inspected.table())))
    elif inspected.hosts:
        print_rows(inspected.rows(), estimate=estimate)
        for note in inspected.notes():
            print(note)
    _end_with(inspected.failed, len(inspected.seen))


def _stop(campaign: "Campaign") -> None:
    say("\nStopping the sweeps and restoring the hosts.")
    unknown = campaign.stop()
    say(f"Stopped and restored: {', '.join(map(visible, sorted(campaign.restored))) or 'no host that was sweeping'}.")
    if unknown:
        _list_failures("NOT known to be stopped or restored (a sweep restores its host when it ends):", unknown)
    say("The measurements so far are safe on the hosts. The same command resumes the sweeps.")


def _preview(ansible: "Ansible", bundle: "PlanBundle") -> None:
    hosts = ansible.list_hosts("sweep.yml")
    print(f"Hosts ({len(hosts)}): {', '.join(map(visible, hosts))}")
    print(printable(f"\nThe plan that each would get:\n{bundle.plan_text.strip()}"))
    for name, content in bundle.files.items():
        print(printable(f"\nWith it: {name}" + (f", from {content}" if isinstance(content, Path) else "")))


def _report(collection: "Collection", selected: set[str], *, as_json: bool) -> None:
    """Write the page for all hosts in the folder. The output and exit status cover only those selected this time."""
    from lab.cluster import page
    from lab.report.as_json import document

    say("Writing the reports.")
    written, entries, failed = page.write(collection)
    entries = [entry for entry in entries if entry.name in selected]
    failed = {host: reason for host, reason in failed.items() if host in selected}
    if as_json:
        documents = {entry.name: document(entry.study, entry.study.run.name) for entry in entries}
        print_json({"hosts": documents, "failed": failed})
    elif entries:
        rows = [[visible(entry.name), entry.cpu, entry.virtualisation, entry.saved, entry.speed] for entry in entries]
        print_table(["host", "CPU", "VMs", "memory", f"speed, {entries[0].comparison}"], rows, left=range(5))
    say(f"\nThe report is {written}; each host's run and full report are beside it.")
    _end_with(failed, len(selected))


@with_ansible_options
@options.plan_flags(*FLAGS)
def sweep(
    out: Annotated[Path, text("DIR", "Gets a folder for each host, and report.html.")],
    plan_name: options.PlanName = None,
    sets: options.Sets = None,
    varies: options.Varies = None,
    as_json: options.Json = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the hosts and the plan. Contacts none.")] = False,
    _resume: Annotated[bool, typer.Option("--resume", help="The same command always resumes.", hidden=True)] = False,
    **given: Any,
) -> None:
    """Install this ksmlab on every host, run one plan on all at once, and compare them.

    The same command again collects or resumes the sweeps. Ctrl-C stops them and restores the hosts.
    """
    from lab.cluster import collection
    from lab.cluster.bundle import pack
    from lab.cluster.campaign import Campaign
    from lab.plan.flags import Flags

    flags = take_ansible_flags(given)
    bundle = pack(plan_name, Flags.of(given, sets or (), varies or ()))
    ansible = ansible_with(flags, SWEEP_FORKS)
    if dry_run:
        collection.read_ledger(out, bundle.fingerprint())
        _preview(ansible, bundle)
        return
    with collection.opened(out, bundle.fingerprint()) as runs:
        with latest_lines() as tell:
            campaign = Campaign(ansible, runs, tell)
            try:
                campaign.sweep(bundle)
            except Interrupted as interrupt:
                # A lost terminal must not stop the sweeps, which outlive a dropped connection.
                if signal.SIGHUP not in interrupt.args:
                    _stop(campaign)
                raise
        _report(runs, campaign.selected, as_json=as_json)
