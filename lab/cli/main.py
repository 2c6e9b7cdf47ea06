"""The entry point, and the one place where an error becomes a message and an exit status."""

import contextlib
import errno
import io
import os
import sys
from typing import Annotated, NoReturn

import typer

from lab import __version__, interrupts
from lab.cli import host, lesson, report, sweep
from lab.cli.output import say
from lab.errors import Interrupted, LabError


def _examples(*commands: str) -> str:
    # \b keeps the help formatter from joining the lines.
    return "\b\nExamples:\n" + "\n".join(f"  {command}" for command in commands)


app = typer.Typer(
    name="ksmlab",
    help="Measure what Kernel Samepage Merging does to the speed and memory of real web VMs.",
    epilog=_examples(
        "sudo ksmlab doctor", "sudo ksmlab sweep demo", "ksmlab report recorded-sweep", "sudo ksmlab lesson pages"
    ),
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _version(asked: bool) -> None:
    if asked:
        print(f"ksmlab {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    pass


app.command(
    epilog=_examples(
        "sudo ksmlab sweep",
        "sudo ksmlab sweep --vms 1,2,4 --ksm off,merged --repeats 3 --out results/short",
        "sudo ksmlab sweep --resume --out results/short",
        "ksmlab sweep hyperthreading --dry-run",
    )
)(sweep.sweep)
app.command(epilog=_examples("ksmlab report results/short", "ksmlab report results/a results/b"))(report.report)
app.command(epilog=_examples("ksmlab export results/short > short.csv"))(report.export)
app.command(
    "import",
    epilog=_examples("ksmlab import mine.csv --out mine", "ksmlab import ab.txt --vms 4 --ksm off --out mine --append"),
)(report.import_)
app.command()(host.doctor)
app.command()(host.inspect)
app.command()(host.restore)
app.add_typer(host.image, name="image")
app.add_typer(lesson.app, name="lesson")
app.command(epilog=_examples("sudo ksmlab shell --vms 3", "sudo ksmlab shell -- virsh list"))(host.shell)


def _fail(message: str, fix: str | None, status: int) -> NoReturn:
    say(f"error: {message}" + (f"\n  fix: {fix}" if fix else ""))
    sys.exit(status)


def main() -> None:
    interrupts.install()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        try:
            app(prog_name="ksmlab")
        finally:
            with contextlib.suppress(BrokenPipeError):
                sys.stdout.flush()
    except Interrupted:
        say("\ninterrupted")
        # Not sys.exit: with the terminal gone, Python's last flush would fail and change the status.
        os._exit(Interrupted.exit_status)
    except LabError as error:
        _fail(error.message, error.fix, error.exit_status)
    except OSError as error:
        fixes = {errno.ENOSPC: "free some disk space", errno.EACCES: "check the permissions, or use sudo"}
        where = f"{error.filename}: " if error.filename else ""
        _fail(f"{where}{error.strerror or error}", fixes.get(error.errno or 0, "run `ksmlab doctor`"), 1)
