"""Installing a distribution's packages into a folder, with signatures checked."""

import re
import subprocess
from collections.abc import Callable
from pathlib import Path

import jinja2

from lab import paths, process
from lab.errors import LabError
from lab.image.recipe import Recipe

INSTALL_TIMEOUT_S = 3600
_MISSING = re.compile(r"(?:Unable to locate package|No match for argument:) (\S+)|Package '(\S+)' has no install")
_UNSIGNED = re.compile(r"GPG check FAILED|is not signed|Signature verification failed|OpenPGP check|NO_PUBKEY|GPG key")
# Package scripts expect /proc and /dev. These mounts end with the namespace that they are made in.
_WITH_API_MOUNTS = 'mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && exec "$@"'


def _host_apt_sources(release: str) -> list[str]:
    """The host's own Debian sources for that release. With none, mmdebstrap uses its default mirror."""
    fields = "$(ORIGIN)|$(CODENAME)|$(REPO_URI)|$(RELEASE)"
    listing = process.run(["apt-get", "indextargets", "--format", fields, "Created-By: Packages"])
    wanted = (release, f"{release}-updates", f"{release}-security")
    targets = [line.split("|") for line in listing.splitlines() if line.count("|") == 3]
    debian = [(codename, uri, suite) for origin, codename, uri, suite in targets if origin == "Debian"]
    lines = [f"deb {uri} {suite} main" for codename, uri, suite in debian if codename in wanted]
    return list(dict.fromkeys(lines)) or [uri for codename, uri, _ in debian if "-" not in codename][:1]


def _mmdebstrap(recipe: Recipe, root: Path) -> list[str | Path]:
    return [
        "mmdebstrap",
        "--mode=root",
        "--variant=essential",
        "--architectures=amd64",
        f"--include={','.join(recipe.packages)}",
        "--dpkgopt=path-exclude=/usr/share/doc/*",
        "--dpkgopt=path-exclude=/usr/share/locale/*",
        "--dpkgopt=force-unsafe-io",
        *([f"--keyring={recipe.gpg_key}"] if recipe.gpg_key else []),
        recipe.release,
        root,
        *([recipe.mirror] if recipe.mirror else _host_apt_sources(recipe.release)),
    ]


def _signing_key(recipe: Recipe) -> str:
    if recipe.gpg_key:
        return recipe.gpg_key.as_uri()
    *local, remote = (key.format(release=recipe.release) for key in recipe.distribution.keys)
    return next((Path(key).as_uri() for key in local if Path(key).exists()), remote)


def _dnf(recipe: Recipe, root: Path) -> list[str | Path]:
    """Only options that dnf4 and dnf5 share, and no repository of the host's."""
    guests, repos = paths.IMAGES / "guests", root.parent / "repos"
    template = jinja2.Template((guests / f"{recipe.guest}.repo.j2").read_text(), trim_blocks=True)
    for folder in (repos, root / "proc", root / "dev"):
        folder.mkdir(parents=True)
    (repos / "guest.repo").write_text(template.render(mirror=recipe.mirror, key=_signing_key(recipe)))
    return [
        *("sh", "-c", _WITH_API_MOUNTS, root),
        "dnf5" if process.which("dnf5") else "dnf",
        "--assumeyes",
        f"--config={guests / 'dnf.conf'}",
        f"--installroot={root}",
        f"--releasever={recipe.release}",
        f"--setopt=reposdir={repos}",
        "install",
        *recipe.packages,
    ]


_COMMANDS: dict[str, Callable[[Recipe, Path], list[str | Path]]] = {"mmdebstrap": _mmdebstrap, "dnf": _dnf}


def install(recipe: Recipe, root: Path) -> None:
    argv = [*process.CONTAINED, *_COMMANDS[recipe.distribution.installer](recipe, root)]
    env = {
        # Debian's rpm keeps its database under $HOME, which must not put a user's name into the image.
        "HOME": "/root",
        # The lab packs its own initramfs, so Fedora's kernel package need not run dracut.
        "KERNEL_INSTALL_BYPASS": "1",
        # A sudo user's own temporary folder does not exist inside the new root.
        "TMPDIR": "/tmp",
    }
    status, log, _ = process.attempt(argv, timeout_s=INSTALL_TIMEOUT_S, stderr=subprocess.STDOUT, env=env, umask=0o022)
    if status == 0:
        return
    name = f"{recipe.guest.title()} {recipe.release}"
    if missing := _MISSING.search(log):
        problem = f"{name} has no package '{missing[1] or missing[2]}'"
        fix = f"correct the package list of workload {recipe.workload}"
    elif _UNSIGNED.search(log):
        problem = f"a signature of {name} could not be checked or does not match"
        fix = "use another mirror, or name the right public key with the plan key gpg_key"
    else:
        problem = f"{name} could not be fetched or installed"
        fix = "check the network and the free disk space, or set the plan key mirror"
    if recipe.guest != "debian" and not missing:
        fix += "; or run with --guest debian"
    raise LabError(f"{problem}\n{process.tail(log)}", fix)
