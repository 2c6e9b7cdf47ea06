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
# By the kind of output, and then by file.
_LIST = TypeAdapter(dict[str, dict[_Name, _Written]])


def _read_list(folder: Path) -> dict[str, dict[str, _Written]]:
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
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def publish(
    folder: Path,
    kind: str,
    contents: Mapping[str, bytes],
    subject: str = "",
    *,
    quiet: bool = False,
    is_held: bool = False,
) -> dict[str, Path]:
    """Write the files, and remove those of that kind that show another subject. Returns where each went.

    Beside a file that must be kept, the new one is called NAME.new.SUFFIX. `is_held` says that the caller has locked
    the folder already.
    """
    with nullcontext() if is_held else files.held(folder), interrupts.shielded():
        everything = _read_list(folder)
        before, now, places, kept = everything.get(kind, {}), {}, {}, []
        own = {(name, one.sha256) for listed in everything.values() for name, one in listed.items()}
        for name, content in contents.items():
            digest, place = hashlib.sha256(content).hexdigest(), name
            while (found := _digest(folder, place)) not in (None, digest) and (place, found) not in own:
                kept.append(place)
                place = Path(place).with_suffix(f".new{Path(place).suffix}").as_posix()
            files.make_folder((folder / place).parent)
            files.replace(folder / place, content)
            now[place], places[name] = _Written(sha256=digest, subject=subject), folder / place
        stale = []
        for name in sorted(before.keys() - now.keys() - set(kept)):
            found = _digest(folder, name)
            if found and before[name].subject == subject and name.startswith("paper/"):
                now[name] = before[name]
            elif found == before[name].sha256:
                (folder / name).unlink()
            elif found:
                stale.append(name)
        files.replace(folder / LIST, _LIST.dump_json(everything | {kind: now}, indent=1) + b"\n")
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
