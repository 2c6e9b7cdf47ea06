"""Real guests, traced through the command line."""

import json
import signal

import pytest

from tests.footprint.marks import needs_plugins
from tests.support import counter, guests, host_state, ksmlab, started, until

pytestmark = [pytest.mark.vm, needs_plugins]

# The path says how many whole pages a request reads: of the common data, of the guest's own, and of common pages to
# which it also writes what they hold already.
PLANTED = """
path = "/{common}/{own}/{rewritten}"
common_mib = 4
unique_mib = 4

[files]
"/srv/planted.py" = '''
import mmap
import os
import socket

def mapped(name):
    # A new image is tried without any data.
    if not os.path.exists("/run/" + name):
        return bytearray(b"x" * (4 << 20))
    with open("/run/" + name + "/data", "r+b") as file:
        return mmap.mmap(file.fileno(), 0)

def read(data, first, pages):
    # The data has no zero byte, so this looks at every byte.
    assert data.find(bytes(1), first * 4096, (first + pages) * 4096) == -1

common_data = mapped("common")
own_data = mapped(socket.gethostname())
server = socket.create_server(("", 80), backlog=1024)
while True:
    client, _ = server.accept()
    with client:
        words = client.recv(4096).split()
        if not words:
            continue
        common, own, rewritten = map(int, words[1].split(b"/")[1:])
        read(common_data, 0, common)
        read(own_data, 0, own)
        read(common_data, 512, rewritten)
        for page in range(512, 512 + rewritten):
            common_data[page * 4096] = common_data[page * 4096]
        client.sendall(b"HTTP/1.0 200 OK\\r\\nContent-Length: 2\\r\\n\\r\\nok")
'''

[debian]
packages = ["python3"]
start = "exec python3 -IS /srv/planted.py"
"""


def traced(folder, *flags):
    """The footprints, by the guests' kernel arguments."""
    ksmlab("footprint", "trace", "--guest", "debian", *flags, "--out", folder)
    shown = json.loads(ksmlab("footprint", "show", folder, "--cache", "3M", "--json").stdout)
    return {footprint["kernel_args"]: footprint for footprint in shown["footprints"]}


def test_a_trace_finds_that_kaslr_costs_sharing_and_leaves_the_host_as_found(image, odd_settings, tmp_path):
    before = host_state()
    footprints = traced(tmp_path)
    assert host_state() == before
    assert 300 < footprints["nokaslr"]["request_kib"] < 1500
    assert footprints[""]["request_kib"] == pytest.approx(footprints["nokaslr"]["request_kib"], rel=0.1)
    # Without KASLR the kernel's code merges, and the server's code does either way.
    assert footprints["nokaslr"]["shared_kib"] > 1.5 * footprints[""]["shared_kib"]
    assert footprints[""]["shared_kib"] > 50


@pytest.mark.long
def test_a_planted_footprint_is_found(tmp_path):
    def plant(name, **pages):
        workload = tmp_path / f"{name}.toml"
        workload.write_text(PLANTED.format(**pages))
        return traced(tmp_path / name, "--workload", workload)

    bare = plant("bare", common=0, own=0, rewritten=0)
    planted = plant("planted", common=64, own=32, rewritten=32)
    for kernel_args in ("nokaslr", ""):
        added = {key: planted[kernel_args][key] - bare[kernel_args][key] for key in ("request_kib", "shared_kib")}
        print(f"kernel_args={kernel_args!r} added {added}")
        assert added["request_kib"] == pytest.approx(4 * (64 + 32 + 32), rel=0.15)
        assert added["shared_kib"] == pytest.approx(4 * 64, rel=0.15)


@pytest.mark.long
def test_a_trace_that_is_killed_as_it_merges_leaves_the_host_as_found(image, odd_settings, tmp_path):
    before = host_state()
    with started("footprint", "trace", "--guest", "debian", "--out", tmp_path / "trace", log=tmp_path / "log") as child:
        until(lambda: len(guests(child)) == 4, child=child)
        until(lambda: counter("pages_sharing"), child=child)
        child.send_signal(signal.SIGKILL)
        child.wait()
        until(lambda: host_state() == before, timeout_s=60)
    assert list((tmp_path / "trace").iterdir()) == []
