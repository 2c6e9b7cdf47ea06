"""The fixes that the lab prints for a missing program, on each family."""

import pytest

from lab.errors import LabError
from lab.host import packages
from tests.setup.families import ENTERPRISE, host_of

APT = "apt-get install --no-remove --no-install-recommends"
NO_WRK = "Fedora has no package of wrk, so use --tool ab or --tool siege"


def refusal(programs, host):
    with pytest.raises(LabError) as caught:
        packages.require(programs, host)
    return caught.value


@pytest.mark.parametrize(
    ("system", "missing", "fix"),
    [
        ("debian", ["ab", "wrk"], f"sudo {APT} apache2-utils wrk"),
        ("debian", ["qemu-img"], f"sudo {APT} qemu-utils ovmf"),
        ("ubuntu", ["mmdebstrap"], f"sudo {APT} mmdebstrap debian-archive-keyring"),
        ("ubuntu", ["vagrant"], "Ubuntu has no package of vagrant, so get it from its makers"),
        ("proxmox", ["ab"], f"{APT} apache2-utils"),
        ("proxmox", ["qemu-img"], f"{APT} ovmf"),
        ("proxmox", ["ab", "libvirtd"], "in a checkout of ksmlab, as root: scripts/setup.sh"),
        ("fedora", ["ab", "setpriv", "mount"], "sudo dnf install httpd-tools util-linux"),
        ("fedora", ["promtool"], "sudo dnf install /usr/bin/promtool"),
        ("fedora", ["mmdebstrap"], "Fedora has no package of mmdebstrap, so use --guest fedora"),
        ("fedora", ["wrk"], NO_WRK),
        ("fedora", ["ab", "wrk"], f"{NO_WRK}. For the rest: sudo dnf install httpd-tools"),
        ("arch", ["ab", "wrk"], "install ab, wrk with this system's package manager"),
    ],
)
def test_a_missing_program_gets_a_fix_of_that_family(tmp_path, system, missing, fix):
    assert refusal(missing, host_of(system, tmp_path, without=missing)).fix == fix


def test_no_fix_on_proxmox_names_a_package_that_displaces_its_qemu(tmp_path):
    host = host_of("proxmox", tmp_path)
    words = {word for name in packages.programs() for word in packages.install_command([name], host).split()}
    assert words & {"qemu-system-x86", "qemu-utils", "libvirt-daemon-driver-qemu"} == set()


@pytest.mark.parametrize("system", ENTERPRISE)
@pytest.mark.parametrize("program", ["qemu-system-x86_64", "mmdebstrap"])
def test_enterprise_linux_is_told_that_sweeps_are_not_supported(tmp_path, system, program):
    error = refusal([program], host_of(system, tmp_path, without=[program]))
    assert error.message == "sweeps are not supported on Enterprise Linux; `inspect` works there"


@pytest.mark.parametrize(
    ("system", "having", "expected"), [("debian", [], True), ("fedora", [], False), ("fedora", ["wrk"], True)]
)
def test_a_program_can_be_had_if_it_is_packaged_or_already_there(tmp_path, system, having, expected):
    assert packages.can_have("wrk", host_of(system, tmp_path, having=having)) is expected
