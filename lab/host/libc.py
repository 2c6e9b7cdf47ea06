"""The system calls that Python's standard library lacks."""

import contextlib
import ctypes
import os

_PR_SET_CHILD_SUBREAPER, _PR_SET_THP_DISABLE, _PR_SET_MEMORY_MERGE = 36, 41, 67
_CLONE_NEWNET = 0x40000000


def _call(function: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*map(ctypes.c_ulong, arguments)) != 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def allow_huge_pages(allowed: bool) -> None:
    """For this process and the children that it starts from now on. It changes nothing for the rest of the host."""
    _call("prctl", _PR_SET_THP_DISABLE, int(not allowed), 0, 0, 0)


def opt_out_of_merging() -> None:
    """Undo an inherited MemoryKSM=, which would make all of this process and its children mergeable."""
    # A kernel that refuses the call has no such setting to inherit.
    with contextlib.suppress(OSError):
        _call("prctl", _PR_SET_MEMORY_MERGE, 0, 0, 0, 0)


def adopt_orphans() -> None:
    """A descendant whose parent dies becomes this process's child, and not that of the host's PID 1."""
    _call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def enter_network(namespace_fd: int) -> None:
    """For the calling thread alone."""
    _call("setns", namespace_fd, _CLONE_NEWNET)
