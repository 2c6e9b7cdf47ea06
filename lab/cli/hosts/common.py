"""What the commands share: Ansible's options, which they pass on, and the list of hosts that failed."""

import getpass
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar

import typer

from lab.cli.options import text
from lab.cli.output import say
from lab.errors import BadInput
from lab.hosts.names import shown

if TYPE_CHECKING:
    from lab.hosts.engine import Ansible

Command = TypeVar("Command", bound=Callable[..., None])


class Passed(NamedTuple):
    flag: str
    short: str
    # Empty for a switch.
    metavar: str
    explanation: str

    @property
    def parameter(self) -> inspect.Parameter:
        option = text(self.metavar, self.explanation, self.flag, *filter(None, [self.short]))
        return inspect.Parameter(
            f"ansible{self.flag.replace('-', '_')}",
            inspect.Parameter.KEYWORD_ONLY,
            default=None if self.metavar else False,
            annotation=Annotated[list[str] | None, option] if self.metavar else Annotated[bool, option],
        )


_PASSED = (
    Passed("--inventory", "-i", "INVENTORY", "Ansible's inventory. May be repeated. Default: ansible.cfg's."),
    Passed("--limit", "-l", "PATTERN", "Only these of its hosts."),
    Passed("--become", "-b", "", "Become root there, with sudo unless Ansible is told otherwise."),
    Passed("--ask-become-pass", "-K", "", "Ask for the password for that."),
    Passed("--become-password-file", "", "FILE", "Read it from a file."),
    Passed("--become-method", "", "NAME", "sudo, su and so on."),
    Passed("--user", "-u", "NAME", "Log in as this user."),
    Passed("--private-key", "", "FILE", "Log in with this key."),
    Passed("--ask-pass", "-k", "", "Ask for the login's password."),
    Passed("--ssh-common-args", "", "ARGS", "More arguments for ssh, sftp and scp."),
    Passed("--timeout", "-T", "S", "How long to wait for a connection."),
    Passed("--ask-vault-pass", "-J", "", "Ask for the vault's password."),
    Passed("--vault-password-file", "", "FILE", "Read it from a file."),
    Passed("--vault-id", "", "ID", "A vault identity. May be repeated."),
    Passed("--extra-vars", "-e", "KEY=VALUE", "Set an Ansible variable. May be repeated."),
    Passed("--forks", "-f", "N", "Hosts to talk to at a time."),
    Passed("--verbose", "-v", "", "Show Ansible's own output."),
)


def with_ansible_options(more: Iterable[inspect.Parameter] = ()) -> Callable[[Command], Command]:
    """Typer reads a command's options from its signature. These take the place of its `**given`."""

    def extend(command: Command) -> Command:
        own = [one for one in inspect.signature(command).parameters.values() if one.kind is not one.VAR_KEYWORD]
        everything = [*own, *(option.parameter for option in _PASSED), *more]
        parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in everything]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {one.name: one.annotation for one in parameters}
        return command

    return extend


def take_ansible_flags(given: dict[str, Any]) -> list[str]:
    """Removes them from `given`."""
    flags = []
    for option in _PASSED:
        value = given.pop(option.parameter.name)
        flags += [f"{option.flag}={one}" for one in value or ()] if option.metavar else [option.flag] * value
    return flags


def _ask(prompt: str) -> str:
    try:
        return getpass.getpass(prompt) if sys.stdin.isatty() else input()
    except EOFError:
        raise BadInput(
            f"nobody to ask for the {prompt.removesuffix(': ')}",
            "run this in a terminal, or use --become-password-file or --vault-password-file",
        ) from None


def ansible_with(flags: list[str], forks: int) -> "Ansible":
    from lab.hosts import settings

    settings.program("ansible-playbook")
    from lab.hosts.engine import Ansible

    return Ansible(flags, forks, _ask, say)


def list_failures(heading: str, failed: Mapping[str, str]) -> None:
    say(f"\n{heading}")
    for name, reason in sorted(failed.items()):
        say(f"  {shown(name)}: " + reason.replace("\n", "\n  "))


def end_with(failed: Mapping[str, str], selected: int) -> None:
    if failed:
        list_failures(f"{len(failed)} of {selected} host{'s' * (selected > 1)} failed:", failed)
        raise typer.Exit(1)
