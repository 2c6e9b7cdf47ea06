"""Run the user's command inside a live lab."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from lab import process
from lab.control.custody import Custody
from lab.errors import BadInput
from lab.fleet.pools import Fleet
from lab.host.ksm import SCAN
from lab.plan.experiment import Experiment
from lab.plan.factors import FACTORS, Scope
from lab.plan.flags import Flags

# Besides the factors, these keys shape a fleet or its boot. All others say how a sweep loads and measures one.
_FLEET_KEYS = (
    "accel port path user_data firmware interface mirror gpg_key guest_warmup_requests stall_seconds"
    " settle_limit_seconds boot_timeout_seconds kvm_probe_seconds"
)


def refuse_idle_keys(experiment: Experiment, sets: Sequence[str]) -> None:
    """A key that would change nothing in a shell is an error, lest someone believes that it did."""
    state, *other_states = experiment.plan.states.values()
    if other_states or experiment.settings[1:]:
        raise BadInput("a shell has one fleet in one state, so it compares nothing", "give each key one value")
    treatment = state.treatment
    for key in Flags.of({}, sets).values:
        scope = FACTORS[key].scope if key in FACTORS else Scope.LOAD
        if scope is Scope.LOAD and key not in _FLEET_KEYS.split():
            raise BadInput(
                f"--set {key}: that key says how a sweep loads and measures the VMs, and a shell does neither",
                "leave it out; inside, your own command makes the load, as in: ab -n 200 -c 8 $LAB_URL",
            )
        if scope is Scope.STATE and not (treatment.scans if FACTORS[key].needs_scanning else treatment.merges):
            raise BadInput(f"--set {key}: it does nothing in the state {state}", "add --ksm scanning, or leave it out")


def _take_terminal_back() -> None:
    """A shell in the sandbox cannot hand the terminal back: it cannot see the process group that had it."""
    previous = signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    with contextlib.suppress(OSError):
        os.tcsetpgrp(sys.stdin.fileno(), os.getpgrp())
    signal.signal(signal.SIGTTOU, previous)


def resolve(command: Sequence[str]) -> list[str]:
    """Return the command to run, which is a shell if the user gave none."""
    if not command:
        return ["bash", "--norc"] if process.which("bash") else ["sh"]
    if process.which(command[0]) is None:
        raise BadInput(f"{command[0]}: no such command", "check its spelling, or install it")
    return list(command)


def run_inside(custody: Custody, fleet: Fleet, command: Sequence[str]) -> int:
    """Run the command in the fleet's sandbox, and return its exit status. It has no deadline: the user ends it."""
    env = {
        "LAB_URL": fleet.url(),
        "LIBVIRT_DEFAULT_URI": "qemu:///system",
        "PS1": r"(ksmlab) \W # ",
        "LC_ALL": os.environ.get("LC_ALL", ""),
        "no_proxy": "*",
    }
    had_terminal = False
    with contextlib.suppress(OSError, ValueError):
        had_terminal = os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    # The command starts in the working folder, as seen through the sandbox's own mounts.
    folder = fleet.box.path(str(Path.cwd()))
    argv = [*fleet.box.enter(mounts=True), f"--wd={folder if folder.is_dir() else fleet.box.path('/')}", "--", *command]
    child = process.spawn(argv, env=env, stdin=None, start_new_session=False)
    watch_newcomers = custody.newcomer_watch()
    try:
        while (status := child.poll()) is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(timeout=1)
            if custody.ksm.read("run") == SCAN:
                watch_newcomers()
    finally:
        child.kill()
        child.wait()
        if had_terminal:
            _take_terminal_back()
    return status if status >= 0 else 128 - status
