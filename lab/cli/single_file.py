"""Where ksmlab-inspect.pyz starts. Any Python 3 can read this module, so that one that is too old is told so."""

import io
import shlex
import signal
import sys


def main() -> None:
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit(
            "error: this needs Python 3.9 or later\n  fix: install one (on RHEL 8, python39), and run it with that"
        )
    sys.dont_write_bytecode = True
    # It changes nothing, so Ctrl-C has nothing to undo and can end it at once.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")

    from lab.cli import inspect
    from lab.cli.output import say
    from lab.errors import LabError

    try:
        inspect.run(shlex.join([sys.executable, sys.argv[0]]), sys.argv[1:])
    except LabError as error:
        say(f"error: {error.with_fix}")
        sys.exit(error.exit_status)
    except OSError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
