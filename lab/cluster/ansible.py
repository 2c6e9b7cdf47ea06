"""Run the lab's playbooks through ansible-runner, with the user's own configuration, and follow each host."""

import fcntl
import importlib.util
import json
import logging
import os
import queue
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from lab import interrupts, paths, process
from lab.cluster import PLAYBOOKS
from lab.errors import BadInput, LabError

log = logging.getLogger(__name__)
Config = dict[str, Any]


def program(name: str) -> str:
    """Find one of Ansible's programs, preferring the one that was installed with ksmlab."""
    if sys.platform == "win32":
        raise LabError("Ansible does not run on Windows", "use WSL")
    path = shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)
    if path is None or not all(importlib.util.find_spec(module) for module in ("ansible", "ansible_runner")):
        in_checkout = paths.PACKAGE.parent == paths.DATA
        raise LabError(
            "`hosts` needs Ansible, which is an optional extra and is not installed",
            "scripts/setup.sh --venv-only" if in_checkout else "in a clone: pipx install --force '.[hosts]'",
        )
    return path


def changed_config() -> Config:
    """What ansible.cfg and the environment set."""
    argv = [program("ansible-config"), "dump", "--only-changed", "--format=json"]
    # This avoids lab.process, because Ansible needs the user's locale, and the controller need not be Linux.
    try:
        done = subprocess.run(argv, input="", capture_output=True, text=True, errors="replace", timeout=120)
        return {option["name"]: option["value"] for option in json.loads(done.stdout) if "name" in option}
    except subprocess.TimeoutExpired:
        raise LabError("ansible-config did not end in 120 s", "run `ansible-config dump` to see why") from None
    except ValueError:
        raise BadInput(
            f"Ansible cannot start:\n{process.tail(done.stderr, 6)}", "correct its configuration, or the locale"
        ) from None


def passwords(flags: Sequence[str], config: Config, ask: Callable[[str], str]) -> dict[re.Pattern[str], str]:
    """Ask for each password that Ansible will want, and key it by the pattern of Ansible's prompt.

    They are asked for once, so that stopping the sweeps after Ctrl-C need not ask again.
    """

    def wanted(flag: str, key: str) -> bool:
        return flag in flags or bool(config.get(key))

    vault_ids = [flag.removeprefix("--vault-id=") for flag in flags if flag.startswith("--vault-id=")]
    prompts = {}
    for vault_id in [*config.get("DEFAULT_VAULT_IDENTITY_LIST", []), *vault_ids]:
        label, _, source = vault_id.rpartition("@")
        if source == "prompt":
            prompt = f"Vault password ({label or config.get('DEFAULT_VAULT_IDENTITY', 'default')}): "
            prompts[prompt] = re.escape(prompt)
    if wanted("--ask-vault-pass", "DEFAULT_ASK_VAULT_PASS"):
        prompts["Vault password: "] = "Vault password: "
    if wanted("--ask-pass", "DEFAULT_ASK_PASS"):
        prompts["SSH password: "] = "SSH password: "
    if wanted("--ask-become-pass", "DEFAULT_BECOME_ASK_PASS"):
        prompts["BECOME password: "] = r"[A-Z._]+ password(\[defaults to SSH password\])?: "
    return {re.compile(rf"{pattern}\Z"): ask(prompt) for prompt, pattern in prompts.items()}


class EventKind(StrEnum):
    """The events that concern one host, under ansible-runner's names."""

    BEGAN = "runner_on_start"
    OK = "runner_on_ok"
    RETRY = "runner_retry"
    SKIPPED = "runner_on_skipped"
    FAILED = "runner_on_failed"
    UNREACHABLE = "runner_on_unreachable"


class Event(NamedTuple):
    host: str
    kind: EventKind
    # This is the task's module, without its collection.
    action: str
    result: dict[str, Any]

    @property
    def is_failure(self) -> bool:
        return self.kind in (EventKind.FAILED, EventKind.UNREACHABLE)

    @property
    def is_silence(self) -> bool:
        """Whether the host gave no answer, as opposed to answering with a failure."""
        return self.kind is EventKind.UNREACHABLE or "timedout" in self.result

    @property
    def reason(self) -> str:
        """Explain the failure to the user, with a fix where the cause is a known one."""
        items = [item for item in self.result.get("results", []) if item.get("failed") or item.get("unreachable")]
        result = items[0] if items else self.result
        message = str(result.get("msg") or result.get("censored") or "").strip().removeprefix("Task failed: ")
        one_line = " ".join(message.split())[:600]
        if re.search("privilege escalation prompt|become success or become password prompt", message):
            return (
                f"{one_line}\n  fix: give the password with -K. Ansible does not know the prompt"
                " of sudo-rs (Ubuntu 25.10 and later): there, set ansible_become_exe=sudo.ws"
            )
        if self.is_silence:
            return f"unreachable: {one_line}"
        # A missing Python or a refusing sudo explains itself only in what the module printed.
        printed = "\n".join(str(result.get(key) or "") for key in ("module_stderr", "module_stdout", "stdout"))
        output = printed.split()
        explanation = message[:2000] + (f": {' '.join(output)[-300:]}" if output else "")
        if "fix:" in message:
            return explanation
        if re.search("deserialization failed|interpreter .* not found|requires Python|SyntaxError", explanation):
            last_line = (printed.strip() or message).splitlines()[-1].strip()
            return (
                f"its Python cannot run the lab, which needs Linux with Python 3.9 or later: {last_line[:200]}\n"
                "  fix: install a newer item (on RHEL 8, python39), and set ansible_python_interpreter"
            )
        return explanation


def host_event(raw: dict[str, Any]) -> Event | None:
    data = raw.get("event_data", {})
    if raw["event"] not in list(EventKind) or "host" not in data:
        return None
    action = str(data.get("task_action")).rpartition(".")[2]
    return Event(str(data["host"]), EventKind(raw["event"]), action, data.get("res") or {})


def _as_text(value: Any) -> Any:
    """Mark strings as plain text, because Ansible takes a string among the extra variables for a template."""
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    return {"__ansible_unsafe": value} if isinstance(value, str) else value


@contextmanager
def workspace() -> Iterator[Path]:
    """A private folder for one playbook. If the controller is killed, the watchdog removes it."""
    with tempfile.TemporaryDirectory(prefix="ksmlab-ansible-") as folder:
        yield Path(folder)


class Ansible:
    def __init__(self, flags: Sequence[str], forks: int, ask: Callable[[str], str]) -> None:
        """`forks` is used only if the user has not chosen a number. `ask` gets a password from the user."""
        self._config = changed_config()
        self._passwords = passwords(flags, self._config, ask)
        self._flags = list(flags)
        if "DEFAULT_FORKS" not in self._config:
            # It goes first, so that the user's own --forks overrides it.
            self._flags.insert(0, f"--forks={forks}")

    def _environment(self, runner_env: Mapping[str, str]) -> dict[str, str]:
        """The user's environment, plus only those of ansible-runner's variables that carry the events.

        Its other variables would turn off the checking of host keys.
        """
        env = {"ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "1", "ANSIBLE_NOCOWS": "1", **os.environ}
        env |= {name: runner_env[name] for name in ("ANSIBLE_STDOUT_CALLBACK", "AWX_ISOLATED_DATA_DIR")}
        callbacks = [*self._config.get("DEFAULT_CALLBACK_PLUGIN_PATH", []), runner_env["ANSIBLE_CALLBACK_PLUGINS"]]
        # ansible-runner silently drops a result that is larger than MAX_EVENT_RES.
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
        more_flags: Sequence[str],
        take: Callable[[Any], None],
    ) -> int:
        """Run a playbook under the watchdog, hand each event to `take` in this thread, and return the exit status."""
        events: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        with interrupts.Cleanup() as cleanup:
            as_text = {key: _as_text(value) for key, value in variables.items()}
            (folder / "variables.json").write_text(json.dumps(as_text))
            command = [program("ansible-playbook"), *self._flags, f"--extra-vars=@{folder}/variables.json"]
            command += more_flags
            watched = [*process.python_module("lab.cluster.watchdog")[1:], str(folder / "watchdog"), *command]
            log.debug("%s", shlex.join([*command, playbook]))
            runner = self._runner(folder, [*watched, str(PLAYBOOKS / playbook)], events.put)
            # The order matters: clean-up first releases the lock, which ends Ansible, and then waits for the thread.
            thread = cleanup.enter_context(ThreadPoolExecutor(1))
            fcntl.flock(cleanup.enter_context((folder / "watchdog").open("wb")), fcntl.LOCK_EX)
            ending = thread.submit(runner.run)
            ending.add_done_callback(lambda _: events.put(None))
            while (event := events.get()) is not None:
                take(event)
            status: int | None = ending.result()[1]
        return 1 if status is None else status

    def play(self, folder: Path, playbook: str, variables: Mapping[str, Any], handle: Callable[[Event], None]) -> str:
        """Run a playbook in the workspace `folder`. Return the reason to give for a host left without an outcome."""
        printed: list[str] = []
        hosts: set[str] = set()
        verbose = "--verbose" in self._flags

        def take(raw: dict[str, Any]) -> None:
            text = raw.get("stdout", "")
            if verbose and text.strip():
                log.info(text)
            if event := host_event(raw):
                # Show Ansible's early warnings once. A name misspelt in --limit would otherwise just be missing.
                if not hosts and not verbose:
                    for line in _complaints("\n".join(printed)):
                        log.info(f"Ansible: {line}")
                hosts.add(event.host)
                handle(event)
            elif not raw["event"].startswith(("runner_", "playbook_")):
                printed.append(text)

        status = self._run(folder, playbook, variables, (), take)
        if not hosts:
            raise _no_hosts("\n".join(printed), status)
        return f"Ansible gave no result for it, and ended with status {status}\n  fix: add -v to see why"

    def list_hosts(self, playbook: str) -> list[str]:
        """List the selected hosts as Ansible prints them, for people to read. No host is contacted."""
        events: list[dict[str, Any]] = []
        with workspace() as folder:
            status = self._run(folder, playbook, {}, ["--list-hosts"], events.append)
        text = "\n".join(raw.get("stdout", "") for raw in events).replace("\r", "")
        hosts = sorted(set(re.findall(r"^ {6}(\S.*)$", text.partition("hosts (")[2], re.MULTILINE)))
        if status != 0 or not hosts:
            raise _no_hosts(text, status)
        return hosts


def _complaints(printed: str) -> list[str]:
    """Pick Ansible's warnings and errors out of what it printed, each once."""
    return [line for line in dict.fromkeys(printed.splitlines()) if re.match(r"\[?(WARNING|ERROR)|.*: error: ", line)]


def _no_hosts(printed: str, status: int) -> LabError:
    words = process.tail("\n".join(_complaints(printed)) or printed, 5)
    cause = "Ansible did not begin" if status else "the inventory has no hosts"
    return BadInput(
        f"{cause}:\n{words}",
        "check -i, --limit and Ansible's other options; `ansible-inventory -i INVENTORY --graph` shows what it reads",
    )
