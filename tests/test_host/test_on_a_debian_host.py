"""Boot an ordinary Debian 12 host under emulation, with the wheel installed, and run inside.py in it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lab import process
from lab.image import cache
from lab.image.installers import install
from lab.image.recipe import make_recipe
from lab.plan.model import Plan
from lab.plan.workload import Stack, read_workload
from tests.cli.test_installed import build_wheel
from tests.support import ROOT, ksmlab

pytestmark = [pytest.mark.vm, pytest.mark.needs("mmdebstrap")]
# Whatever this host runs: inside.py checks the older KSM interface of this release's Linux 6.1.
RELEASE, PYTHON, GLIBC_MINOR = "bookworm", "3.11", 36
PACKAGES = """
    linux-image-cloud-amd64 initramfs-tools udev systemd-sysv dbus apparmor mount login procps
    libvirt-daemon-system libvirt-clients dnsmasq-base iptables qemu-system-x86 virtinst ksmtuned
    apache2-utils iproute2 e2fsprogs cpio xz-utils zstd python3-venv python3-pytest python3-psutil
""".split()  # noqa: SIM905
SERVICE = """[Unit]
After=multi-user.target libvirtd.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
Type=oneshot
WorkingDirectory=/opt/checks
ExecStart=/usr/bin/python3 -m pytest -v -x --color=no --tb=short --durations=3 tests/inside.py -k ${checks}
PassEnvironment=checks
StandardOutput=file:/dev/ttyS0
StandardError=inherit
"""
# Without -monitor, an idle or offline emulated CPU spins in MWAIT.
# With two CPUs, KVM guests without huge pages die or the host panics; the emulated SVM is the suspect.
MACHINES = {
    "smt": ["-cpu", "max,-monitor,vendor=GenuineIntel", "-smp", "4,cores=2,threads=2"],
    "kvm": ["-cpu", "max,-monitor", "-smp", "1"],
    "limit": ["-cpu", "max,-monitor", "-smp", "1"],
}


def download_wheels(folder):
    """For the test host's Python and glibc. All pins, since pip would judge dependencies by its own Python."""
    platforms = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(5, GLIBC_MINOR + 1))]
    target = [f"--python-version={PYTHON}", *(f"--platform={platform}_x86_64" for platform in platforms)]
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", *target]
    subprocess.run([*download, "--dest", folder, "--requirement", ROOT / "constraints.txt"], check=True)


def recipe_for(workload):
    return make_recipe(Plan(guest="debian", release=RELEASE), read_workload(workload))


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """KSMLAB_TEST_HOST names a folder in which to keep the installed system between runs."""
    work = Path(os.environ.get("KSMLAB_TEST_HOST") or tmp_path_factory.mktemp("test-host"))
    root = work / "root"
    guest = recipe_for("static")
    wheels = root / "opt/wheels"

    def chroot(*argv):
        process.run([*process.CONTAINED, "chroot", root, *argv], timeout_s=900)

    if not wheels.exists():
        work.mkdir(exist_ok=True)
        bare = guest.distribution.model_copy(update={"packages": ()})
        install(guest.model_copy(update={"distribution": bare, "stack": Stack(packages=PACKAGES, start="-")}), root)
        chroot("python3", "-m", "venv", "/opt/ksmlab")
    download_wheels(wheels)
    wheel = f"/opt/wheels/{build_wheel(wheels / 'own').relative_to(wheels)}"
    for options in (["--force-reinstall", "--no-deps"], []):
        chroot(
            "/opt/ksmlab/bin/pip", "--isolated", "install", "--no-index", "--find-links=/opt/wheels", *options, wheel
        )
    chroot("/opt/ksmlab/bin/python", "-c", "import matplotlib.font_manager")  # slow to index under emulation
    for workload in ("static", "hot-data"):
        ksmlab("image", "build", "--guest", "debian", "--release", RELEASE, "--accel", "tcg", "--workload", workload)
        recipe = recipe_for(workload)
        copy = root / "var/cache/ksmlab" / recipe.key
        shutil.copytree(cache.find(recipe).folder, copy, dirs_exist_ok=True, ignore=shutil.ignore_patterns("runs"))
    (root / "opt/checks/tests").mkdir(parents=True, exist_ok=True)
    for file in ("__init__.py", "support.py", "test_host/inside.py"):
        shutil.copy(ROOT / "tests" / file, root / "opt/checks/tests")
    (root / "etc/hostname").write_text("test-host\n")
    (root / "etc/hosts").write_text("127.0.0.1 localhost test-host\n")
    (root / "etc/systemd/system/checks.service").write_text(SERVICE)
    (work / "disk.img").unlink(missing_ok=True)
    process.run(["mke2fs", "-Fq", "-t", "ext4", "-d", root, work / "disk.img", "6G"], timeout_s=900)
    with (work / "swap.img").open("wb") as swap_disk:
        swap_disk.truncate(1 << 30)
    return work


@pytest.mark.parametrize("machine", MACHINES)
def test_the_installed_product(work, machine):
    kernel, initrd = (next(work.glob(f"root/boot/{name}-*")) for name in ("vmlinuz", "initrd.img"))
    arguments = (
        # Page-table isolation and five-level paging make emulation several times slower.
        "root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off no5lvl "
        "systemd.show_status=0 systemd.default_timeout_start_sec=600 "
        f"systemd.mask=serial-getty@ttyS0.service systemd.wants=checks.service checks=Test{machine.title()}"
    )
    argv = [
        *("timeout", "3600", "qemu-system-x86_64", "-accel", "tcg", *MACHINES[machine], "-m", "4096", "-no-reboot"),
        # No network, and out of reach of this host's KSM.
        *("-machine", "pc,mem-merge=off", "-nodefaults", "-display", "none", "-serial", "stdio"),
        *("-serial", f"file:{work}/{machine}.svg"),
        *("-kernel", kernel, "-initrd", initrd, "-append", arguments),
        *("-drive", f"file={work}/disk.img,format=raw,if=virtio,snapshot=on"),
        *("-drive", f"file={work}/swap.img,format=raw,if=virtio,snapshot=on"),
    ]
    lines = []
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace") as host:
        for line in host.stdout:
            print(f"[{machine}] {line.rstrip()}", flush=True)
            lines.append(line)
    summaries = [line for line in lines if line.startswith("=") and " passed" in line]
    assert summaries
    assert not any(word in summaries[-1] for word in ("failed", "error", "skipped"))
