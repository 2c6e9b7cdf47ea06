"""ksmlab inspect"""

from lab.cli import options
from lab.cli.console import print_table
from lab.cli.output import print_json, printable
from lab.host import checks


def inspect(as_json: options.Json = False) -> None:
    """Show KSM on a live host: its state, who manages it, and what each VM shares. Only reads."""
    checks.linux()
    from lab.host.survey import survey

    found = survey()
    if as_json:
        print_json(found)
        return
    cpu = found["ksmd_cpu_percent"]
    print(f"KSM is {found['state']}; ksmd's CPU: {'not available' if cpu is None else f'{cpu}% of one'}")
    print(printable(f"Managed by: {'; '.join(found['managers']) or 'nothing that the lab knows of'}"))
    for title, values in (("Settings", found["settings"]), ("Counters", found["counters"])):
        print(f"{title}:")
        for name, value in values.items():
            print(f"  {name:<27}{'not available' if value is None else value}")
    print()
    if found["processes"]:
        rows = [
            [p["name"], "VM" if p["vm"] else "other", str(p["pid"])]
            + [f"{mib:,.1f}" for mib in (p["resident_mib"], p["pss_mib"], p["saved_mib"])]
            for p in found["processes"]
        ]
        print_table(["name", "kind", "pid", "resident MiB", "Pss MiB", "saved MiB"], rows, left=(0, 1))
    if not found["all_processes_visible"]:
        print("Other users' VMs are not shown: that needs sudo.")
    elif not found["processes"]:
        print("No process has mergeable memory.")
    print(
        f"Unmerging would need up to {found['unmerge_needs_mib']:,.0f} MiB; {found['available_mib']:,} MiB are"
        " available."
    )
