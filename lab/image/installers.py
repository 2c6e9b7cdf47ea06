"""Installing a distribution's packages into a folder, with signatures checked."""

import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import jinja2

from lab import paths, process
from lab.errors import LabError
from lab.host import packages
from lab.image import apt
from lab.image.failures import explain
from lab.image.recipe import Recipe

INSTALL_TIMEOUT_S = 3600
DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def _debian_sources(recipe: Recipe, folder: Path) -> tuple[Path | None, list[str | Path]]:
    """A key to trust besides apt's own, and the sources. With no source, mmdebstrap uses its default mirror."""
    if not recipe.mirror and (own := apt.write_sources(recipe.release, folder)):
        return recipe.gpg_key, [*own]
    # The apt of Ubuntu or Fedora does not trust Debian's keys.
    key = recipe.gpg_key or DEBIAN_KEYRING
    if not key.exists():
        raise LabError(f"Debian's keyring {key} is not installed", packages.install_command(["mmdebstrap"]))
    return key, [recipe.mirror] if recipe.mirror else []


def _mmdebstrap(recipe: Recipe, root: Path, index_only: bool) -> list[str | Path]:
    key, sources = _debian_sources(recipe, root.parent)
    return [
        # mmdebstrap gives package scripts device nodes of their own, but binds /dev/shm in.
        *("sh", "-c", 'mount -t tmpfs ksmlab /dev/shm && exec "$@"', "sh"),
        "mmdebstrap",
        "--mode=root",
        *(["--simulate"] if index_only else []),
        "--variant=essential",
        "--architectures=amd64",
        f"--include={','.join(recipe.packages)}",
        "--dpkgopt=path-exclude=/usr/share/doc/*",
        "--dpkgopt=path-exclude=/usr/share/locale/*",
        "--dpkgopt=force-unsafe-io",
        f"--aptopt={apt.write_settings(root.parent)}",
        *([f"--keyring={key}"] if key else []),
        recipe.release,
        root,
        *sources,
    ]


def _signing_key(recipe: Recipe) -> str:
    if recipe.gpg_key:
        return recipe.gpg_key.as_uri()
    *local, remote = (key.format(release=recipe.release) for key in recipe.distribution.keys)
    return next((Path(key).as_uri() for key in local if Path(key).exists()), remote)


def _dnf(recipe: Recipe, root: Path, index_only: bool) -> list[str | Path]:
    """Only options that dnf4 and dnf5 share, and no repository of the host's."""
    guests, repos = paths.IMAGES / "guests", root.parent / "repos"
    template = jinja2.Template((guests / f"{recipe.guest}.repo.j2").read_text(), trim_blocks=True)
    repos.mkdir(parents=True)
    (repos / "guest.repo").write_text(template.render(mirror=recipe.mirror, key=_signing_key(recipe)))
    return [
        *("sh", Path(__file__).with_name("api-mounts.sh"), root),
        packages.command_for("dnf"),
        "--assumeyes",
        f"--config={guests / 'dnf.conf'}",
        f"--installroot={root}",
        f"--releasever={recipe.release}",
        f"--setopt=reposdir={repos}",
        *(["makecache"] if index_only else ["install", *recipe.packages]),
    ]


_COMMANDS: dict[str, Callable[[Recipe, Path, bool], list[str | Path]]] = {"mmdebstrap": _mmdebstrap, "dnf": _dnf}


def install(recipe: Recipe, root: Path, *, index_only: bool = False) -> None:
    argv = [*process.CONTAINED, *_COMMANDS[recipe.distribution.installer](recipe, root, index_only)]
    env = {
        # Debian's rpm keeps its database under $HOME, which must not put a user's name into the image.
        "HOME": "/root",
        # The lab packs its own initramfs, so Fedora's kernel package need not run dracut.
        "KERNEL_INSTALL_BYPASS": "1",
        # A sudo user's own temporary folder does not exist inside the new root.
        "TMPDIR": "/tmp",
    }
    status, log, _ = process.attempt(argv, timeout_s=INSTALL_TIMEOUT_S, stderr=subprocess.STDOUT, env=env, umask=0o022)
    if status != 0:
        raise explain(recipe, log)


def rehearse(recipe: Recipe) -> None:
    """Run the installer as far as the mirror's index, and keep nothing."""
    packages.require(packages.in_group(recipe.guest))
    with tempfile.TemporaryDirectory() as folder:
        # apt fetches as a user of its own.
        Path(folder).chmod(0o755)
        install(recipe, Path(folder, "root"), index_only=True)
