"""Keep a desktop or a laptop from suspending during a sweep."""

from collections.abc import Iterator
from contextlib import contextmanager

from lab import process

# A closed lid ignores a lock on sleep alone.
_INHIBIT = ("systemd-inhibit", "--what=sleep:handle-lid-switch", "--who=ksmlab", "--why=A sweep is measuring")


@contextmanager
def kept_awake() -> Iterator[None]:
    """Hold systemd's lock on sleep during the block. It ends with the lab too, however that ends.

    A host on which the lock cannot be had runs without it. If such a host does suspend, the measurement is invalid.
    """
    if process.which(_INHIBIT[0]) is None:
        yield
        return
    # The lock lasts as long as its command, and `cat` runs until its input closes.
    with process.running([*_INHIBIT, "cat"]):
        yield
