"""Waiting for guests to come to rest, on a made-up clock."""

from types import SimpleNamespace

import pytest

from lab.rig import meters
from lab.rig.evidence import Idle


@pytest.mark.parametrize(
    ("cpu_until_s", "disk_until_s", "has_booted", "waited_s", "idle"),
    [
        (0, 0, True, 6, Idle(0, 0)),
        (20, 0, True, 26, Idle(0, 0)),
        (0, 30, True, 36, Idle(0, 0)),
        (999, 0, True, 90, Idle(50, 0)),
        (0, 0, False, 2, Idle(0, 0)),
        (0, 999, False, 10, Idle(0, 1024)),
    ],
)
def test_the_wait_lasts_until_the_busiest_guest_rests(
    monkeypatch, cpu_until_s, disk_until_s, has_booted, waited_s, idle
):
    slept = []
    monkeypatch.setattr(meters, "time", SimpleNamespace(monotonic=lambda: sum(slept), sleep=slept.append))
    # A tenth of every second goes to halt polling, which is no work.
    cpu_s = {0: lambda: sum(slept) / 10, 1: lambda: sum(slept) / 10 + min(sum(slept), cpu_until_s) / 2}
    monkeypatch.setattr(meters.procfs, "cpu_seconds", lambda pid: cpu_s[pid]())
    guests = [
        SimpleNamespace(
            qemu=SimpleNamespace(pid=pid),
            halt_polling_s=lambda: sum(slept) / 10,
            disk_bytes=lambda pid=pid: pid * min(sum(slept), disk_until_s) << 20,
        )
        for pid in cpu_s
    ]
    fleet = SimpleNamespace(web=lambda: guests, require_alive=lambda: None)
    assert (meters.settle(fleet, 90, has_booted=has_booted), sum(slept)) == (idle, waited_s)
