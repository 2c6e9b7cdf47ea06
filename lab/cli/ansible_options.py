"""Ansible's own options, which the `hosts` commands pass on."""

import getpass
import inspect
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

from lab.cli import options
from lab.errors import BadInput

if TYPE_CHECKING:
    from lab.cluster.ansible import Ansible


class Passed(NamedTuple):
    """An option that is passed on to Ansible."""

    flag: str
    short: str
    # This is empty for a switch.
    metavar: str
    explanation: str

    @property
    def parameter(self) -> inspect.Parameter:
        name = f"ansible{self.flag.replace('-', '_')}"
        option = options.text(self.metavar, self.explanation, self.flag, *filter(None, [self.short]))
        if self.metavar:
            return options.parameter(name, list[str] | None, option)
        return options.parameter(name, bool, option, default=False)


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
with_ansible_options = options.with_options([option.parameter for option in _PASSED])


def take_ansible_flags(given: dict[str, Any]) -> list[str]:
    """Remove Ansible's options from `given`, and return them as flags for Ansible."""
    flags = []
    for option in _PASSED:
        value = given.pop(option.parameter.name)
        if option.metavar:
            flags += [f"{option.flag}={item}" for item in value or ()]
        elif value:
            flags.append(option.flag)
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
    from lab.cluster.ansible import Ansible

    return Ansible(flags, forks, _ask)
