"""Locks on files, which the kernel lets go of however their holder ends."""

import fcntl
from typing import IO, Any


def try_lock(file: IO[Any] | int, mode: int = fcntl.LOCK_EX) -> bool:
    """Lock an open file until every copy of its descriptor is closed. Return False at once if another holds it."""
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
