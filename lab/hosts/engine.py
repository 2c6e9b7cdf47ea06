"""Run one of the lab's playbooks through ansible-runner, and hand on what happens to each host."""

import fcntl
import json
import os
import queue
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lab import interrupts, process
from lab.errors import BadInput, LabError
from lab.hosts import PLAYBOOKS, settings
from lab.hosts.events import Event, host_event


def _as_text(value: Any) -> Any:
    """Ansible would take a string among the extra variables for a template."""
    if isinstance(value, list):
        return [_as_text(one) for one in value]
    return {"__ansible_unsafe": value} if isinstance(value, str) else value


@contextmanager
def workspace() -> Iterator[Path]:
    """A private folder for one playbook. If the controller is killed, the tether removes it."""
    with tempfile.TemporaryDirectory(prefix="ksmlab-ansible-") as folder:
        yield Path(folder)


class Ansible:
    def __init__(self, flags: Sequence[str], forks: int, ask: Callable[[str], str], say: Callable[[str], None]) -> None:
        """`forks` holds unless the user has chosen a number."""
        self._config = settings.changed_config()
        self._passwords = settings.passwords(flags, self._config, ask)
        self._flags = [*([] if "DEFAULT_FORKS" in self._config else [f"--forks={forks}"]), *flags]
        self._say = say

    def _environment(self, runners: Mapping[str, str]) -> dict[str, str]:
        """The user's own, with only what carries the events. Left alone, ansible-runner turns host key checks off."""
        env = {"ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "1", "ANSIBLE_NOCOWS": "1", **os.environ}
        env |= {name: runners[name] for name in ("ANSIBLE_STDOUT_CALLBACK", "AWX_ISOLATED_DATA_DIR")}
        callbacks = [*self._config.get("DEFAULT_CALLBACK_PLUGIN_PATH", []), runners["ANSIBLE_CALLBACK_PLUGINS"]]
        # A larger result would be dropped in silence.
        return env | {"ANSIBLE_CALLBACK_PLUGINS": ":".join(callbacks), "MAX_EVENT_RES": "50000000", "NO_COLOR": "1"}

    def _runner(self, folder: Path, argv: list[str], deliver: Callable[[dict[str, Any]], None]) -> Any:
        from ansible_runner import Runner
        from ansible_runner.config.command import CommandConfig

        config = CommandConfig(private_data_dir=str(folder), fact_cache_type=None, quiet=True)
        config.prepare_run_command(sys.executable, argv)
        config.env = self._environment(config.env)
        # Given to the constructor, these would be written to disk or ignored.
        config.expect_passwords = self._passwords | config.expect_passwords
        config.suppress_output_file = True
        return Runner(config, event_handler=deliver)

    def _run(
        self,
        folder: Path,
        playbook: str,
        variables: Mapping[str, Any],
        more: Sequence[str],
        take: Callable[[Any], None],
    ) -> int:
        events: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        with interrupts.Cleanup() as cleanup:
            (folder / "variables.json").write_text(json.dumps({key: _as_text(one) for key, one in variables.items()}))
            command = [settings.program("ansible-playbook"), *self._flags, f"--extra-vars=@{folder}/variables.json"]
            tethered = [*process.python_module("lab.hosts.tether")[1:], str(folder / "tether"), *command, *more]
            runner = self._runner(folder, [*tethered, str(PLAYBOOKS / playbook)], events.put)
            # Unwinding lets go of the tether, and then waits for Ansible's end.
            thread = cleanup.enter_context(ThreadPoolExecutor(1))
            fcntl.flock(cleanup.enter_context((folder / "tether").open("wb")), fcntl.LOCK_EX)
            ending = thread.submit(runner.run)
            ending.add_done_callback(lambda _: events.put(None))
            while (event := events.get()) is not None:
                take(event)
            status: int | None = ending.result()[1]
        return 1 if status is None else status

    def play(self, folder: Path, playbook: str, variables: Mapping[str, Any], handle: Callable[[Event], None]) -> str:
        """`folder` is a workspace. Return what to say of a host that was left without an outcome."""
        said: list[str] = []
        hosts: set[str] = set()
        verbose = "--verbose" in self._flags

        def take(raw: dict[str, Any]) -> None:
            text = raw.get("stdout", "")
            if verbose and text.strip():
                self._say(text)
            if event := host_event(raw):
                # Such as a misspelt name in --limit, which would otherwise just be missing from the results.
                for line in [] if hosts or verbose else _complaints("\n".join(said)):
                    self._say(f"Ansible: {line}")
                hosts.add(event.host)
                handle(event)
            elif not raw["event"].startswith(("runner_", "playbook_")):
                said.append(text)

        status = self._run(folder, playbook, variables, (), take)
        if not hosts:
            raise _no_hosts("\n".join(said), status)
        return f"Ansible gave no result for it, and ended with status {status}\n  fix: add -v to see why"

    def list_hosts(self, playbook: str) -> list[str]:
        """As Ansible prints them, for people to read. No host is contacted."""
        said: list[str] = []
        with workspace() as folder:
            status = self._run(folder, playbook, {}, ["--list-hosts"], lambda raw: said.append(raw.get("stdout", "")))
        text = "\n".join(said).replace("\r", "")
        hosts = sorted(set(re.findall(r"^ {6}(\S.*)$", text.partition("hosts (")[2], re.MULTILINE)))
        if status != 0 or not hosts:
            raise _no_hosts(text, status)
        return hosts


def _complaints(said: str) -> list[str]:
    return list(dict.fromkeys(line for line in said.splitlines() if re.match(r"\[?(WARNING|ERROR)|.*: error: ", line)))


def _no_hosts(said: str, status: int) -> LabError:
    words = process.tail("\n".join(_complaints(said)) or said, 5)
    return BadInput(
        f"{'Ansible did not begin' if status else 'the inventory has no hosts'}:\n{words}",
        "check -i, --limit and Ansible's other options; `ansible-inventory -i INVENTORY --graph` shows what it reads",
    )
