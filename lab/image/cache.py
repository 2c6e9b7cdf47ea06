"""The image cache. A build gets its final name only after it has booted, so nothing half done looks finished."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, Field

from lab import interrupts, paths, process
from lab.control import checks
from lab.control.locks import try_lock
from lab.errors import LabError
from lab.image.assemble import assemble
from lab.image.installers import install
from lab.image.recipe import Recipe
from lab.plan.files import sha256_of

log = logging.getLogger(__name__)
FILES = ("kernel", "initrd", "root.img")
BUILD_NEEDS_MIB = 2048
_UNFINISHED = "unfinished-"


class Image(BaseModel):
    folder: Path = Field(exclude=True)
    key: str
    guest: str
    release: str
    workload: str
    kernel: str
    digest: str
    built: str
    # This tells apart two workloads of one name, and two mirrors. An image built by an older ksmlab has none.
    origin: str = ""

    @property
    def size_mib(self) -> int:
        return sum((self.folder / name).stat().st_blocks for name in FILES) // 2048

    def _link_to(self, run: Path) -> Path:
        return self.folder / "runs" / hashlib.sha256(bytes(run.resolve())).hexdigest()[:16]

    def keep_for(self, run: Path) -> None:
        """Spare this image from pruning, since the run can be resumed only with the very image that it began with."""
        link = self._link_to(run)
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(run.resolve())

    def release_from(self, run: Path) -> None:
        self._link_to(run).unlink(missing_ok=True)

    @property
    def is_needed(self) -> bool:
        return any((link / "run.json").exists() for link in self.folder.glob("runs/*"))


def digest_of(folder: Path) -> str:
    digest = hashlib.sha256()
    for name in FILES:
        digest.update(bytes.fromhex(sha256_of(folder / name)))
    return f"sha256:{digest.hexdigest()}"


def _read(folder: Path) -> Image | None:
    try:
        image = Image.model_validate({**json.loads((folder / "image.json").read_text()), "folder": folder})
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    is_whole = all((folder / name).is_file() for name in FILES)
    if image.key == folder.name and is_whole:
        return image
    return None


def find(recipe: Recipe) -> Image | None:
    return _read(paths.image_cache() / recipe.key)


def listing() -> list[Image]:
    images = (_read(folder) for folder in paths.image_cache().glob("*"))
    return sorted((image for image in images if image), key=lambda image: image.built)


@contextmanager
def _cache_lock() -> Iterator[Path]:
    cache = paths.image_cache()
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        if not try_lock(lock):
            raise LabError(f"another ksmlab is building or pruning in {cache}", "wait for it to end")
        for leftover in cache.glob(f"{_UNFINISHED}*"):
            _remove(leftover)
        yield cache


def _remove(folder: Path) -> None:
    process.run(["rm", "-rf", "--one-file-system", "--", folder], timeout_s=600)


def require_room() -> None:
    fix = "run `ksmlab image prune --all`, or point KSMLAB_CACHE at a larger disk"
    checks.enough_disk(paths.image_cache(), BUILD_NEEDS_MIB, fix)


def build(recipe: Recipe, prove: Callable[[Image], None]) -> Image:
    """Build the recipe's image, have `prove` boot it, and only then put it in the cache."""
    with _cache_lock() as cache, interrupts.Cleanup() as cleanup:
        require_room()
        work = cache / f"{_UNFINISHED}{recipe.key}"
        cleanup.callback(_remove, work)
        out = work / "out"
        root = work / "root"
        out.mkdir(parents=True)
        out.chmod(0o755)
        log.info(f"installing {recipe.guest} {recipe.release} with workload {recipe.workload}")
        install(recipe, root)
        log.info("packing the image")
        kernel = assemble(recipe, root, out)
        image = Image(
            folder=out,
            key=recipe.key,
            guest=recipe.guest,
            release=recipe.release,
            workload=recipe.workload,
            kernel=kernel,
            digest=digest_of(out),
            built=datetime.now(UTC).isoformat(timespec="seconds"),
            origin=recipe.origin,
        )
        log.info("booting the image to check it")
        prove(image)
        (out / "image.json").write_text(image.model_dump_json(indent=2))
        process.run(["sync", *out.iterdir()], timeout_s=600)
        _remove(cache / recipe.key)
        return image.model_copy(update={"folder": out.rename(cache / recipe.key)})


def prune(*, everything: bool) -> list[Image]:
    """Remove unfinished builds, and images that a newer one has replaced and no unfinished run needs."""
    with _cache_lock():
        images = listing()
        newest = {(image.guest, image.release, image.workload, image.origin): image for image in images}
        doomed = [image for image in images if everything or not (image in newest.values() or image.is_needed)]
        for image in doomed:
            # The description goes first, so that a removal which is cut short leaves nothing that looks whole.
            (image.folder / "image.json").unlink()
            _remove(image.folder)
        return doomed
