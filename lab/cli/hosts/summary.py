"""The end of `hosts sweep`: each host's report, the page for all of them, and the table."""

import contextlib
import io
import json

from lab.cli.console import print_table
from lab.cli.hosts.common import end_with
from lab.cli.output import print_json, say
from lab.cli.report import show
from lab.errors import LabError
from lab.hosts import page
from lab.hosts.campaign import NOT_COLLECTED
from lab.hosts.collection import Collection
from lab.hosts.names import shown
from lab.results.run import Run


def _entry(collection: Collection, host: str) -> page.Entry:
    """Through `report` itself, so that the page and the JSON are exactly that command's."""
    run, printed = Run.open(collection.folder_of(host)), io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(io.StringIO()):
        show([run], run.folder, as_json=True)
    return page.Entry(host, run.info, json.loads(printed.getvalue()))


def summarise(collection: Collection, selected: set[str], *, as_json: bool) -> None:
    """The page has every host that the folder knows; the output and the exit status only those selected this time."""
    say("Writing the reports.")
    entries, failed = [], {}
    for host, reason in sorted(collection.ledger.hosts.items()):
        try:
            entry = _entry(collection, host) if collection.has_run(host) else None
        except LabError as error:
            entry, reason = None, reason or f"{error.message}\n  fix: {error.fix}"
        if entry and reason is None:
            entries.append(entry)
        else:
            failed[host] = reason or NOT_COLLECTED
    written = page.write(collection.folder, entries, failed)
    entries = [entry for entry in entries if entry.name in selected]
    failed = {host: reason for host, reason in failed.items() if host in selected}
    if as_json:
        print_json({"hosts": {entry.name: entry.report for entry in entries}, "failed": failed})
    elif entries:
        rows = [[shown(one.name), one.cpu, one.guests, one.saved, one.speed] for one in entries]
        print_table(["host", "CPU", "guests", "RAM saved", f"speed, {entries[0].comparison}"], rows, left=range(5))
    say(f"\nThe report is {written}; each host's run and full report are beside it.")
    end_with(failed, len(selected))
