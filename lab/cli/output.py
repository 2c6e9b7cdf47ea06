"""Data goes to stdout, everything else to stderr."""

import contextlib
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def printable(text: str) -> str:
    """Remove control characters, because text from a file or a guest must not steer the terminal."""
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def say(text: str) -> None:
    # A terminal that has gone away must not end a sweep that was told to outlive it.
    with contextlib.suppress(OSError):
        print(printable(text), file=sys.stderr, flush=True)


def own_command() -> str:
    """This program, as it can be typed after sudo, which does not search the user's own folders."""
    called = Path(sys.argv[0])
    on_sudos_path = called.name == "ksmlab" and str(called.parent) in ("/usr/bin", "/usr/local/bin")
    if on_sudos_path or called.name not in ("ksmlab", "bench.py"):
        return "ksmlab"
    if called.resolve() == Path("bench.py").resolve():
        return "./bench.py"
    return str(called.absolute())


def as_root() -> str:
    """How a command for root begins. Proxmox has no sudo."""
    return "sudo " if shutil.which("sudo") else ""


def resume_command(folder: Path) -> str:
    return as_root() + shlex.join([own_command(), "sweep", "--resume", "--out", str(folder)])


@contextlib.contextmanager
def reader_may_leave() -> Iterator[None]:
    """Guard a write to stdout, so that a reader that has seen enough, such as `head`, causes no error."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        # Python flushes once more as it exits, and would complain and change the status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise


def print_json(data: Any) -> None:
    with reader_may_leave():
        print(json.dumps(data, indent=2))


def print_bytes(text: str) -> None:
    """Write data to stdout as UTF-8, whatever the locale is."""
    left = memoryview(text.encode(errors="replace"))
    with reader_may_leave():
        # Unbuffered, as under python -u, a write may take only a part.
        while left:
            left = left[sys.stdout.buffer.write(left) :]
