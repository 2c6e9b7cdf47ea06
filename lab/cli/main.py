"""The entry point, and the one place where an error becomes a message and an exit status."""

import atexit
import errno
import gc
import io
import logging
import os
import sys

from lab import interrupts
from lab.cli.output import reader_may_leave, say
from lab.control import libc
from lab.errors import Interrupted, LabError

_FIXES = {errno.ENOSPC: "free some disk space", errno.EACCES: "check the permissions, or run it as root"}


def _run() -> None:
    # The app is imported here, so that Ctrl-C during start-up is an interrupt like any other.
    try:
        from lab.cli.app import app
    except ModuleNotFoundError as missing:
        raise LabError(f"ksmlab is not set up: {missing}", "as root: scripts/setup.sh") from None
    try:
        app(prog_name="ksmlab")
    except SystemExit:
        # Flush now, so that a full disk under stdout is explained like any other error.
        with reader_may_leave():
            sys.stdout.flush()
        raise


def _report(error: LabError) -> int:
    say(f"error: {error.with_fix}")
    return error.exit_status


def _open_closed_streams() -> None:
    """Point a closed stream, as after `>&-`, at the null device, or the next opened file would take its place."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            stream = open(os.devnull, mode)  # noqa: PTH123, SIM115
            os.set_inheritable(stream.fileno(), True)
            setattr(sys, name, stream)


class _Say(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        say(prefix + record.getMessage())


def _spare_the_cpu() -> None:
    """Start no BLAS threads, and collect garbage rarely. The lab needs neither, and they cost 40% of a report's CPU."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def main() -> None:
    _spare_the_cpu()
    _open_closed_streams()
    logging.getLogger("lab").addHandler(_Say())
    logging.getLogger("lab").setLevel(logging.INFO)
    interrupts.install()
    if sys.platform == "linux":
        libc.opt_out_of_merging()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        _run()
    except Interrupted:
        say("\ninterrupted")
        # This avoids sys.exit: with the terminal gone, Python's last flush would fail and change the status.
        os._exit(Interrupted.exit_status)
    except LabError as error:
        sys.exit(_report(error))
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        fix = _FIXES.get(error.errno or 0, "run `ksmlab doctor`")
        sys.exit(_report(LabError(f"{where}{error.strerror or error}", fix)))
