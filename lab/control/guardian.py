"""The process that restores the host if the supervisor is killed.

It inherits the lock, so nobody can start in between, and it learns of the death by the end of its stdin.
"""

import signal
import sys

from lab.control import journal

if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    sys.stdout.write("ready\n")
    sys.stdout.flush()
    sys.stdin.buffer.read()
    journal.restore()
