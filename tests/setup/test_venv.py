"""The real pip, with a folder of tiny packages in place of an index."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.support import ROOT

PROJECT = '[project]\ndependencies = ["numbers"]\n[project.optional-dependencies]\ntest = ["checker"]\n'
PROJECT += 'hosts = ["engine"]\n'
pytestmark = pytest.mark.system


def add_wheel(folder, name, version):
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        info = f"{name}-{version}.dist-info"
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


def add_source(folder, name, version):
    """One whose building leaves a file behind."""
    tree = folder / "tree"
    tree.mkdir(exist_ok=True)
    (tree / "pyproject.toml").write_text('[build-system]\nrequires = []\nbuild-backend = "own"\nbackend-path = ["."]\n')
    (tree / "own.py").write_text(f"open({str(folder / 'compiled')!r}, 'w')\n")
    with tarfile.open(folder / f"{name}-{version}.tar.gz", "w:gz") as source:
        source.add(tree, f"{name}-{version}")


def test_a_pin_without_a_wheel_is_replaced_and_asking_for_less_remakes_nothing(tmp_path, programs):
    index = tmp_path / "index"
    index.mkdir()
    add_source(index, "numbers", 1)
    add_wheel(index, "numbers", 2)
    add_source(index, "numbers", 3)
    add_wheel(index, "checker", 1)
    add_wheel(index, "engine", 1)
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    shutil.copytree(ROOT / "lab/host", tmp_path / "lab/host")
    (tmp_path / "pyproject.toml").write_text(PROJECT)
    (tmp_path / "constraints.txt").write_text('checker==1\nengine==1; python_version >= "3"\nnumbers==1\n')
    folder = programs(dict.fromkeys(["dpkg-query", "rpm", "apt-get", "dnf"], "touch $0.ran"))
    env = os.environ | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(index), "PYTHON": sys.executable}

    def setup(*groups):
        argv = [tmp_path / "scripts/setup.sh", "--venv-only", *groups]
        return subprocess.run(argv, env=env, check=True, stdout=subprocess.PIPE, text=True, timeout=300).stdout

    assert "in place of the pinned versions: numbers==2\n" in setup("test")
    assert list(tmp_path.glob(".venv/lib/*/site-packages/engine-1.dist-info"))
    assert not (index / "compiled").exists()
    assert not list(folder.glob("*.ran"))
    assert list(tmp_path.glob(".venv/lib/*/site-packages/checker-1.dist-info"))
    del env["PYTHON"]
    assert setup() == ""
    assert setup("test") == ""
