"""ksmlab hosts inspect"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from lab.cli import options
from lab.cli.console import print_table
from lab.cli.hosts.common import ansible_with, end_with, take_ansible_flags, with_ansible_options
from lab.cli.output import print_json
from lab.hosts.names import shown

if TYPE_CHECKING:
    from lab.hosts.inspection import Figures, Row

FORKS = 32


def _cells(figures: "Figures", columns: int) -> list[str]:
    return ["?" if figure is None else f"{figure:,.0f}" for figure in figures[:columns]]


def print_rows(rows: list["Row"], *, estimate: bool) -> None:
    from lab.hosts.inspection import totals

    titles = ["VMs", "RAM", "VMs hold", "saved now", *["possible", "to gain"] * estimate]
    machines = sum(row.same_as is None for row in rows)
    body = [[shown(row.name) + " *" * bool(row.same_as), row.state, *_cells(row.figures, len(titles))] for row in rows]
    total = ["total", f"{machines} machine{'s' * (machines > 1)}", *_cells(totals(rows), len(titles))]
    print_table(["host", "KSM", *titles], [*body, total], left=(0, 1))
    if estimate:
        print("\nMemory is in MiB. `possible` includes what is saved now.")
    else:
        print("\nMemory is in MiB. The order is by what the VMs hold; --estimate predicts the gain.")
    for row in rows:
        if row.same_as:
            print(f"* {shown(row.name)} shares one kernel with {shown(row.same_as)}, so the total counts it once.")
    if any(row.figures.vms is None for row in rows):
        print("? Other users' VMs can be seen only as root: add --become.")


@with_ansible_options()
def inspect(
    estimate: Annotated[bool, typer.Option("--estimate", help="Predict the saving. Needs root there.")] = False,
    as_json: options.Json = False,
    **given: Any,
) -> None:
    """Show KSM on every host, sorted by what is to gain. Installs nothing, changes nothing and leaves nothing."""
    ansible = ansible_with(take_ansible_flags(given), FORKS)
    from lab.hosts import inspection

    found = inspection.inspect(ansible, estimate=estimate)
    if as_json:
        print_json(found.to_json())
    elif found.hosts:
        print_rows(found.rows(), estimate=estimate)
        for note in found.notes():
            print(note)
    end_with(found.failed, len(found.seen))
