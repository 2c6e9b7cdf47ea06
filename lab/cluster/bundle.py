"""A plan made fit to travel: one file with the flags folded in, and beside it every file that it names."""

import hashlib
import re
import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import tomli_w

from lab import paths
from lab.errors import BadInput
from lab.image import user_data
from lab.image.disk_format import require_usable
from lab.plan import attachments, forms
from lab.plan.files import locate, parse_toml, read_plan, sha256_of
from lab.plan.flags import Flags, make_plan
from lab.plan.model import PRIVATE_KEYS
from lab.plan.resolve import Host, resolve
from lab.plan.workload import read_workload

PLAN = "plan.toml"


@dataclass
class PlanBundle:
    values: forms.Values
    # Each is a file here, or a text, under the path that it will have beside the plan.
    files: dict[str, Path | str] = field(default_factory=dict)

    def add(self, original: Path, text: str | None = None) -> str:
        """Return the file's path in the bundle. Each gets a folder, and so keeps the name by which a run labels it."""
        content = original.resolve() if text is None else text
        name = re.sub(r"[^\w.-]", "_", original.name)
        for path, packed in self.files.items():
            if text is None and packed == content and path.endswith(name):
                return path
        path = f"{len(self.files) + 1}/{name}"
        self.files[path] = content
        return path

    @property
    def plan_text(self) -> str:
        return forms.as_toml(self.values)

    def write(self, folder: Path) -> Path:
        for name, content in {PLAN: self.plan_text, **self.files}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                (folder / name).symlink_to(content)
            else:
                (folder / name).write_text(content, encoding="utf-8")
        return folder / PLAN

    def fingerprint(self) -> dict[str, str]:
        """What must stay the same for a run to be continued. It holds no private value."""
        values = {key: str(value) for key, value in self.values.items() if key != "description"}
        settings = {key: _identity(value) if key in PRIVATE_KEYS else value for key, value in values.items()}
        return settings | {f"the file {name}": _identity(content) for name, content in self.files.items()}


def _identity(content: Path | str) -> str:
    digest = sha256_of(content) if isinstance(content, Path) else hashlib.sha256(content.encode()).hexdigest()
    return f"sha256 {digest[:12]}"


def _check(name: str | None, flags: Flags) -> None:
    """Refuse here what every host would refuse. `guest = auto` and the pairing are left to each host."""
    faults = []
    for guest in ("debian", "fedora"):
        try:
            resolve(name, flags, Host(guest, available_mib=1 << 40))
            return
        except BadInput as fault:
            faults.append(fault)
    raise faults[0]


def _checked_file(key: str, given: str, folder: Path = Path()) -> Path:
    path = attachments.attach(key, given, folder).path
    if key == "user_data":
        user_data.read(path)
    if key == "disk":
        require_usable(path)
    # A disk that is being written would arrive torn, and the host could not tell.
    if key == "disk" and sys.platform == "linux":
        from lab.image import disk_check

        if writers := disk_check.writers(path.stat()):
            raise BadInput(f"disk: {path} is open for writing in {writers[0]}", "shut that down, or give a copy")
    return path


def pack(name: str | None, flags: Flags) -> PlanBundle:
    _check(name, flags)
    values, source = read_plan(name) if name else ({}, "the flags")
    plan = make_plan(values, source, flags)
    bundle = PlanBundle(forms.given(plan))

    def is_overridden(key: str) -> bool:
        return all(plan.vary.get(key, [getattr(plan, key)]))

    def pack_workload(given: str) -> str:
        """Every host has the shipped workloads. Any other travels, with the files that it names."""
        shipped = paths.IMAGES / "workloads"
        path = locate(given, shipped, "workload")
        if path.parent == shipped and given == path.stem:
            return given
        text = read_workload(given).text
        workload_keys = parse_toml(text, path)
        named = [key for key in attachments.KEYS if workload_keys.get(key) and not is_overridden(key)]
        moved = {key: f"../{bundle.add(_checked_file(key, workload_keys[key], path.parent))}" for key in named}
        return bundle.add(path, tomli_w.dumps(workload_keys | moved) if moved else text)

    def pack_file(key: str, given: str) -> str:
        return bundle.add(_checked_file(key, given))

    forms.rename(bundle.values, "workload", pack_workload)
    for key in ("gpg_key", *attachments.KEYS):
        forms.rename(bundle.values, key, partial(pack_file, key))
    return bundle
