import os
import shutil
import sys
import warnings
from pathlib import Path

import pytest

from scripts.single_file import build


@pytest.fixture(scope="session")
def pyz(tmp_path_factory):
    path = tmp_path_factory.mktemp("elsewhere") / "ksmlab-inspect.pyz"
    build(path)
    return path


@pytest.fixture(scope="session")
def single_file(pyz):
    """The command that runs the single file on a bare Python, which sees neither the checkout nor any package."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    python = next(pyenv.glob("versions/3.9*/bin/python3.9"), None) or shutil.which("python3.9")
    if python is None:
        warnings.warn("python3.9 is not on the PATH, so the single file runs on this Python", stacklevel=1)
    return [str(python or sys.executable), "-I", "-S", str(pyz)]
