"""The row that times `hosts inspect`, with real Ansible and real sshds in network namespaces."""

import json
from functools import partial

from benchmarks.measuring import Figures, judge, side_by_side, timed
from lab import process
from lab.control import checks
from lab.host import packages
from tests.cluster.testbed import Bed, bed

FEW, MANY = 4, 20


def _inspect(made: Bed, count: int) -> Figures:
    inventory = made.inventory({f"hv{place}": host for place, host in enumerate(made.hosts[:count])})
    # Without a connection left open by the round before.
    process.wait_for("ssh's shared connections to close", lambda: not made.controller.processes(), timeout_s=60)
    figures: Figures = {}
    with timed(figures):
        printed = process.run([*made.command(), "hosts", "inspect", "-i", inventory, "--json"], timeout_s=600)
    assert len(json.loads(printed)["hosts"]) == count
    return figures | {"seconds per host": figures["seconds"] / count}


def hosts(rounds: int) -> None:
    """`hosts inspect` on 20 hosts against 4, which all share this machine's cores"""
    checks.root()
    packages.require(["ssh", "sshd"])
    with bed(MANY) as made:
        found = side_by_side({f"{count} hosts": partial(_inspect, made, count) for count in (FEW, MANY)}, rounds)
    few, many = (found[f"{count} hosts"]["seconds per host"] for count in (FEW, MANY))
    judge("time per host, 20 / 4", many / few, at_most=1.25)
