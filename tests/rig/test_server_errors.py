"""A VM whose server runs, but answers with an error."""

import os
import socket
from types import SimpleNamespace

import pytest

from lab.fleet import guest as module
from lab.fleet.guest import Guest, boot_failure


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """Ask a VM for its page every 20 s, and have it answer with these statuses in turn."""
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    (tmp_path / "console").write_text("ksmlab: booted")
    box = SimpleNamespace(path=lambda _: tmp_path / "console")
    slot = SimpleNamespace(name="web1", address="web1", console="console")
    qemu = SimpleNamespace(pid=os.getpid(), state=lambda: "S", alive=lambda: True)
    guest = Guest(slot, SimpleNamespace(box=box), None, qemu, False, 10)

    def ask(*statuses, own_image=True):
        for status in statuses:
            client, server = socket.socketpair()
            with server:
                server.sendall(b"HTTP/1.0 %d Status\r\nContent-Length: 0\r\n\r\n" % status)
                box.connect = lambda *_, client=client, **__: client
                guest.fetch(SimpleNamespace(port=80, path="/", builds_an_image=own_image))
            clock.now += 20
        return guest

    return ask


def test_a_server_that_keeps_answering_500_is_given_up(asked):
    assert asked(500, 500, 500).trouble() == "web1: / gives status 500, and has for 30 s"


@pytest.mark.parametrize("statuses", [(500, 500), (503, 503, 503), (500, 500, 503, 500), (500, 500, 200)])
def test_a_server_that_may_be_starting_is_waited_for(asked, statuses):
    assert asked(*statuses).trouble() is None


def test_a_users_disk_gets_the_whole_wait(asked):
    assert asked(500, 500, 500, own_image=False).trouble() is None


@pytest.mark.parametrize("status", [404, 500])
def test_the_fix_is_about_the_page_and_not_about_memory(asked, status):
    error = boot_failure(asked(status, status, status), SimpleNamespace(boot_timeout_s=180), has_address=None)
    assert "must give status 200" in error.fix
    assert "memory" not in error.fix
