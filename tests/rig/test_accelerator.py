import json

import pytest

from lab.errors import LabError
from lab.fleet import accelerator
from lab.fleet.accelerator import Acceleration
from lab.plan.values import Accel

SLOW = Acceleration(Accel.TCG, "no guest booted with it in 30 s")


@pytest.fixture
def host(tmp_path, monkeypatch):
    """With /dev/kvm, and a failed probe from earlier in this boot."""
    memo = tmp_path / "kvm.json"
    memo.write_text(json.dumps({"boot_id": accelerator.boot_id(), "accel": "tcg", "reason": SLOW.reason}))
    monkeypatch.setattr(accelerator, "_MEMO", memo)
    monkeypatch.setattr(accelerator, "_DEVICE", memo)
    return lambda is_a_vm: monkeypatch.setattr(accelerator.facts, "is_virtual_machine", lambda: is_a_vm)


def test_on_bare_metal_a_failed_probe_is_an_error_and_is_not_remembered(host):
    host(is_a_vm=False)
    with pytest.raises(LabError) as caught:
        accelerator.choose("auto", lambda: SLOW)
    assert "--accel tcg" in caught.value.fix
    assert accelerator.choose("auto", lambda: Acceleration(Accel.KVM, "booted")).accel == "kvm"


def test_inside_a_vm_it_means_emulation(host):
    host(is_a_vm=True)
    assert accelerator.choose("auto", pytest.fail) == SLOW
