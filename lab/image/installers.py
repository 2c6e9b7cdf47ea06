"""Installing a distribution's packages into a folder, with signatures checked."""

import re
import subprocess
import tempfile
from pathlib import Path

from lab import paths, process
from lab.errors import LabError
from lab.host import packages
from lab.host.record import current_host
from lab.image import apt
from lab.image.recipe import Recipe
from lab.sandbox.templates import render

# What the installer's log says, the cause and the fix. The first that matches counts.
_FAILURES = (
    (
        r"(?:Unable to locate package|No match for argument:) (\S+)|Package '(\S+)' has no install",
        "{name} has no package '{package}'",
        "correct the package list of workload {workload}",
    ),
    (
        r"No space left on device|more space (?:needed )?on the|don't have enough free space",
        "the disk filled up while installing {name}",
        "free some space, or point KSMLAB_CACHE at a larger disk{or_debian}",
    ),
    (
        r"Release file for \S+ is (?:expired|not valid yet)",
        "the mirror's index of {name} has expired, or this host's clock is wrong",
        "check the clock, or use another mirror; for a snapshot, set Acquire::Check-Valid-Until in the host's apt"
        "{or_debian}",
    ),
    (
        r"nothing provides|conflicting requests|unmet dependencies|Unable to satisfy dependencies",
        "the packages asked of {name} conflict, or need one that the mirror lacks",
        "correct the package list of workload {workload}, or use another mirror or release{or_debian}",
    ),
    (
        r"Error in \S+ scriptlet(?::| in rpm package) (\S+)"
        r"|(?:installed|new) (\S+) package \S+(?: maintainer)? script subprocess",
        "a script of {name}'s package {package} failed",
        "try another release{or_debian}",
    ),
    (
        r"(?:Curl error|Status code|Failed to download).*RPM-GPG-KEY",
        "the signing key of {name} could not be fetched",
        "name a copy of it with the plan key gpg_key{or_debian}",
    ),
    (
        # Only words of refusal count, because dnf speaks of the key in every log, as it imports it.
        r"GPG check FAILED|is not signed|Signature verification failed|OpenPGP check .* failed"
        r"|NO_PUBKEY|BADSIG|Missing key",
        "a signature of {name} could not be checked or does not match",
        "use another mirror, or name the right public key with the plan key gpg_key{or_debian}",
    ),
    (
        r"\A",
        "{name} could not be fetched or installed",
        "check the network and the free disk space, or set the plan key mirror{or_debian}",
    ),
)


def explain(recipe: Recipe, log: str) -> LabError:
    pattern, cause, fix = next(failure for failure in _FAILURES if re.search(failure[0], log))
    # A pattern's groups are alternatives, of which the one that matched holds the package's name.
    package = "".join(re.findall(pattern, log)[-1])
    cause = cause.format(name=f"{recipe.guest.title()} {recipe.release}", package=package)
    or_debian = ""
    if recipe.guest != "debian" and packages.can_have("mmdebstrap", current_host()):
        or_debian = "; or run with --guest debian"
    return LabError(f"{cause}\n{process.tail(log)}", fix.format(workload=recipe.workload, or_debian=or_debian))


INSTALL_TIMEOUT_S = 3600
DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def _debian_sources(recipe: Recipe, folder: Path) -> tuple[Path | None, list[str | Path]]:
    """A key to trust besides apt's own, and the sources. With no source, mmdebstrap uses its default mirror."""
    if not recipe.mirror and (host_sources := apt.write_sources(recipe.release, folder)):
        return recipe.gpg_key, [*host_sources]
    # The apt of Ubuntu or Fedora does not trust Debian's keys.
    key = recipe.gpg_key or DEBIAN_KEYRING
    if not key.exists():
        raise LabError(f"Debian's keyring {key} is not installed", packages.install_command(["mmdebstrap"]))
    return key, [recipe.mirror] if recipe.mirror else []


def _mmdebstrap(recipe: Recipe, root: Path, index_only: bool) -> list[str | Path]:
    key, sources = _debian_sources(recipe, root.parent)
    return [
        # mmdebstrap gives package scripts device nodes of their own, but binds /dev/shm in, so hide the host's.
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
    """The command uses only options that dnf4 and dnf5 share, and none of the host's repositories."""
    guests = paths.IMAGES / "guests"
    repos = root.parent / "repos"
    repos.mkdir(parents=True)
    (repos / "guest.repo").write_text(
        render(guests / f"{recipe.guest}.repo.j2", mirror=recipe.mirror, key=_signing_key(recipe))
    )
    return [
        *("sh", Path(__file__).with_name("api-mounts.sh"), root),
        packages.command_for("dnf", current_host()),
        "--assumeyes",
        f"--config={guests / 'dnf.conf'}",
        f"--installroot={root}",
        f"--releasever={recipe.release}",
        f"--setopt=reposdir={repos}",
        *(["makecache"] if index_only else ["install", *recipe.packages]),
    ]


def install(recipe: Recipe, root: Path, *, index_only: bool = False) -> None:
    command = _dnf if recipe.distribution.installer == "dnf" else _mmdebstrap
    argv = [*process.CONTAINED, *command(recipe, root, index_only)]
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
        # apt fetches as a user of its own, who must be able to enter the folder.
        Path(folder).chmod(0o755)
        install(recipe, Path(folder, "root"), index_only=True)
