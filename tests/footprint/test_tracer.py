"""The tracer's parts that need no guest."""

from dataclasses import replace

import numpy as np
import pytest

from lab.errors import LabError
from lab.footprint import plugin, tracer
from lab.host import packages
from lab.host.record import current_host
from tests.footprint.made_up import numbers
from tests.footprint.marks import needs_plugins


def combined(host_frames, written=((), (), ())):
    """Each guest's one request touches the second line of its pages 3, 1 and 0."""
    logged = [([numbers([3 * 64 + 1, 64 + 1, 1])], numbers(pages)) for pages in written]
    return tracer.combine(logged, list(map(np.array, host_frames)))


def shared_of(guests):
    return [guest.shared.tolist() for guest in guests]


def test_a_trace_keeps_the_touched_pages_and_the_order_of_their_lines():
    guest = combined([[0] * 4] * 3)[0]
    assert guest.pages.tolist() == [0, 1, 3]
    assert guest.requests[0].tolist() == [2 * 64 + 1, 64 + 1, 1]


def test_a_page_is_shared_wherever_the_other_guests_have_its_frame():
    guests = combined([[70, 90, 0, 0], [0, 0, 90, 70], [90, 70, 0, 0]])
    assert shared_of(guests) == [[1, 2, 0], [0, 0, 1], [2, 1, 0]]


def test_a_page_that_only_two_guests_share_is_not_shared():
    assert shared_of(combined([[70, 0, 0, 0], [70, 0, 0, 0], [0, 0, 0, 0]])) == [[0, 0, 0]] * 3


def test_a_page_that_one_guest_wrote_is_shared_by_none():
    assert shared_of(combined([[70, 90, 0, 0]] * 3, written=[[], [0], []])) == [[0, 1, 0]] * 3


@pytest.mark.system
@needs_plugins
def test_this_hosts_qemu_loads_the_plugin():
    assert plugin.build().startswith(b"\x7fELF")


@pytest.mark.system
def test_a_qemu_without_plugins_is_told_with_its_own_words(tmp_path, monkeypatch):
    qemu = tmp_path / "qemu"
    qemu.write_text("#!/bin/sh\necho plugin interface not enabled in this build >&2\nexit 1\n")
    qemu.chmod(0o755)
    monkeypatch.setattr(plugin, "QEMU", str(qemu))
    with pytest.raises(LabError, match=r"cannot load the plugin.*\n.*not enabled in this build") as refusal:
        plugin.build()
    assert "trace on Debian" in refusal.value.fix


def test_a_missing_compiler_is_told_with_the_command_that_installs_it(monkeypatch):
    host = replace(current_host(), programs=frozenset(), os_release={"ID": "debian"})
    monkeypatch.setattr(packages, "current_host", lambda: host)
    with pytest.raises(LabError, match="not installed: gcc") as refusal:
        plugin.build()
    assert "gcc libc6-dev" in refusal.value.fix
