"""The advice of `inspect --estimate`, on made-up hosts."""

import math

import pytest

from lab.host import ksmtuned, qemu
from lab.host.managers import managers
from lab.host.procfs import Identity
from lab.inspect.advice import Host, advise, how_to_apply
from lab.inspect.processes import Process
from tests.inspect.test_inspect import LIBVIRT, mapping

PLAIN = Host(memory_mib=20_480, available_mib=12_048, ksm={"advisor_mode": "none"}, managers=[])


def vm(pid, ram_mib=1000, flags="dc mg", qemu_mib=0):
    guest = qemu.parse(LIBVIRT.split())
    return Process(Identity(pid, 1), f"vm{pid}", guest, [mapping(flags, mib=ram_mib)], False, 0, 0, qemu_mib * 1024)


def advised(saving, *, zeros=0, error=0, merged=0, held=1000, ram=1000, host=PLAIN, others=(), blocked=0, qemu_mib=0):
    """Four VMs, with these MiB each."""
    parts = [
        {"pid": pid, "vm": True, "saving_mib": saving, "zero_mib": zeros, "resident_mib": held} for pid in range(4)
    ]
    each = {"saving_mib": saving, "zero_mib": zeros, "resident_mib": held, "bookkeeping_mib": held / 64}
    each |= {"further_mib": saving - merged, "further_zero_mib": 0 if merged else zeros}
    each |= {"error_mib": error, "unmergeable_mib": blocked}
    estimate = {key: 4 * mib for key, mib in each.items()} | {"processes": parts, "left_out": []}
    return advise(estimate, [vm(pid, ram, qemu_mib=qemu_mib) for pid in range(4)], others, host)


@pytest.mark.parametrize(
    ("saving", "more", "enable", "words"),
    [
        (400, {}, "yes", "would save 1,538 of the 4,000 MiB"),
        (400, {"qemu_mib": 100}, "yes", "1,538 of the 4,400 MiB in use by the VMs and QEMU (35%)"),
        (110, {}, "no", "short of the 10%"),
        (0, {"blocked": 900}, "no", "cannot take 3,600 MiB"),
        (400, {"zeros": 350}, "unsure", "with zeros"),
        (120, {"error": 10}, "unsure", "It takes 10%"),
        (400, {"ram": 4000}, "unsure", "data in only 4,000 of their 16,000 MiB"),
        (400, {"others": [vm(9)]}, "unsure", "knows no tenants"),
        (400, {"others": [vm(9, flags="dc")]}, "yes", "38%"),
    ],
)
def test_only_a_saving_that_lasts_is_a_yes_and_only_a_yes_turns_ksm_on(saving, more, enable, words):
    advice = advised(saving, **more)
    assert advice["enable"] == enable
    assert words in " ".join(advice["reasons"])
    assert ("run" in advice["settings"]) == (enable == "yes")
    assert "not measured" in advice["speed"]


def test_more_vms_is_net_of_zeros_records_and_a_reserve_and_the_same_once_merged():
    advice = advised(500, zeros=100)
    # 10,000 MiB are to spare. KSM keeps three quarters of 400 MiB a VM, less its records.
    kept = 300 - 1000 / 64
    assert advice["more_vms_without_ksm"] == 10
    assert advice["more_vms"] == math.floor((10_000 + 4 * kept) / (1000 - kept)) - 10 == 5
    assert (advice["reserve_mib"], advice["gain_mib"]) == (800, 1600)
    later = advised(500, zeros=100, merged=500, host=Host(20_480, 14_048, {}, []))
    assert (later["more_vms_without_ksm"], later["more_vms"], later["gain_mib"]) == (10, 5, 0)
    assert advised(500, zeros=500)["more_vms"] == 0


def test_an_outsider_is_named_with_its_fix():
    (outsider,) = advised(400, others=[vm(9)])["outsiders"]
    assert outsider["name"] == "vm9"
    assert "<nosharepages/>" in outsider["fix"]


@pytest.mark.parametrize(("gib", "pages", "seconds"), [(1, 100, 210), (25, 874, 600), (256, 2500, 2148)])
def test_the_rate_covers_the_guests_ram_in_the_stated_time(gib, pages, seconds):
    advice = advised(400 * gib, held=1024 * gib, ram=1024 * gib)
    assert advice["settings"] == {"pages_to_scan": pages, "sleep_millisecs": 20, "run": 1}
    assert advice["pass_seconds"] == seconds >= 4 * gib * 262_144 / pages * 0.02 - 1


def test_the_settings_are_for_whatever_rules_ksm():
    tuned = Host(262_144, 100_000, {}, ["ksmtuned (running)"])
    advice = advised(10_000, held=25_600, ram=25_600, host=tuned)
    assert advice["settings"] == {
        "KSM_NPAGES_MIN": 874,
        "KSM_NPAGES_MAX": 874,
        "KSM_SLEEP_MSEC": 320,
        "KSM_THRES_COEF": 100,
    }
    assert "/etc/ksmtuned.conf" in how_to_apply(advice, tuned.managers)[0]
    advisor = advised(400, host=Host(20_480, 12_048, {"advisor_mode": "scan-time"}, []))
    assert advisor["settings"] == {"advisor_target_scan_time": 600, "run": 1}
    assert "  KSM_ENABLED=1" in how_to_apply(advised(400), ["qemu-kvm (sets KSM at boot)"])


@pytest.mark.parametrize(
    ("text", "percent"), [("# KSM_THRES_COEF=5\n", 20), ('KSM_THRES_COEF=5\nKSM_THRES_COEF="35" # more', 35)]
)
def test_ksmtuned_is_named_as_the_cause_of_an_idle_ksm(tmp_path, monkeypatch, text, percent):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/ksmtuned.conf").write_text(text)
    monkeypatch.setattr(ksmtuned, "is_running", lambda proc: True)
    assert f"keeps KSM off until under {percent}% of the RAM is to spare" in managers({"run": "0"}, tmp_path)[0]


def test_a_unit_a_script_and_ubuntus_off_switch_are_managers(tmp_path):
    files = {
        "etc/rc.local": "echo 1 > /sys/kernel/mm/ksm/run",
        "etc/systemd/system/multi-user.target.wants/mine.service": "ExecStart=sh -c 'tee /sys/kernel/mm/ksm/run'",
        "etc/cron.d/reads": "* * * * * root cat /sys/kernel/mm/ksm/run >/var/log/x\n# echo 1 >/sys/kernel/mm/ksm/run",
        "etc/default/qemu-kvm": 'KSM_ENABLED="0"',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "proc").mkdir()
    found = " ".join(managers({}, tmp_path))
    assert "rc.local" in found
    assert "mine.service" in found
    assert "KSM_ENABLED=0" in found
    assert "cron" not in found
