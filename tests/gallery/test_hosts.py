"""The lab reads each pretend host as its description says."""

import pytest

from lab.host import memory, packages
from tests.gallery.hosts import HOSTS


@pytest.mark.parametrize("name", HOSTS)
def test_the_record_agrees_with_the_description(name, tmp_path):
    described = HOSTS[name]
    host = described.build(tmp_path)
    assert packages.family_of(host) is described.family
    assert host.facts["cores"] == len(described.cores)
    assert host.facts["cpus"] == len(described.cpus) - len(described.offline)
    assert host.facts["virtual_machine"] == described.is_virtual
    assert host.ksmtuned_runs == described.runs_ksmtuned
    assert [device.name for device in host.swaps] == [device.name for device in described.swaps]


def test_zfs_can_give_back_its_cache(tmp_path):
    HOSTS["proxmox"].build(tmp_path)
    assert memory.available_mib(tmp_path / "proc") == 2400 + 8192 - 512
