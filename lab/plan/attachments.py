"""A user's disk or user data. A run knows such a file by its digest alone, and the cache remembers where it lay."""

import os
import re
import stat
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from lab import paths
from lab.errors import BadInput
from lab.plan.files import sha256_of
from lab.words import flag_for

# These keys of a plan or a workload name such a file.
KEYS = ("disk", "user_data")
NAME_DIGITS = 12


class Stamp(NamedTuple):
    """Shows that a file was written to, without the cost of reading it for its digest."""

    inode: int
    size: int
    modified_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(status.st_ino, status.st_size, status.st_mtime_ns)


@dataclass(frozen=True)
class Attachment:
    path: Path
    stamp: Stamp

    @cached_property
    def sha256(self) -> str:
        return sha256_of(self.path)

    @property
    def name(self) -> str:
        return self.sha256[:NAME_DIGITS]

    def remember(self) -> None:
        """Link the file's name to its path in the cache, so that a stored run can find the file again."""
        link = _link(self.name)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(self.path)


def _link(name: str) -> Path:
    return paths.image_cache() / "attachments" / name


def _readable_file(key: str, path: Path) -> Attachment:
    try:
        status = path.stat()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise BadInput(f"{key}: {str(path)[:300]}: {cause}", "give the path of a readable file") from None
    if not stat.S_ISREG(status.st_mode):
        fix = "give a file's path"
        if stat.S_ISBLK(status.st_mode):
            fix = "copy the volume into one: qemu-img convert -O qcow2 VOLUME FILE"
        raise BadInput(f"{key}: {path} is not a file", fix)
    if not os.access(path, os.R_OK):
        raise BadInput(f"{key}: {path} may not be read", "run the same command as root, as with sudo")
    return Attachment(path.resolve(), Stamp.of(status))


def attach(key: str, given: str, folder: Path = Path()) -> Attachment:
    """Find the file that a key names. `given` is a path relative to `folder`, or the digest that a run stored."""
    path = folder / os.path.expanduser(given)  # noqa: PTH111 (Path's can raise)
    if not re.fullmatch(f"[0-9a-f]{{{NAME_DIGITS}}}", given) or path.exists():
        return _readable_file(key, path)
    if not _link(given).exists():
        raise BadInput(
            f"{key}: a run stores no path, and the file with the digest {given} is not where it last was",
            f"name it again with {flag_for(key)}, or as the run first did",
        )
    file = _readable_file(key, _link(given))
    if file.name != given:
        raise BadInput(
            f"{key}: {file.path} has changed: its digest began with {given}, and now begins with {file.name}",
            f"give a copy of it as it was with {flag_for(key)}, or start a new run",
        )
    return file
