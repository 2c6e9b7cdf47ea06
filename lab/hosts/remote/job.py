"""One sweep's folder on a host, and what it says of the sweep."""

import fcntl
import re
from pathlib import Path
from typing import BinaryIO

from lab.errors import Interrupted


def try_lock(path: Path) -> BinaryIO | None:
    """The file, locked until every copy of it is closed; or None if somebody has it."""
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


class Job:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.home = folder.parent.parent
        # Held for as long as the keeper or its sweep lives. The role's follow.yml reads this and the log.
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
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def status(self) -> int | None:
        text = self.exit_status.read_text() if self.exit_status.exists() else ""
        return int(text) if text else None

    def state(self) -> str:
        if self.is_running():
            return "running"
        if not self.log.exists():
            return "new"
        status = self.status()
        return "done" if status == 0 else "stopped" if status == Interrupted.exit_status else "failed"

    def why_unfinished(self) -> str:
        status = self.status()
        if status == Interrupted.exit_status:
            return "the sweep was stopped\n  fix: the same command resumes it"
        text = self.log.read_text(errors="replace")[-8000:] if self.log.exists() else ""
        errors = re.split(r"^error: ", text, flags=re.MULTILINE)[1:]
        if errors and status is not None and status > 0:
            # That advice is for somebody at the host, and names paths that only this folder has.
            return re.sub(r"then: sudo \S+ sweep --resume .*", "then run the same command again", errors[-1].strip())
        ending = "was killed, or the host restarted" if status is None or status < 0 else f"ended with status {status}"
        return f"the sweep {ending}; its log is {self.log}\n  fix: the same command resumes it"
