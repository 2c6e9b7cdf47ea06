"""Unpack what a host sent. It gets plain files in one folder, whatever the archive asks for."""

import shutil
import stat
import tarfile
import zlib
from pathlib import Path, PurePosixPath

from lab.errors import LabError
from lab.results import files
from lab.results.derived import LIST

MAX_BYTES = 16 << 30
MAX_FILES = 1_000_000
# The report is made again here, so that no page that a host wrote is ever opened.
_LEFT_OUT = (".html", ".svg", ".png", ".pdf", ".conf", ".tex")


def _refusal(why: str) -> LabError:
    return LabError(f"what it sent is not a run: {why}", "look at its job folder, which docs/hosts.md describes")


def unpack(archive: Path, folder: Path) -> None:
    """`folder` must be new, so that it holds no link."""
    total = 0
    try:
        with tarfile.open(archive, "r|gz") as members:
            for count, member in enumerate(members):
                name = PurePosixPath(member.name)
                if name.is_absolute() or ".." in name.parts or not (member.isfile() or member.isdir()):
                    raise _refusal(f"{member.name[:80]!r} is not a plain file inside it")
                total += member.size
                if total > MAX_BYTES or count > MAX_FILES:
                    raise _refusal(f"it has more than {MAX_BYTES >> 30} GiB or {MAX_FILES:,} files")
                if (
                    name.suffix.lower() not in _LEFT_OUT
                    and name.name != LIST
                    and (source := members.extractfile(member))
                ):
                    files.make_folder((folder / name).parent)
                    # Made this way, it belongs to whoever called sudo.
                    files.append(folder / name, b"", mode=0o644 if member.mode & stat.S_IROTH else 0o600)
                    with (folder / name).open("wb") as target:
                        shutil.copyfileobj(source, target)
    except (tarfile.TarError, zlib.error, EOFError, ValueError) as error:
        raise _refusal(f"the archive is damaged ({error})") from None
