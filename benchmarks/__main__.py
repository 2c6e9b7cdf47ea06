"""Usage: sudo .venv/bin/python -m benchmarks [--rounds N] [ROW...]"""

import argparse
import sys

from benchmarks import estimate, hosts, measuring, merging, pairing, single_file, sweeps
from lab import interrupts
from lab.control import libc
from lab.errors import Interrupted, LabError, nearest
from lab.host.record import current_host

ROWS = {
    "curve": sweeps.curve,
    "report": sweeps.report,
    "overhead": sweeps.overhead,
    "merge": merging.merge,
    "twins": pairing.twins,
    "scale": sweeps.scale,
    "estimate": estimate.estimate,
    "inspect": single_file.inspect,
    "footprint": sweeps.footprint,
    "hosts": hosts.hosts,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: all of {', '.join(ROWS)}")
    parser.add_argument("--rounds", type=int, default=2, help="how often each side is measured (default 2)")
    asked = parser.parse_args()
    for row in set(asked.rows) - ROWS.keys():
        parser.error(f"no row '{row}'; {nearest(row, ROWS)}")
    interrupts.install()
    libc.opt_out_of_merging()
    host = current_host().facts_for()
    print(f"{host['cpu']}, {host['cores']} cores, Linux {host['kernel']}. Figures are: median [least, most].")
    try:
        for row in asked.rows or ROWS:
            print(f"\n== {row}: {ROWS[row].__doc__}", flush=True)
            ROWS[row](max(1, asked.rounds))
    except LabError as error:
        sys.exit(f"error: {error}\n  fix: {error.fix}")
    except Interrupted:
        sys.exit(Interrupted.exit_status)
    if measuring.missed:
        sys.exit(f"\nMISSED: {'; '.join(measuring.missed)}")


if __name__ == "__main__":
    main()
