"""Where Ansible is, and what the user's own configuration says, as Ansible itself reads it."""

import importlib.util
import json
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Sequence
from typing import Any

from lab import paths, process
from lab.errors import BadInput, LabError

Config = dict[str, Any]


def program(name: str) -> str:
    if sys.platform == "win32":
        raise LabError("Ansible does not run on Windows", "use WSL")
    found = shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)
    if found is None or not all(importlib.util.find_spec(module) for module in ("ansible", "ansible_runner")):
        in_checkout = paths.PACKAGE.parent == paths.DATA
        raise LabError(
            "`hosts` needs Ansible, which is an optional extra and is not installed",
            "scripts/setup.sh --venv-only" if in_checkout else "in a clone: pipx install --force '.[hosts]'",
        )
    return found


def changed_config() -> Config:
    """What ansible.cfg and the environment set."""
    argv = [program("ansible-config"), "dump", "--only-changed", "--format=json"]
    # Not through lab.process: Ansible needs the user's locale, and the controller need not be Linux.
    try:
        done = subprocess.run(argv, input="", capture_output=True, text=True, errors="replace", timeout=120)
        return {one["name"]: one["value"] for one in json.loads(done.stdout) if "name" in one}
    except subprocess.TimeoutExpired:
        raise LabError("ansible-config did not end in 120 s", "run `ansible-config dump` to see why") from None
    except ValueError:
        raise BadInput(
            f"Ansible cannot start:\n{process.tail(done.stderr, 6)}", "correct its configuration, or the locale"
        ) from None


def passwords(flags: Sequence[str], config: Config, ask: Callable[[str], str]) -> dict[re.Pattern[str], str]:
    """The answer to each prompt that Ansible will show. They are asked for once, so that Ctrl-C need not ask again."""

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
