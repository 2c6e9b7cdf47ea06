"""Which packages set-up asks for on each family, on a pretend root with stand-ins for the package managers."""

import platform
import re
import shutil
import subprocess
import sys

import pytest

from lab import process
from lab.host import packages
from tests.host.pretend import tree
from tests.setup.families import ENTERPRISE, host_of
from tests.support import ROOT

KERNEL_TOOLS = f"linux-tools-{platform.release()}"
FOR_THE_TESTS = ("test", "debian", "fedora")
SHELL_TOOLS = "awk cat chmod cp cut dirname find fold grep ls mkdir mktemp rm sed sort tr uname wc"
# The folders of the host that the scripts name, which their copies find in the pretend root instead.
HOST_PATHS = re.compile(r"(?<![\w.])/(etc|sys|usr/bin|usr/lib/systemd|lib/systemd)/")
APT_CACHE = """
case " $NOT_OFFERED " in *" $2 "*) version="(none)" ;; *) version=1 ;; esac
printf '%s:\\n  Installed: (none)\\n  Candidate: %s\\n' "$2" "$version"
"""
STAND_INS = {
    "id": 'echo "$USER_ID"',
    "systemctl": "",
    "dpkg-deb": 'echo >"$4"',
    "apt-cache": APT_CACHE,
    "apt-get": '[ "$1" != install ] || echo apt-get "$@" >>asked',
    "dnf": 'echo dnf "$@" >>asked',
    "dpkg-query": 'case " $INSTALLED " in *" ${4:-?} "*) echo installed ;; esac',
    "rpm": 'case " $INSTALLED " in *" ${3:-?} "*) ;; *) exit 1 ;; esac',
}
PVE_QEMU = """Package: pve-qemu-kvm
Status: install ok installed
Version: 1
Architecture: amd64
Provides: qemu-system-x86, qemu-utils
Conflicts: qemu-kvm, qemu-system-x86, qemu-utils
"""
DEBIANS_PACKAGES = """Package: libvirt-daemon-driver-qemu
Version: 1
Architecture: amd64
Depends: {depends}
Filename: driver.deb
Size: 1

Package: qemu-system-x86
Version: 1
Architecture: amd64
Provides: qemu-kvm
Filename: qemu.deb
Size: 1
"""


class PretendRoot:
    """A host with a checkout at its top, and with no programs but the shell's tools and the stand-ins."""

    def __init__(self, folder, system):
        self.folder = folder
        self.host = host_of(system, folder)
        for name in ("etc/passwd", "etc/group", "asked"):
            (folder / name).touch()
        shutil.copytree(ROOT / "scripts", folder / "scripts", ignore=shutil.ignore_patterns("__pycache__"))
        for script in folder.glob("scripts/setup/*.sh"):
            script.write_text(HOST_PATHS.sub(lambda path: f"{folder}{path[0]}", script.read_text()))
        (folder / "lab/host").mkdir(parents=True)
        shutil.copy(ROOT / "lab/host/packages.txt", folder / "lab/host")
        (folder / "bin").mkdir()
        for name in SHELL_TOOLS.split():
            (folder / "bin" / name).symlink_to(shutil.which(name))
        for name, body in STAND_INS.items():
            self.add_program(f"bin/{name}", body)
        if system == "proxmox":
            self.add_program("bin/pveversion", "")

    def add_program(self, path, body):
        (self.folder / path).write_text(f"#!/bin/sh\n{body}\n")
        (self.folder / path).chmod(0o755)

    def run(self, *words, script="setup/packages.sh", installed="", not_offered="", user_id="0"):
        env = {"PATH": self.folder / "bin", "INSTALLED": installed, "NOT_OFFERED": not_offered, "USER_ID": user_id}
        argv = [self.folder / "scripts" / script, *words]
        return subprocess.run(argv, cwd=self.folder, env=env, capture_output=True, text=True, timeout=60)

    @property
    def asked(self):
        """The words of the command that installed."""
        return (self.folder / "asked").read_text().split()


@pytest.mark.parametrize(
    ("system", "wanted", "unwanted"),
    [
        ("debian", {"apt-get", "--no-remove", "qemu-system-x86", "qemu-utils", "wrk", "vagrant"}, {"pve-qemu-kvm"}),
        ("ubuntu", {"--no-remove", "qemu-system-x86", "debian-archive-keyring", "wrk"}, {"vagrant", "vagrant-libvirt"}),
        ("mint", {"--no-remove", "mmdebstrap"}, {"vagrant"}),
        ("proxmox", {"--no-remove", "libvirt-daemon", "ovmf"}, {"qemu-system-x86", "qemu-utils", "pve-qemu-kvm"}),
        (
            "fedora",
            {"dnf", "qemu-system-x86-core", "dnf5", "vagrant", "/usr/bin/promtool"},
            {"wrk", "mmdebstrap", "golang-github-prometheus", "--allowerasing"},
        ),
    ],
)
def test_each_family_is_asked_for_its_own_packages(tmp_path, system, wanted, unwanted):
    root = PretendRoot(tmp_path, system)
    done = root.run(*FOR_THE_TESTS, installed="pve-qemu-kvm")
    assert done.returncode == 0, done.stderr
    assert wanted - set(root.asked) == set()
    assert set(root.asked) & {*unwanted, "-", "="} == set()


@pytest.mark.system
@pytest.mark.needs("mmdebstrap")
@pytest.mark.parametrize(
    ("depends", "status", "installs"),
    [("qemu-kvm | qemu-system", 0, ["ksmlab-pve-qemu", "libvirt-daemon-driver-qemu"]), ("qemu-kvm", 1, [])],
    ids=["as in Debian 13", "if only Debian's QEMU would do"],
)
def test_the_real_apt_keeps_proxmoxs_qemu(tmp_path, depends, status, installs):
    root = PretendRoot(tmp_path, "proxmox")
    root.run()
    the_rest = " ".join(word for word in root.asked if word != "libvirt-daemon-driver-qemu")
    files = {
        "apt.conf": f'Dir "{tmp_path}"; Dir::State::status "{tmp_path}/status"; APT::Architecture "amd64";',
        "status": PVE_QEMU,
        "archive/Packages": DEBIANS_PACKAGES.format(depends=depends),
        "etc/apt/sources.list": f"deb [trusted=yes] copy:{tmp_path}/archive ./",
        "var/lib/apt/lists/lock": "",
        "var/cache/apt/archives/lock": "",
    }
    tree(tmp_path, files)
    real = f"export PATH=/usr/bin APT_CONFIG={tmp_path}/apt.conf"
    root.add_program("bin/dpkg-deb", f'{real}; dpkg-deb "$@"')
    root.add_program("bin/apt-get", f'{real}; [ "$1" = update ] || set -- --simulate "$@"; apt-get "$@"')
    done = root.run(installed=the_rest)
    assert done.returncode == status, done.stderr
    assert sorted(re.findall(r"^Inst (\S+)", done.stdout, re.MULTILINE)) == installs
    assert "Remv" not in done.stdout


@pytest.mark.parametrize("system", ["debian", "ubuntu", "fedora"])
def test_the_lab_names_the_packages_that_set_up_installs(tmp_path, system):
    root = PretendRoot(tmp_path, system)
    root.run()
    programs = packages.in_group("core", "extra", root.host.guest)
    named = packages.install_command(programs, root.host).partition(" install ")[2].split()
    # The stand-in offers both of a|b, where the lab, without an apt to ask, takes the second.
    choices = {"virt-install", "virtinst", "linux-perf", "linux-tools-6.12.0-pretend", "efi-shell-x64"}
    differences = set(named) ^ set(root.asked[2:])
    assert {word for word in differences if not word.startswith("-")} <= choices


@pytest.mark.parametrize(("system", "programs"), [("fedora", "mmdebstrap wrk"), ("ubuntu", "chromium vagrant")])
def test_set_up_names_the_programs_that_a_family_lacks(tmp_path, system, programs):
    done = PretendRoot(tmp_path, system).run(*FOR_THE_TESTS)
    assert (
        f"{system.title()} has no package of these, so the tests that need them are skipped: {programs}\n"
        in done.stdout
    )


@pytest.mark.parametrize("system", ENTERPRISE)
def test_enterprise_linux_is_told_what_works_and_gets_only_a_python(tmp_path, system):
    root = PretendRoot(tmp_path, system)
    done = root.run(*FOR_THE_TESTS)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[0] == "Sweeps are not supported on Enterprise Linux; `inspect` works there."
    assert root.asked == ["dnf", "install", "-y", "--setopt=install_weak_deps=0", "python3.12"]


@pytest.mark.parametrize(("status_of_own", "chosen"), [(1, "python3.12"), (0, "python3")], ids=["old", "recent"])
def test_the_newer_python_is_used_only_where_the_systems_own_is_too_old(tmp_path, status_of_own, chosen):
    root = PretendRoot(tmp_path, "alma")
    for name in ("cksum", "xargs", "echo"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    refuse_venv = '[ "$1" != -m ] || exit 1\n'
    root.add_program("usr/bin/python3", f"{refuse_venv}exit {status_of_own}")
    root.add_program("usr/bin/python3.12", f'{refuse_venv}exec {sys.executable} "$@"')
    assert f"/usr/bin/{chosen} cannot make a virtual environment" in root.run(script="setup/venv.sh").stderr


def test_another_distribution_is_refused_with_the_way_round(tmp_path):
    root = PretendRoot(tmp_path, "arch")
    done = root.run()
    assert done.returncode == 1
    assert "Arch Linux is none of" in done.stderr
    assert root.asked == []


def test_without_root_nothing_is_installed(tmp_path):
    root = PretendRoot(tmp_path, "debian")
    assert "installing these packages needs root: python3 " in root.run(user_id="1000").stderr
    assert root.asked == []


def test_a_second_run_installs_nothing(tmp_path):
    root = PretendRoot(tmp_path, "debian")
    root.run()
    assert root.run(installed=" ".join(root.asked), user_id="1000").stdout == ""


def test_a_refusal_by_the_package_manager_ends_set_up(tmp_path):
    root = PretendRoot(tmp_path, "proxmox")
    root.add_program("bin/apt-get", "exit 100")
    done = root.run()
    assert done.returncode == 1
    assert "the installation ended with status 100" in done.stderr


def test_a_misspelt_group_is_refused(tmp_path):
    done = PretendRoot(tmp_path, "debian").run("--venv-only", "tets", script="setup.sh")
    assert done.returncode == 2
    assert "'tets'" in done.stderr


@pytest.mark.parametrize(("not_offered", "chosen"), [("", "linux-perf"), ("linux-perf", KERNEL_TOOLS)])
def test_set_up_takes_the_perf_that_apt_offers(tmp_path, not_offered, chosen):
    root = PretendRoot(tmp_path, "ubuntu")
    root.run(not_offered=not_offered)
    assert [word for word in root.asked if word.startswith("linux-")] == [chosen]


@pytest.mark.parametrize("offered", ["linux-perf", "linux-tools-6.12.0-pretend"])
def test_the_lab_names_the_perf_that_apt_offers(tmp_path, programs, monkeypatch, offered):
    host = host_of("ubuntu", tmp_path / "root", having=["apt-cache"])
    folder = programs({"apt-cache": f"printf '{offered}:\\n  Installed: (none)\\n  Candidate: 1\\n'"})
    monkeypatch.setattr(process, "search_path", lambda: f"{folder}:/usr/bin:/bin")
    assert packages.install_command(["perf"], host).split()[-1] == offered


def test_a_kernel_without_a_perf_package_does_not_stop_set_up(tmp_path):
    done = PretendRoot(tmp_path, "ubuntu").run(not_offered=f"linux-perf {KERNEL_TOOLS}")
    assert done.returncode == 0
    assert f"not offered to this host: linux-perf|{KERNEL_TOOLS}" in done.stdout
