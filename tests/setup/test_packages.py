"""Which packages set-up and `doctor` ask for. No package manager really runs."""

import platform
import shutil
import subprocess

import pytest

from lab import process
from lab.host import packages
from tests.support import ROOT

needs_apt = pytest.mark.skipif(not shutil.which("apt-get"), reason="needs a Debian or Ubuntu host")
NOTHING_INSTALLED = {"dpkg-query": "", "rpm": "exit 1", "apt-get": "touch $0.ran", "dnf": "touch $0.ran"}
KERNEL_TOOLS = f"linux-tools-{platform.release()}"


def apt_cache(*offered):
    return f"""shift
for name; do
    case " {" ".join(offered)} " in *" $name "*) version=1 ;; *) version="(none)" ;; esac
    printf '%s:\\n  Installed: (none)\\n  Candidate: %s\\n' "$name" "$version"
done"""


def setup(*words):
    return subprocess.run([ROOT / "scripts/setup.sh", *words], capture_output=True, text=True, timeout=60)


def test_setup_only_lists_packages_on_proxmox(programs):
    folder = programs(NOTHING_INSTALLED | {"pveversion": "", "apt-cache": apt_cache()})
    done = setup()
    assert done.returncode == 1 and "Proxmox" in done.stderr and "qemu-system-x86" in done.stderr
    assert not list(folder.glob("*.ran"))


def test_a_misspelt_group_is_refused():
    done = setup("--venv-only", "tets")
    assert done.returncode == 2 and "'tets'" in done.stderr


@needs_apt
@pytest.mark.parametrize(
    ("offered", "chosen"),
    [(["linux-perf", KERNEL_TOOLS], "linux-perf"), ([KERNEL_TOOLS], KERNEL_TOOLS)],
    ids=["a package of its own", "with the kernel's tools"],
)
def test_setup_and_doctor_name_the_perf_that_apt_offers(programs, monkeypatch, offered, chosen):
    folder = programs(NOTHING_INSTALLED | {"id": "echo 1000", "apt-cache": apt_cache(*offered)})
    done = setup()
    assert "needs root" in done.stderr and [word for word in done.stderr.split() if word in offered] == [chosen]
    monkeypatch.setattr(process, "search_path", lambda: f"{folder}:/usr/bin:/bin")
    assert packages.install_command(["perf"]).split()[-1] == chosen


@needs_apt
def test_a_kernel_without_a_perf_package_does_not_stop_setup(programs):
    programs(NOTHING_INSTALLED | {"dpkg-query": 'case "$*" in *linux-*) ;; *) echo installed ;; esac'})
    programs({"apt-cache": apt_cache()})
    done = subprocess.run([ROOT / "scripts/setup/packages.sh"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and f"not offered to this host: linux-perf|{KERNEL_TOOLS}" in done.stdout
