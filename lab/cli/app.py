"""The commands, gathered under one name."""

import logging
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from lab import __version__
from lab.cli import footprint, host, hosts, importing, inspect, lesson, listing, plot, report, sweep
from lab.cli.output import own_command
from lab.errors import BadInput
from lab.plan.model import OTHER_NAMES
from lab.words import flag_for


class _TakesAPlan(TyperCommand):
    """A command that knows what people call a plan's key by mistake, such as --ram for --memory, and says so."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        unknown = {word.partition("=")[0] for word in args}
        for parameter in self.params:
            unknown -= set(parameter.opts)
        for other, key in OTHER_NAMES.items():
            if flag_for(other) in unknown:
                raise BadInput(f"there is no flag {flag_for(other)}", f"did you mean {flag_for(key)}?")
        return super().parse_args(ctx, args)


def _examples(*commands: str) -> str:
    # \b keeps the help formatter from joining the lines.
    return "\b\nExamples:\n" + "\n".join(f"  {command}" for command in commands)


app = typer.Typer(
    name="ksmlab",
    help="Measure what Kernel Samepage Merging does to the speed and memory of real web VMs.",
    epilog=_examples(
        "sudo ksmlab sweep curve", "ksmlab plot latest --out slide.png", "ksmlab report recorded-sweep", "ksmlab list"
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
    debug: Annotated[bool, typer.Option("--debug", help="Show each command that is run.")] = False,
) -> None:
    if debug:
        logging.getLogger("lab").setLevel(logging.DEBUG)


app.command(
    cls=_TakesAPlan,
    epilog=_examples(
        "sudo ksmlab sweep curve --minutes 30",
        "sudo ksmlab sweep --vms 1,2,4 --ksm off,on --repeats 3 --out results/short",
        "sudo ksmlab sweep --vms 1,3 --vary kernel_args=,nokaslr --vary memory=192,256 --set attempts=5",
        "sudo ksmlab sweep --resume --out results/short --repeats 6",
        "ksmlab sweep hyperthreading --dry-run",
    ),
)(sweep.sweep)
app.command(epilog=_examples("ksmlab report results/short", "ksmlab report results/a results/b"))(report.report)
app.command(
    epilog=_examples("ksmlab plot latest --out slide.png", "ksmlab plot a b --out ab.pdf --size column --show ratio")
)(plot.plot)
app.command("list")(listing.list_)
app.command(epilog=_examples("ksmlab export results/short > short.csv"))(report.export)
app.command(
    "import",
    epilog=_examples("ksmlab import mine.csv --out mine", "ksmlab import ab.txt --vms 4 --ksm off --out mine --append"),
)(importing.import_)
app.command()(host.doctor)


@app.command("inspect", help=inspect.SUMMARY, add_help_option=False, context_settings={"ignore_unknown_options": True})
def _inspect(words: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Hand the flags to the parser that the single file uses too."""
    inspect.run(f"{own_command()} inspect", words or [])


app.command()(host.restore)
app.add_typer(host.image, name="image")
app.add_typer(
    footprint.app,
    name="footprint",
    epilog=_examples("ksmlab footprint show", "sudo ksmlab footprint trace --workload php --out results/php"),
)
app.add_typer(lesson.app, name="lesson")
app.command(epilog=_examples("sudo ksmlab shell --vms 3", "sudo ksmlab shell -- virsh list"))(host.shell)

hosts_app = typer.Typer(help="Inspect or sweep many hosts at once, through Ansible.", no_args_is_help=True)
hosts_app.command(epilog=_examples("ksmlab hosts inspect -i hosts.ini --become --estimate"))(hosts.inspect)
hosts_app.command(
    cls=_TakesAPlan, epilog=_examples("ksmlab hosts sweep verdict -i spare.ini --become --out results/cpus")
)(hosts.sweep)
hosts_app.command()(hosts.playbooks)
app.add_typer(hosts_app, name="hosts")
