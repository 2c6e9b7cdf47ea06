"""The system calls that Python's standard library lacks."""

import contextlib
import ctypes
import os
import struct

_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_THP_DISABLE = 41
_PR_SET_MEMORY_MERGE = 67
_CLONE_FS = 0x200
_CLONE_NEWNS = 0x20000
_CLONE_NEWNET = 0x40000000
# By number, since glibc has these only from 2.36 on.
_OPEN_TREE = 428
_MOVE_MOUNT = 429
_MOUNT_SETATTR = 442
_AT_FDCWD = -100
_AT_EMPTY_PATH = 0x1000
_OPEN_TREE_CLONE = 1
_MOVE_MOUNT_F_EMPTY_PATH = 4
_MOUNT_ATTR_RDONLY = 1
_MOUNT_ATTR_IDMAP = 0x100000
_MS_PRIVATE = 1 << 18


def _call(function: str, *arguments: int | bytes) -> int:
    converted = (argument if isinstance(argument, bytes) else ctypes.c_long(argument) for argument in arguments)
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*converted)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def allow_huge_pages(allowed: bool) -> None:
    """Allow or forbid huge pages for this process and its future children. The rest of the host is not affected."""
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
    """Move the calling thread, and no other, into a network namespace."""
    _call("setns", namespace_fd, _CLONE_NEWNET)


def enter_mounts(namespace_fd: int) -> None:
    """Move the calling thread, and no other, into a mount namespace."""
    _call("unshare", _CLONE_FS)
    _call("setns", namespace_fd, _CLONE_NEWNS)


def bind(fd: int) -> int:
    """A bind mount of an open file or folder. It is in no mount table, and ends when its descriptor is closed."""
    return _call("syscall", _OPEN_TREE, fd, b"", _AT_EMPTY_PATH | _OPEN_TREE_CLONE | os.O_CLOEXEC)


def restrict(mount_fd: int, *, read_only: bool, owners_fd: int | None = None) -> None:
    """`owners_fd` is a user namespace, through whose maps the mount shows the owners of its files."""
    flags = _MOUNT_ATTR_RDONLY if read_only else 0
    if owners_fd is not None:
        flags |= _MOUNT_ATTR_IDMAP
    attributes = struct.pack("4Q", flags, 0, _MS_PRIVATE, owners_fd or 0)
    _call("syscall", _MOUNT_SETATTR, mount_fd, b"", _AT_EMPTY_PATH, attributes, len(attributes))


def move_mount(mount_fd: int, target: str) -> None:
    _call("syscall", _MOVE_MOUNT, mount_fd, b"", _AT_FDCWD, target.encode(), _MOVE_MOUNT_F_EMPTY_PATH)
