"""Small files under /sys and /proc."""

from __future__ import annotations

import logging
from pathlib import Path

from lab.errors import LabError

SYS = Path("/sys")
PROC = Path("/proc")


def optional(path: Path | str) -> str | None:
    """A file's text, or None if this kernel lacks it. Any other failure is an error, never an empty value."""
    try:
        # Unbuffered bytes cost a third of what text does, and some of these are read while the VMs are measured.
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.readall().decode(errors="replace").strip()
    except (FileNotFoundError, ProcessLookupError):
        return None


def text_of(path: Path | str) -> str:
    """For a file whose absence says the same as an empty one."""
    return optional(path) or ""


def optional_int(path: Path | str) -> int | None:
    text = optional(path)
    return None if text is None else int(text)


def write(path: Path, value: str | int) -> None:
    logging.getLogger(__name__).debug("echo %s > %s", value, path)
    try:
        with path.open("r+b", buffering=0) as file:
            file.write(f"{value}\n".encode())
            if not path.is_relative_to(SYS):
                file.truncate()
    except OSError as error:
        raise LabError(
            f"the kernel refused {value} for {path}: {error.strerror}",
            "run as root on the host itself; a container's /sys is read-only",
        ) from None


def selected(text: str) -> str:
    """The word in brackets, from a choice such as `always [madvise] never`."""
    return text.partition("[")[2].partition("]")[0] or text


def table(text: str) -> dict[str, int]:
    """The numeric lines of a `name value` or `Name: value kB` file."""
    rows = (line.split() for line in text.splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows if len(row) > 1 and row[1].removeprefix("-").isdecimal()}


def table_of(path: Path) -> dict[str, int]:
    """Empty if the file is missing, as it is once its process has ended."""
    return table(text_of(path))


def cpu_list(text: str) -> frozenset[int]:
    """Parse the kernel's list of CPUs, such as `0-3,8`."""
    cpus: set[int] = set()
    for span in filter(None, text.strip().split(",")):
        first, _, last = span.partition("-")
        cpus.update(range(int(first), int(last or first) + 1))
    return frozenset(cpus)
