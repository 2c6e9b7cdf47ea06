"""Build ksmlab-inspect.pyz, which is `ksmlab inspect` in one file. `make dist` runs this."""

import io
import sys
import zipfile
from modulefinder import ModuleFinder
from pathlib import Path

from lab import paths
from lab.cluster import release

ENTRY = "lab/cli/single_file.py"


def _imported_files() -> set[str]:
    """The lab's modules that the entry needs. Whoever is to run the file as root then has the least to read."""
    finder = ModuleFinder([str(paths.PACKAGE.parent)])
    finder.run_script(str(paths.PACKAGE.parent / ENTRY))
    stems = [name.replace(".", "/") for name in finder.modules]
    return {f"{stem}.py" for stem in stems} | {f"{stem}/__init__.py" for stem in stems}


def build(target: Path) -> None:
    """Take the modules from the archive that `hosts inspect` sends. The same code gives the same bytes."""
    wanted = _imported_files()
    target.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(io.BytesIO(release.pack(installable=False))) as modules, target.open("wb") as file:
        file.write(b"#!/usr/bin/env python3\n")
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo("__main__.py"), modules.read(ENTRY))
            for member in modules.infolist():
                if member.filename in wanted:
                    archive.writestr(member, modules.read(member))
    target.chmod(0o755)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
