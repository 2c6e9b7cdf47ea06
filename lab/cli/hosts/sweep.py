"""ksmlab hosts sweep"""

import inspect
import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lab.cli import options
from lab.cli import sweep as one_host
from lab.cli.hosts.common import ansible_with, list_failures, take_ansible_flags, with_ansible_options
from lab.cli.options import text
from lab.cli.output import printable, say
from lab.errors import Interrupted
from lab.hosts.names import shown

if TYPE_CHECKING:
    from lab.hosts.campaign import Campaign
    from lab.hosts.engine import Ansible
    from lab.hosts.luggage import Luggage

# Ansible starts no more workers than there are hosts.
FORKS = 256
_OWN = ("plan_name", "out", "resume", "dry_run")
_PLAN_FLAGS = [one for name, one in inspect.signature(one_host.sweep).parameters.items() if name not in _OWN]


def _watch_for_hangup() -> Callable[[], bool]:
    """A lost terminal interrupts like Ctrl-C, but it is a dropped connection, which the sweeps must outlive."""
    interrupt, heard = signal.getsignal(signal.SIGHUP), []

    def on_hangup(*details: Any) -> None:
        heard.append(True)
        assert callable(interrupt)
        interrupt(*details)

    if callable(interrupt):
        signal.signal(signal.SIGHUP, on_hangup)
    return lambda: bool(heard)


def _stop(campaign: "Campaign") -> None:
    say("\nStopping the sweeps and restoring the hosts.")
    stopped = campaign.stop()
    say(f"Stopped and restored: {', '.join(map(shown, sorted(stopped.restored))) or 'no host that was sweeping'}.")
    if stopped.unknown:
        list_failures("NOT known to be stopped or restored (a sweep restores its host when it ends):", stopped.unknown)
    say("The points measured so far are safe on the hosts. The same command resumes the sweeps.")


def _preview(ansible: "Ansible", luggage: "Luggage") -> None:
    hosts = ansible.list_hosts("sweep.yml")
    print(f"Hosts ({len(hosts)}): {', '.join(map(shown, hosts))}")
    print(printable(f"\nThe plan that each would get:\n{luggage.plan_text.strip()}"))
    for name, content in luggage.files.items():
        print(printable(f"\nWith it: {name}" + (f", from {content}" if isinstance(content, Path) else "")))


@with_ansible_options(_PLAN_FLAGS)
def sweep(
    out: Annotated[Path, text("DIR", "Gets a folder for each host, and report.html.")],
    plan_name: options.PlanName = None,
    as_json: options.Json = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the hosts and the plan. Contacts none.")] = False,
    _resume: Annotated[bool, typer.Option("--resume", help="The same command always resumes.", hidden=True)] = False,
    **given: Any,
) -> None:
    """Install this ksmlab on every host, run one plan on all at once, and compare them.

    The same command again collects or resumes the sweeps. Ctrl-C stops them and restores the hosts.
    """
    from lab.hosts.luggage import pack
    from lab.plan.layers import Flags

    flags, sets, varies = take_ansible_flags(given), given.pop("sets") or (), given.pop("varies") or ()
    luggage = pack(plan_name, Flags.of(given, sets, varies))
    ansible = ansible_with(flags, FORKS)
    from lab.cli.hosts.progress import showing
    from lab.cli.hosts.summary import summarise
    from lab.hosts import collection
    from lab.hosts.campaign import Campaign

    if dry_run:
        collection.read_ledger(out, luggage.fingerprint())
        _preview(ansible, luggage)
        return
    hung_up = _watch_for_hangup()
    with collection.opened(out, luggage.fingerprint()) as runs:
        with showing() as tell:
            campaign = Campaign(ansible, runs, tell)
            try:
                campaign.sweep(luggage)
            except Interrupted:
                if not hung_up():
                    _stop(campaign)
                raise
        summarise(runs, campaign.selected, as_json=as_json)
