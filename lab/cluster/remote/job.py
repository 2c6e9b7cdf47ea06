"""One sweep on a host: its folder, and the daemon that installs ksmlab and runs it, free of any connection."""

import fcntl
import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import BinaryIO

from lab import paths, process
from lab.control.locks import try_lock
from lab.errors import Interrupted, LabError
from lab.host import sysfs
from lab.host.procfs import Identity


class Job:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.home = folder.parent.parent
        # The lock is held while the daemon or its sweep lives. The role's collect.yml reads it and the log.
        self.lock = folder / "lock"
        self.log = folder / "log"
        self.code = folder / "ksmlab.zip"
        self.plan_folder = folder / "plan"
        self.run = folder / "run"
        self.archive = folder / "run.tar.gz"
        self.sweep_process = folder / "process"
        self.stop_request = folder / "stop"
        self.exit_status = folder / "status"

    def is_running(self) -> bool:
        if not self.lock.exists():
            return False
        with self.lock.open("rb") as file:
            return not try_lock(file, fcntl.LOCK_SH)

    def status(self) -> int | None:
        text = sysfs.text_of(self.exit_status)
        return int(text) if text else None

    def state(self) -> str:
        if self.is_running():
            return "running"
        if not self.log.exists():
            return "new"
        status = self.status()
        if status == 0:
            return "done"
        return "stopped" if status == Interrupted.exit_status else "failed"

    def why_unfinished(self) -> str:
        status = self.status()
        if status == Interrupted.exit_status:
            return "the sweep was stopped\n  fix: the same command resumes it"
        text = sysfs.text_of(self.log)[-8000:]
        errors = re.split(r"^error: ", text, flags=re.MULTILINE)[1:]
        if errors and status is not None and status > 0:
            # Replace the sweep's advice on resuming, which is for somebody who is logged in at the host.
            return re.sub(r"then: (sudo )?\S+ sweep --resume .*", "then run the same command again", errors[-1].strip())
        ending = "was killed, or the host restarted" if status is None or status < 0 else f"ended with status {status}"
        return f"the sweep {ending}; its log is {self.log}\n  fix: the same command resumes it"


_IN_USE = "in-use"


def _say(text: str) -> None:
    sys.stderr.write(f"{text}\n")
    sys.stderr.flush()


def _unpack(code: Path, version: Path) -> None:
    draft = version.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    with zipfile.ZipFile(code) as archive:
        archive.extractall(draft)
    for script in draft.glob("scripts/**/*.sh"):
        script.chmod(0o755)
    draft.rename(version)


def _set_up(version: Path, log: Path) -> None:
    """Run the set-up script, with no deadline or stop: a package manager that is cut short breaks the host."""
    with log.open("ab") as file:
        start = file.tell()
        argv = [str(version / "scripts/setup.sh"), "--no-hosts"]
        status = subprocess.call(argv, stdout=file, stderr=file, env={"PIP_NO_CACHE_DIR": "1", **os.environ})
    if status != 0:
        raise LabError(
            f"installing ksmlab failed:\n{process.tail(log.read_bytes()[start:].decode(errors='replace'), 6)}",
            f"{log} on the host has the rest. If it needs a proxy or an index of its own, set ksmlab_environment",
        )


def _remove_others(version: Path) -> None:
    """Remove the other installed versions that no daemon is using."""
    for other in set(version.parent.iterdir()) - {version}:
        with (other / _IN_USE).open("ab") as in_use:
            if try_lock(in_use):
                shutil.rmtree(other)


def _install(job: Job, *, set_up: bool) -> tuple[Path, BinaryIO]:
    """Install the job's ksmlab. Return its folder, and a lock that keeps other daemons from removing it."""
    version = job.home / "versions" / hashlib.sha256(job.code.read_bytes()).hexdigest()[:12]
    # Daemons take turns at installing, because two names in an inventory can be one machine.
    with (job.home / "install.lock").open("ab") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if not version.exists():
            _unpack(job.code, version)
        in_use = (version / _IN_USE).open("ab")
        fcntl.flock(in_use, fcntl.LOCK_SH)
        if set_up:
            _set_up(version, job.home / "setup.log")
        _remove_others(version)
    return version, in_use


def _sweep(job: Job, lock_fd: int, python: str, plan: str) -> int:
    """Install ksmlab, start or resume the sweep, and return its exit status."""
    _say("installing ksmlab")
    version, in_use = _install(job, set_up=not python)
    if job.stop_request.exists():
        return Interrupted.exit_status
    start = "import sys; sys.path.insert(0, sys.argv.pop(1)); from lab.cli.main import main; main()"
    ksmlab = [python or str(version / ".venv/bin/python"), "-I", "-c", start, str(version)]
    resume = ["--resume"] if (job.run / "run.json").exists() else []
    _say("resuming the sweep" if resume else "starting the sweep")
    with in_use:
        # If this process is killed, the sweep restores the host and ends, and keeps the job's lock until then.
        sweep = subprocess.Popen(
            ["setpriv", "--pdeathsig", "TERM", "--", *ksmlab, "sweep", "--out", str(job.run), *resume, "--", plan],
            cwd=job.plan_folder,
            env={**os.environ, "MPLCONFIGDIR": str(version / "matplotlib")},
            stdout=subprocess.DEVNULL,
            pass_fds=[lock_fd],
        )
        job.sweep_process.write_text(f"{sweep.pid} {Identity.of(sweep.pid).started}")
        # A stop that came just now found no process to signal.
        if job.stop_request.exists():
            sweep.terminate()
        status = sweep.wait()
        if status < 0 and paths.JOURNAL.exists():
            # This waits for the guardian, so that the job does not look over before the host is restored.
            subprocess.call([*ksmlab, "restore"])
    return Interrupted.exit_status if status == -signal.SIGTERM else status


def main() -> None:
    folder, lock_fd, python, plan = sys.argv[1:]
    job = Job(Path(folder))
    os.umask(0o022)
    try:
        status = _sweep(job, int(lock_fd), python, plan)
    except LabError as error:
        _say(f"error: {error.with_fix}")
        status = error.exit_status
    except OSError as error:
        _say(f"error: {error}\n  fix: mend that on the host, then run the same command again")
        status = 1
    job.exit_status.write_text(str(status))
    if status == 0:
        # Remove what only a resume would need: a disk is large, and user data can be secret.
        shutil.rmtree(job.plan_folder)
        job.code.unlink()
