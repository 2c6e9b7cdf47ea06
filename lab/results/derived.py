"""Writing reports and pictures into a folder that may hold other people's files.

The folder keeps a list of what the lab wrote there. Only a file that still matches it is replaced or removed.
"""

import hashlib
import logging
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from lab import interrupts
from lab.plan.files import sha256_of
from lab.results import files
from lab.words import some_of

log = logging.getLogger(__name__)
LIST = ".ksmlab-files.json"


class _Written(BaseModel):
    sha256: str
    # What it shows, such as a run in one state.
    subject: str


# A list may come from anyone, and must not point out of its folder.
_Name = Annotated[str, Field(pattern=r"^(paper/)?[^/\\\x00]+\.(html|png|svg|pdf|tex|conf)$")]
# The list holds what was written by the kind of output, and then by file.
_Listing = dict[str, dict[_Name, _Written]]
_LIST = TypeAdapter(_Listing)


def _read_list(folder: Path) -> _Listing:
    try:
        return _LIST.validate_json((folder / LIST).read_bytes())
    except (FileNotFoundError, ValidationError):
        return {}


def _digest(folder: Path, name: str) -> str | None:
    """None if nothing is there. What is no plain file in the folder has a digest that nothing matches."""
    path = folder / name
    if not (path.exists() or path.is_symlink()):
        return None
    if not path.is_file() or path.resolve() != folder.resolve() / name:
        return "not a file"
    return sha256_of(path)


def _free_name(folder: Path, name: str, digest: str, listed: _Listing, kept: list[str]) -> str:
    """Finds a name under which the content overwrites nobody's work. Each name passed over is added to `kept`."""
    while True:
        on_disk = _digest(folder, name)
        is_ours = any(name in written and written[name].sha256 == on_disk for written in listed.values())
        if is_ours or on_disk in (None, digest):
            return name
        kept.append(name)
        name = Path(name).with_suffix(f".new{Path(name).suffix}").as_posix()


def publish(
    folder: Path,
    kind: str,
    contents: Mapping[str, bytes],
    subject: str = "",
    *,
    quiet: bool = False,
    is_held: bool = False,
) -> dict[str, Path]:
    """Write the files, and remove what an earlier output of this kind left behind. Returns where each file went.

    A file that the lab did not write, or that was changed since, is never touched: the new one goes beside it as
    NAME.new.SUFFIX. `is_held` says that the caller has locked the folder already.
    """
    places = {}
    written = {}
    # Both lists name other people's work: files that were in the way, and leftovers that could not be removed.
    kept: list[str] = []
    stale = []
    with nullcontext() if is_held else files.held(folder), interrupts.shielded():
        listed = _read_list(folder)
        for wanted_name, content in contents.items():
            digest = hashlib.sha256(content).hexdigest()
            name = _free_name(folder, wanted_name, digest, listed, kept)
            path = folder / name
            files.make_folder(path.parent)
            files.replace(path, content)
            written[name] = _Written(sha256=digest, subject=subject)
            places[wanted_name] = path

        for name, earlier in sorted(listed.get(kind, {}).items()):
            if name in written or name in kept:
                continue
            on_disk = _digest(folder, name)
            if on_disk and earlier.subject == subject and name.startswith("paper/"):
                # The files for a paper are written only on request, and stay true while the subject is the same.
                written[name] = earlier
            elif on_disk == earlier.sha256:
                (folder / name).unlink()
            elif on_disk:
                stale.append(name)
        files.replace(folder / LIST, _LIST.dump_json(listed | {kind: written}, indent=1) + b"\n")
    if kept and not quiet:
        log.warning(
            "kept %s in %s: this ksmlab did not write that, or it was changed since. What is new has .new in its name",
            some_of(kept, 4),
            folder,
        )
    if stale and not quiet:
        log.warning(
            "%s in %s is from an earlier %s, and was kept since it was changed", some_of(stale, 4), folder, kind
        )
    return places
