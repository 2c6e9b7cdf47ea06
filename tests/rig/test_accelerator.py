import json

import pytest

from lab.errors import LabError
from lab.fleet import accelerator
from lab.fleet.accelerator import Acceleration
from lab.plan.values import Accel
from tests.host.pretend import pretend_host

SLOW = Acceleration(Accel.TCG, "no VM booted with it in 30 s")
BOOTED = Acceleration(Accel.KVM, "booted")


def after_a_failed_trial(root, cpu_flags, boot_id="this-boot"):
    trial = json.dumps({"boot_id": boot_id, "accel": "tcg", "reason": SLOW.reason})
    return pretend_host(root, {"run/ksmlab/kvm.json": trial, "proc/cpuinfo": f"flags\t\t: {cpu_flags}"})


def test_on_bare_metal_a_failed_trial_is_an_error_and_is_not_remembered(tmp_path):
    host = after_a_failed_trial(tmp_path, "vmx")
    with pytest.raises(LabError) as caught:
        accelerator.choose("auto", host, lambda: SLOW)
    assert "--accel tcg" in caught.value.fix
    assert accelerator.choose("auto", host, lambda: BOOTED) == BOOTED


def test_inside_a_vm_it_means_emulation(tmp_path):
    assert accelerator.choose("auto", after_a_failed_trial(tmp_path, "vmx hypervisor"), pytest.fail) == SLOW


def test_a_reboot_voids_it(tmp_path):
    host = after_a_failed_trial(tmp_path, "vmx hypervisor", boot_id="an earlier boot")
    assert accelerator.choose("auto", host, lambda: BOOTED) == BOOTED
