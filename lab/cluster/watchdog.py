"""Run a command for as long as the controller wants it. Usage: python -m lab.cluster.watchdog LOCK COMMAND...

ansible-runner ends Ansible with SIGKILL, which leaves its workers running, and does nothing if the controller is
killed. So the controller holds a lock, and when it lets go, for whatever reason, Ansible gets its Ctrl-C.
"""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

GRACE_S = 10


def _end_when_released(lock: Path, child: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(FileNotFoundError), lock.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        child.send_signal(number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(GRACE_S)


if __name__ == "__main__":
    lock = Path(sys.argv[1])
    controller = os.getppid()
    ansible = subprocess.Popen(sys.argv[2:])
    threading.Thread(target=_end_when_released, args=(lock, ansible), daemon=True).start()
    status = ansible.wait()
    if os.getppid() != controller:
        # The controller was killed, so remove its workspace, which holds the plan and a copy of the environment.
        shutil.rmtree(lock.parent, ignore_errors=True)
    sys.exit(status)
