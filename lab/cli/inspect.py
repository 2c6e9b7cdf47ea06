"""ksmlab inspect. The single file runs this too, so it needs only the standard library of Python 3.9."""

from __future__ import annotations

import argparse
import contextlib
import shlex
import shutil
import sys
import textwrap
from collections.abc import Sequence
from typing import NoReturn

from lab import __version__
from lab.cli.output import as_root, print_bytes, print_json, reader_may_leave
from lab.errors import BadInput, LabError
from lab.inspect import estimate
from lab.inspect.answer import five_lines
from lab.inspect.details import details
from lab.inspect.prometheus import exposition
from lab.inspect.survey import survey
from lab.words import visible

SUMMARY = "Show KSM on a live host: its state, who manages it, and what each VM shares or could share. Only reads."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(message, f"see {self.prog} --help")


def _parse(program: str, words: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(program, description=SUMMARY, epilog=f"This is ksmlab {__version__}.", allow_abbrev=False)
    parser.add_argument("--estimate", action="store_true", help="Read the VMs' memory and advise on KSM. Needs root.")
    parser.add_argument("--full", action="store_true", help="Add the details to the estimate's five lines.")
    parser.add_argument(
        "--only", action="append", metavar="GLOB", help="Estimate among the VMs of such a name alone. May be repeated."
    )
    parser.add_argument("--jobs", type=int, metavar="N", help="Workers that read. Default: a quarter of the CPUs.")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="Print JSON.")
    formats.add_argument("--prometheus", action="store_true", help="Print metrics for node_exporter.")
    flags = parser.parse_args(words)
    if flags.jobs is not None and not 1 <= flags.jobs <= estimate.MOST_JOBS:
        raise BadInput(f"--jobs cannot be {flags.jobs}", f"give a number from 1 to {estimate.MOST_JOBS}")
    if (flags.only or flags.jobs) and not flags.estimate:
        raise BadInput("--only and --jobs apply to an estimate", "add --estimate")
    return flags


def _show_progress(done_mib: float, total_mib: float) -> None:
    """Each line overwrites the one before, and the last wipes it out."""
    text = f"Reading memory: {done_mib / total_mib:.0%}" if done_mib < total_mib else ""
    with contextlib.suppress(OSError):
        print(f"{text:<20}", end="\r", file=sys.stderr, flush=True)


def _print_lines(lines: Sequence[str]) -> None:
    """On a terminal, break prose between words. A row of a table, or a command to copy, must stay in one piece."""
    with reader_may_leave():
        for line in map(visible, lines):
            if sys.stdout.isatty() and not line.startswith((" ", "Next:", "Speed:")):
                line = textwrap.fill(line, shutil.get_terminal_size().columns, subsequent_indent="  ")
            print(line)


def run(program: str, words: Sequence[str]) -> None:
    """`program` is what the user typed before the flags, which are the `words`."""
    flags = _parse(program, words)
    if sys.platform != "linux":
        raise LabError("this needs Linux", "run it on the host where the VMs run")
    progress = _show_progress if sys.stderr.isatty() else None
    result = survey(flags.estimate, progress, flags.only or (), flags.jobs)
    if flags.json:
        print_json(result)
    elif flags.prometheus:
        print_bytes(exposition(result))
    elif not flags.estimate:
        _print_lines(details(result))
    elif flags.full:
        _print_lines(five_lines(result, "see below.") + details(result))
    else:
        _print_lines(five_lines(result, f"{as_root()}{program} {shlex.join(words)} --full"))
