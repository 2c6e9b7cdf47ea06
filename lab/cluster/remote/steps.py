"""The steps of a sweep on a host. Each returns the Ansible module's result."""

import contextlib
import os
import signal
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

from lab import process
from lab.cluster.remote import require_root
from lab.cluster.remote.job import Job
from lab.control import checks
from lab.control.locks import try_lock
from lab.errors import LabError
from lab.host import cgroup
from lab.host.procfs import Identity
from lab.host.record import read_host

Result = dict[str, Any]
# A sweep gives its VMs 120 s to end.
STOP_LIMIT_S = 150


def _require_python(python: str) -> None:
    chosen = python or os.environ.get("PYTHON") or "/usr/bin/python3"
    probe = [chosen, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]
    if process.which(chosen) is None or process.attempt(probe, timeout_s=60)[0] != 0:
        raise LabError(
            f"a sweep needs Python 3.11 or later, which {chosen} is not",
            "use Debian 12, Ubuntu 24.04, Fedora or later, or name another Python as docs/hosts.md describes",
        )


def prepare(job: Job, python: str, files: list[str]) -> Result:
    """Refuse as the sweep would, but before anything is installed or copied."""
    require_root("a sweep")
    state = job.state()
    if state in ("running", "done"):
        return {"state": state}
    for name in files:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise LabError(f"ksmlab_files: {name} is not below the plan's folder", "move it there")
    host = read_host()
    checks.is_x86_64(host)
    checks.for_custody(host)
    _require_python(python)
    job.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    job.plan_folder.mkdir(exist_ok=True)
    for name in files:
        (job.plan_folder / name).parent.mkdir(parents=True, exist_ok=True)
    job.stop_request.unlink(missing_ok=True)
    return {"state": state, "changed": True}


def start(job: Job, code: bytes, python: str, plan: str) -> Result:
    """Start the daemon in a session of its own, and hand it the job's lock."""
    held = job.lock.open("ab")
    if not try_lock(held):
        held.close()
        return {"state": "running"}
    job.exit_status.unlink(missing_ok=True)
    job.code.write_bytes(code)
    begin = "import sys; sys.path.insert(0, sys.argv.pop(1)); from lab.cluster.remote.job import main; main()"
    # With sudo's variables, the sweep would give its files to the account that Ansible logged in as.
    env = {name: value for name, value in os.environ.items() if not name.startswith("SUDO_")}
    with held, job.log.open("wb") as log:
        subprocess.Popen(
            [
                *_own_scope(),
                sys.executable,
                "-I",
                "-c",
                begin,
                str(job.code),
                str(job.folder),
                str(held.fileno()),
                python,
                plan,
            ],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env={**env, "PATH": process.search_path()},
            pass_fds=[held.fileno()],
            start_new_session=True,
        )
    return {"state": "running", "changed": True}


def pack(job: Job) -> Result:
    """Archive as much of the run as there is, and say why if it is unfinished."""
    state = job.state()
    result: Result = {"state": state, "reason": "" if state == "done" else job.why_unfinished(), "archive": ""}
    if (job.run / "run.json").exists():
        with tarfile.open(job.archive, "w:gz") as archive:
            archive.add(job.run, ".")
        result["archive"] = str(job.archive)
    return result


def stop(job: Job) -> Result:
    """Signal this job's sweep and no other, and wait until it has restored the host."""
    if os.geteuid() != 0 and not job.home.exists():
        return {"state": "idle"}
    require_root("stopping a sweep")
    if not job.folder.exists():
        return {"state": "idle"}
    job.stop_request.touch()
    if not job.is_running():
        return {"state": "idle"}
    with contextlib.suppress(FileNotFoundError, ProcessLookupError, ValueError):
        pid, started = map(int, job.sweep_process.read_text().split())
        if Identity(pid, started).alive():
            os.kill(pid, signal.SIGTERM)
    process.wait_for(
        "the sweep to stop, but it is still installing or restoring",
        lambda: not job.is_running(),
        timeout_s=STOP_LIMIT_S,
        fix=f"it will measure no more; {job.log} on the host shows how far it is",
    )
    if job.state() == "failed":
        raise LabError(job.why_unfinished())
    return {"state": job.state(), "changed": True}


def take(params: dict[str, Any], code: bytes) -> Result:
    job = Job(Path(params["job"]))
    step = params["step"]
    if step == "prepare":
        return prepare(job, params["python"], params["files"])
    if step == "start":
        return start(job, code, params["python"], params["plan"])
    return {"pack": pack, "stop": stop}[step](job)


def _own_scope() -> list[str]:
    """A prefix that takes a command out of the login's scope, which KillUserProcesses=yes ends at logout."""
    return ["systemd-run", "--scope", "--quiet", "--collect", "--"] if cgroup.has_systemd() else []
