"""What `inspect --estimate` prints on pretend hosts. Read a change as the host's owner would before you take it."""

from dataclasses import replace

import pytest

from lab.cli import inspect, output
from tests.gallery.hosts import HOSTS, Arc
from tests.inspect.pretend_vms import Vms, plain_host, process_files, surveyed

WEB = Vms(4, common=400, unique=500, zeros=60, blocks=[1024])
UNLIKE = replace(WEB, common=40, unique=960, zeros=0)
# What runs on each of the gallery's hosts, where that is not WEB. All of it fits in the RAM that is in use there.
FLEETS = {
    "nuc": Vms(3, common=90, unique=60, zeros=20, blocks=[256]),
    "desktop": replace(WEB, merged=True),
    "laptop": Vms(2, common=300, unique=900, swapped=100, blocks=[4096]),
    "ryzen": replace(UNLIKE, count=3),
    "server-debian": replace(WEB, flags="dc"),
    "cloud": Vms(3, common=100, unique=140, blocks=[256], command="/firecracker --id {name}", flags="nr"),
    "vagrant": Vms(2, common=90, unique=60, zeros=20, blocks=[256]),
    "sockets": replace(WEB, count=0),
}
SMALL = Vms(3, common=70, unique=50)
LIMIT = {"sys/fs/cgroup/machine.slice/memory.max": 1 << 30, "sys/fs/cgroup/machine.slice/memory.current": 560 << 20}
KUBEVIRT = process_files(700, "/usr/bin/virt-handler --port 8443")
OVIRT = process_files(700, "/usr/bin/python3 /usr/sbin/momd -c /etc/vdsm/mom.conf", "momd")
CASES = {name: (host, FLEETS.get(name, WEB)) for name, host in HOSTS.items()} | {
    "under a limit": (plain_host(16384, 14000, files=LIMIT), Vms(4, common=60, unique=64)),
    "on ZFS": (plain_host(8192, 1400, arc=Arc(4096, least_mib=512)), Vms(3, common=64, unique=60)),
    "in swap": (plain_host(4096, 1700), Vms(5, common=40, unique=36, swapped=112, blocks=[192])),
    "lives on KSM": (plain_host(2048, 180, scanning=True), Vms(6, common=80, unique=40, merged=True)),
    "on for nothing": (plain_host(scanning=True), replace(UNLIKE, merged=True)),
    "KubeVirt": (plain_host(8192, 4000, files=KUBEVIRT), SMALL),
    "oVirt": (plain_host(8192, 4000, files=OVIRT), SMALL),
    "oVirt for nothing": (plain_host(scanning=True, files=OVIRT), replace(UNLIKE, merged=True)),
}


@pytest.fixture
def printed(tmp_path, monkeypatch, capsys):
    def run(host, *fleets, flags=(), **options):
        result = surveyed(tmp_path, host, *fleets, **options)
        monkeypatch.setattr(inspect, "survey", lambda *_: result)
        monkeypatch.setattr(output.shutil, "which", lambda name: name in host.programs)
        inspect.run("ksmlab inspect", ["--estimate", *flags])
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("name", CASES)
def test_five_lines(printed, snapshot, name):
    text = printed(*CASES[name])
    assert text == snapshot
    assert len(text.splitlines()) == 5
    assert len(text.split()) <= 125


@pytest.mark.parametrize("fleet", [WEB, Vms(4, common=100, unique=100, blocks=[1024])], ids=["yes", "unsure"])
def test_the_next_step_on_proxmox_does_without_sudo(printed, fleet):
    assert "sudo" not in printed(HOSTS["proxmox"], fleet).splitlines()[-1]


@pytest.mark.parametrize("name", ["proxmox", "KubeVirt"])
def test_full(printed, snapshot, name):
    assert printed(*CASES[name], flags=["--full"]) == snapshot


def test_full_for_one_tenant_among_others(printed, snapshot):
    strangers = replace(WEB, count=1, name="stranger\x1b[2J")
    apart = replace(WEB, count=1, name="apart", command="cloud-hypervisor", flags="nr")
    options = {"only": ["web-*"], "sampled_percent": 25, "error_mib": 12}
    assert printed(HOSTS["desktop"], WEB, strangers, apart, flags=["--only", "web-*", "--full"], **options) == snapshot
