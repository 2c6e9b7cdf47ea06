"""A recipe: everything that decides what is in an image, and the cache key that follows from it."""

import hashlib
import tomllib
from pathlib import Path

from lab import paths
from lab.errors import BadInput
from lab.host.record import current_host
from lab.image import apt
from lab.plan.model import Plan
from lab.plan.values import Strict
from lab.plan.workload import Stack, WorkloadFile


class Distribution(Strict):
    """One file in images/guests."""

    installer: str
    release: str
    packages: tuple[str, ...]
    kernel: str
    keys: tuple[str, ...] = ()


class Recipe(Strict):
    guest: str
    distribution: Distribution
    release: str
    mirror: str | None
    gpg_key: Path | None
    workload: str
    stack: Stack
    origin: str

    @property
    def packages(self) -> list[str]:
        return [*self.distribution.packages, *self.stack.packages]

    @property
    def key(self) -> str:
        digest = hashlib.sha256(self.model_dump_json(exclude={"workload", "gpg_key", "origin"}).encode())
        files = sorted((paths.IMAGES / "init").iterdir())
        if self.gpg_key:
            files.append(self.gpg_key)
        for file in files:
            digest.update(file.read_bytes())
        return digest.hexdigest()[:16]


def _host_release(guest: str) -> str | None:
    """The host's own release, if the host runs the same distribution as the guest."""
    os_release = current_host().os_release
    if os_release.get("ID") != guest:
        return None
    # Only testing and sid have no number.
    if guest == "debian" and "VERSION_ID" not in os_release and apt.follows_sid():
        return "sid"
    return os_release.get("VERSION_CODENAME") or os_release.get("VERSION_ID")


def _origin(plan: Plan, workload: WorkloadFile) -> str:
    """Where the workload and the packages came from. It is a digest, so that a published run shows no path.

    All shipped workloads have one origin, wherever the lab is installed.
    """
    folder = workload.folder.resolve()
    source = ("" if folder.is_relative_to(paths.IMAGES) else folder, plan.mirror)
    return hashlib.sha256(ascii(source).encode()).hexdigest()[:12]


def make_recipe(plan: Plan, workload: WorkloadFile) -> Recipe:
    guest = plan.guest
    distribution = Distribution(**tomllib.loads((paths.IMAGES / "guests" / f"{guest}.toml").read_text()))
    if plan.gpg_key and not Path(plan.gpg_key).is_file():
        raise BadInput(f"gpg_key: {plan.gpg_key} is not a file", "give the path of the repository's public key")
    return Recipe(
        guest=guest,
        distribution=distribution,
        release=plan.release or _host_release(guest) or distribution.release,
        mirror=plan.mirror.rstrip("/") if plan.mirror else None,
        gpg_key=Path(plan.gpg_key).resolve() if plan.gpg_key else None,
        workload=workload.name,
        stack=workload.stack(guest),
        origin=_origin(plan, workload),
    )
