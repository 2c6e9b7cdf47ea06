"""The wheel, in an environment of its own, far from the checkout."""

import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from lab.cluster import release
from tests.support import ROOT, ksmlab, quick_plan, rows

pytestmark = pytest.mark.system
# What a Mac or Windows lacks, for a process that must do without.
ELSEWHERE = """
import sys
from lab.cli.main import main
import matplotlib.figure, scipy.special, subprocess
sys.platform = "darwin"
sys.modules.update(dict.fromkeys(["libvirt", "lab.sandbox", "lab.control.custody", "psutil"]))
main()
"""


def build_wheel(folder):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    return next(folder.glob("*.whl"))


def pip(venv, *words):
    command = [sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--quiet", "--no-compile"]
    subprocess.run([*command, "--constraint", ROOT / "constraints.txt", *words], check=True, timeout=900)


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip(folder, build_wheel(folder))
    return folder


@pytest.mark.vm
@pytest.mark.long
def test_the_wheel_runs_a_real_sweep_in_an_empty_folder(venv, image, tmp_path):
    flags = ("--vms", 2, "--ksm", "off,merged", "--tool", "wrk", "--keep-alive", "--seconds", 2)
    ksmlab("sweep", quick_plan(tmp_path), *flags, command=[venv / "bin/ksmlab"], cwd=tmp_path)
    (run,) = (tmp_path / "results").iterdir()
    assert sorted((row["ksm"], row["tool"]) for row in rows(run) if row["valid"]) == [("merged", "wrk"), ("off", "wrk")]


def test_the_recordings_work_without_libvirt_or_linux(venv, tmp_path):
    options = {"command": [venv / "bin/python", "-c", ELSEWHERE], "cwd": tmp_path}
    assert json.loads(ksmlab("report", "recorded-sweep", "--json", **options).stdout)["emulated"]
    assert (tmp_path / "recorded-sweep-report/report.html").exists()
    (tmp_path / "rows.csv").write_text(ksmlab("export", "recorded-sweep", **options).stdout)
    assert "Imported" in ksmlab("import", "rows.csv", "--out", "mine", **options).stderr
    assert "RECORDING" in ksmlab("lesson", "cache", "--replay", **options).stdout
    assert "needs Linux" in ksmlab("sweep", status=1, **options).stderr


def test_the_wheel_has_the_playbooks_and_sends_hosts_what_the_checkout_does(venv, tmp_path):
    options = {"command": [venv / "bin/ksmlab"], "cwd": tmp_path}
    assert "[hosts]" in ksmlab("hosts", "inspect", status=1, **options).stderr

    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.*") if path.suffix in (".yml", ".py")}

    assert files(Path(ksmlab("hosts", "playbooks", **options).stdout.strip())) == files(ROOT / "ansible")

    def contents(packed):
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            return {name: archive.read(name) for name in archive.namelist() if name != "lab/COMMIT"}

    pack = "import sys; from lab.cluster.release import pack; sys.stdout.buffer.write(pack(installable=True))"
    sent = contents(subprocess.check_output([venv / "bin/python", "-c", pack], cwd=tmp_path))
    assert sent == contents(release.pack(installable=True))
    assert {"scripts/setup.sh", "scripts/setup/venv.sh", "constraints.txt", "plans/demo.toml"} <= sent.keys()


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_a_git_url_installs_the_same_files_as_the_wheel(venv, tmp_path):
    pip(venv, "--no-deps", "--target", tmp_path, f"git+{ROOT.as_uri()}")

    def files(package):
        return {path.relative_to(package) for path in package.rglob("*") if "__pycache__" not in path.parts}

    assert files(tmp_path / "lab") == files(next(venv.glob("lib/*/site-packages/lab")))
