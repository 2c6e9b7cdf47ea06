"""Writing results: durable, owned by whoever called sudo, and free of names."""

import errno
import getpass
import os
import re
import socket
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel

from lab.errors import LabError
from lab.plan.model import PRIVATE

# In the messages of ssh, libvirt and QEMU, these words come before the name of a host or a user.
_BEFORE_A_NAME = r"@|\b(?:[Cc]onnect(?:ion)? to(?: host)?|(?:closed|reset) by|[Hh]ostname:?|[Uu]ser(?:name)?[:=]) ?"
_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)


def _hand_over(target: int | Path) -> None:
    """Give the file to the user who called sudo."""
    uid = os.environ.get("SUDO_UID", "")
    gid = os.environ.get("SUDO_GID", "")
    if uid.isdigit() and gid.isdigit() and os.geteuid() == 0:
        # Some file systems, such as a USB stick's, have no owners.
        with suppress(PermissionError):
            os.chown(target, int(uid), int(gid))


def _failure(path: Path, error: OSError) -> LabError:
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    fix = "free some disk space; what was written before is safe" if is_full else "choose another folder with --out"
    return LabError(f"cannot write {path}: {error.strerror}", fix)


def make_folder(folder: Path) -> None:
    try:
        for missing in reversed([path for path in (folder, *folder.parents) if not path.is_dir()]):
            missing.mkdir(exist_ok=True)
            _hand_over(missing)
    except OSError as error:
        raise _failure(folder, error) from None


def _lock(folder: Path) -> int | None:
    """Makes the folder and waits for its lock. Returns the descriptor that holds it, or None on Windows."""
    if sys.platform == "win32":
        make_folder(folder)
        return None
    import fcntl

    while True:
        make_folder(folder)
        with suppress(FileNotFoundError), ExitStack() as opened:
            handle = os.open(folder, os.O_RDONLY)
            opened.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX)
            # Whoever held it may have failed, and removed it.
            if os.path.samestat(os.fstat(handle), folder.stat()):
                opened.pop_all()
                return handle


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Make the folder, and wait for whoever holds it. If it was made in vain, it is removed again."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    handle = None
    try:
        handle = _lock(folder)
        yield
    except BaseException:
        for path in made:
            with suppress(OSError):
                path.rmdir()
        raise
    finally:
        if handle is not None:
            os.close(handle)


def append(path: Path, data: bytes | Iterable[bytes], mode: int = 0o644) -> None:
    """Add the data to the file, and have it on disk before returning. A write that fails is taken back whole."""
    try:
        with open(path, "ab", 0, opener=lambda name, flags: os.open(name, flags | _NO_FOLLOW, mode)) as file:
            _hand_over(file.fileno())
            size = os.fstat(file.fileno()).st_size
            try:
                for part in [data] if isinstance(data, bytes) else data:
                    while part:
                        part = part[file.write(part) :]
                os.fsync(file.fileno())
            except BaseException:
                file.truncate(size)
                raise
    except OSError as error:
        raise _failure(path, error) from None


def replace(path: Path, data: bytes) -> None:
    """The file has either its old content or the new, whatever happens."""
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.unlink(missing_ok=True)
        append(draft, data)
        draft.replace(path)
    except OSError as error:
        raise _failure(path, error) from None
    finally:
        with suppress(OSError):
            draft.unlink(missing_ok=True)


def save(path: Path, model: BaseModel) -> None:
    replace(path, f"{model.model_dump_json(indent=2)}\n".encode())


def scrub(text: str, *also: str) -> str:
    """Take the host's name, the user's name and home paths out of a program's output."""
    text = re.sub(r"(/home/[^/\s]+|/Users/[^/\s]+|/root)(?=[/\s]|$)", "~", text)
    names = {socket.gethostname(), socket.gethostname().partition(".")[0], os.environ.get("SUDO_USER", ""), *also}
    with suppress(KeyError, OSError):
        names.add(getpass.getuser())
    for name in sorted(names - {"", "root", "localhost"}, key=len, reverse=True):
        word = rf"{re.escape(name)}(?![\w-])"
        # A host or a user may be called "test" or "debian", so a plain word goes only where it stands as a name.
        if re.search(r"[.:]", name):
            text = re.sub(rf"(?<![\w.-]){word}", PRIVATE, text)
        text = re.sub(rf"({_BEFORE_A_NAME}){word}|(?<![\w-]){word}(?=@| not responding)", rf"\1{PRIVATE}", text)
    return text
