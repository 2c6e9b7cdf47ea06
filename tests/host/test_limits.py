"""Whether a host can give a RAM limit and swap, from made-up files."""

import pytest

from lab.control import checks
from lab.errors import LabError
from lab.host import cgroup, swap

SWAPS = "Filename Type Size Used Priority\n"


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "not cgroup v2"),
        ({"cgroup.controllers": "cpu io"}, "no memory controller"),
        ({"cgroup.controllers": "cpu memory", "cgroup.subtree_control": "cpu"}, "not turned on"),
        ({"cgroup.controllers": "memory", "cgroup.subtree_control": "memory"}, "psi=1"),
    ],
)
def test_a_host_that_cannot_give_a_limit_says_why(tmp_path, monkeypatch, files, cause):
    monkeypatch.setattr(cgroup, "has_systemd", lambda: False)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cause in cgroup.why_no_limit(tmp_path, tmp_path)


def test_the_refusal_names_the_private_kernel(monkeypatch):
    monkeypatch.setattr(cgroup, "why_no_limit", lambda: "some cause")
    with pytest.raises(LabError, match="some cause") as refusal:
        checks.limit_possible()
    assert "scripts/private-kernel.sh" in refusal.value.fix


@pytest.mark.parametrize(
    ("lines", "free_mib", "command"),
    [
        ("", 0, "swapon /ksmlab.swap"),
        ("/dev/zram0 partition 8388608 0 100\n/swap\\040file file 4194304 0 -2\n", 0, "swapon -p 101"),
        ("/dev/zram0 partition 8388608 0 100\n/dev/sda2 partition 1048576 524288 101\n", 512, "swapon -p 101"),
    ],
)
def test_only_swap_that_fills_before_any_zram_counts(tmp_path, monkeypatch, lines, free_mib, command):
    (tmp_path / "swaps").write_text(SWAPS + lines)
    devices = swap.devices(tmp_path)
    assert swap.free_on_disk_mib(devices) == free_mib
    monkeypatch.setattr(swap, "devices", lambda: devices)
    with pytest.raises(LabError) as refusal:
        checks.swap_possible(1000)
    assert command in refusal.value.fix
