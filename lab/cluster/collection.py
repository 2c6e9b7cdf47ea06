"""The folder of --out: a run for each host, and a ledger by which the same command finds its sweeps again."""

import os
import secrets
import shutil
import stat
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, Field, ValidationError

from lab import interrupts
from lab.cluster.names import folder_name
from lab.control.locks import try_lock
from lab.errors import BadInput, LabError
from lab.results import files
from lab.results.derived import LIST
from lab.results.run import Run
from lab.words import differences

MAX_BYTES = 16 << 30
MAX_FILES = 1_000_000
# The report is made again here, so that no page that a host wrote is ever opened.
_LEFT_OUT = (".html", ".svg", ".png", ".pdf", ".conf", ".tex")


def _refusal(why: str) -> LabError:
    return LabError(f"what it sent is not a run: {why}", "look at its job folder, which docs/hosts.md describes")


def unpack(archive: Path, folder: Path) -> None:
    """Unpack a run from a host, which is not trusted. `folder` must be new, so that it holds no link."""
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
                if name.suffix.lower() in _LEFT_OUT or name.name == LIST:
                    continue
                if source := members.extractfile(member):
                    files.make_folder((folder / name).parent)
                    # Create the file through `files`, so that it belongs to whoever called sudo.
                    files.append(folder / name, b"", mode=0o644 if member.mode & stat.S_IROTH else 0o600)
                    with (folder / name).open("wb") as target:
                        shutil.copyfileobj(source, target)
    except (tarfile.TarError, zlib.error, EOFError, ValueError) as error:
        raise _refusal(f"the archive is damaged ({error})") from None


# These names cannot clash with a host's folder, which never begins with a dot.
LEDGER = ".hosts.json"
_INCOMING = ".incoming"


class Ledger(BaseModel):
    format: int = 1
    # This names the job's folder on each host.
    job: str = Field(default_factory=lambda: secrets.token_hex(6), pattern=r"^[0-9a-f]{12}$")
    plan: dict[str, str]
    # Each host has the reason why its whole run has not been collected, or None if it has been.
    hosts: dict[str, str | None] = Field(default_factory=dict)


class Collection:
    def __init__(self, folder: Path, ledger: Ledger) -> None:
        self.folder = folder
        self.ledger = ledger

    def save(self) -> None:
        files.save(self.folder / LEDGER, self.ledger)

    def record(self, host: str, reason: str | None) -> None:
        self.ledger.hosts[host] = reason
        self.save()

    def folder_of(self, host: str) -> Path:
        return self.folder / folder_name(host)

    def has_run(self, host: str) -> bool:
        return (self.folder_of(host) / "run.json").exists()

    def collected(self) -> list[str]:
        return [host for host, reason in self.ledger.hosts.items() if reason is None and self.has_run(host)]

    def receive(self, host: str, sent: Path) -> None:
        """Put a host's run in its folder. It replaces an earlier copy of itself, and any other run is moved aside."""
        draft = self.folder / _INCOMING
        place = self.folder_of(host)
        with interrupts.shielded():
            shutil.rmtree(draft, ignore_errors=True)
            try:
                unpack(sent, draft)
                started = Run.open(draft).info.started
                if place.exists():
                    self._require_distinct_folder(host)
                    if self.has_run(host) and Run.open(place).info.started == started:
                        shutil.rmtree(place)
                    else:
                        place.rename(place.with_name(f"{place.name}+earlier-{secrets.token_hex(3)}"))
                draft.rename(place)
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    def _require_distinct_folder(self, host: str) -> None:
        """Refuse if two hosts would share a folder, as Web and web do on a file system that ignores case."""
        for other in self.ledger.hosts.keys() - {host}:
            if self.has_run(other) and self.folder_of(other).samefile(self.folder_of(host)):
                raise LabError(
                    f"this file system cannot tell its folder from that of {other}", "rename one in the inventory"
                )


def read_ledger(folder: Path, plan: dict[str, str]) -> Ledger:
    """Read the folder's ledger, which must be for this plan. An unused folder gets a new one."""
    if not (folder / LEDGER).exists():
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise BadInput(f"{folder} exists already, and `hosts sweep` did not make it", "choose another --out")
        return Ledger(plan=plan)
    try:
        ledger = Ledger.model_validate_json((folder / LEDGER).read_bytes())
    except ValidationError:
        raise BadInput(f"{folder / LEDGER} is damaged", "restore it from a copy, or choose another --out") from None
    absent = dict.fromkeys(ledger.plan | plan, "not given")
    if changes := differences(absent | ledger.plan, absent | plan):
        raise BadInput(
            f"{folder} was begun with another plan: {changes}",
            "give the plan and flags as they were, or choose another --out",
        )
    return ledger


@contextmanager
def opened(folder: Path, plan: dict[str, str]) -> Iterator[Collection]:
    """Lock the folder for this command. If bad input ends it before any host appears, the folder is left as found."""
    # Refuse a wrong folder before touching it. The ledger is read again under the lock.
    read_ledger(folder, plan)
    is_new = not folder.exists()
    files.make_folder(folder)
    with interrupts.Cleanup() as cleanup:
        held = os.open(folder, os.O_RDONLY)
        cleanup.callback(os.close, held)
        if not try_lock(held):
            raise LabError(f"another `hosts sweep` is using {folder}", "wait for it, or choose another --out")
        collection = Collection(folder, read_ledger(folder, plan))
        # Save before any host hears of the job, so that its name is not lost if this process is killed.
        collection.save()
        try:
            yield collection
        except BadInput:
            if not collection.ledger.hosts:
                (folder / LEDGER).unlink()
                if is_new:
                    folder.rmdir()
            raise
