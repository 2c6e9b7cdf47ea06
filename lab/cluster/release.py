"""Pack this very ksmlab into one zip file, laid out like a checkout.

Ansible's own Python imports this module, so it may need only the standard library.
"""

import io
import tomllib
import zipfile
from collections.abc import Iterator
from pathlib import Path

from lab import paths
from lab.host import facts

# A host needs neither the recordings nor the playbooks.
_STAYS_HERE = ("lab", "results", "ansible")


def _files(top: Path) -> list[Path]:
    below = sorted(top.rglob("*")) if top.is_dir() else [top]
    return [path for path in below if path.is_file() and "__pycache__" not in path.parts]


def _commit() -> str | None:
    try:
        return facts.commit()
    except FileNotFoundError:
        # The lab runs git under setpriv, which only Linux has.
        return None


def _contents(*, installable: bool) -> Iterator[tuple[str, bytes]]:
    for path in _files(paths.PACKAGE):
        name = path.relative_to(paths.PACKAGE.parent).as_posix()
        if not name.startswith("lab/data/") and name != "lab/COMMIT" and (installable or path.suffix == ".py"):
            yield name, path.read_bytes()
    if not installable:
        return
    project = tomllib.loads((paths.DATA / "pyproject.toml").read_text(encoding="utf-8"))
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    for entry in [*wheel["only-include"], *wheel["force-include"]]:
        if entry.partition("/")[0] not in _STAYS_HERE:
            for path in _files(paths.DATA / entry):
                yield path.relative_to(paths.DATA).as_posix(), path.read_bytes()
    if commit := _commit():
        yield "lab/COMMIT", f"{commit}\n".encode()


def pack(*, installable: bool) -> bytes:
    """Zip the modules and, if `installable`, the data and set-up scripts. The same files give the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in _contents(installable=installable):
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
