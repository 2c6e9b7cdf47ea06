"""--load-host with a real sshd. The lab's host and the load host are both network namespaces made here."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from tests.support import COMMAND, descendants, ksmlab, quick_plan, rows, started, until

pytestmark = [pytest.mark.vm, pytest.mark.long, pytest.mark.usefixtures("image")]
LAB = "10.201.0.1"
PEER = "10.201.0.2"
STRANGER = "10.201.0.3"
PEER_SCRIPT = f"""
until ip link show there >/dev/null 2>&1; do sleep 0.1; done
ip address add {PEER}/24 dev there; ip address add {STRANGER}/24 dev there; ip link set there up
mount -t tmpfs run /run; mkdir /run/sshd
exec /usr/sbin/sshd -D -f "$0/sshd_config" -E "$0/sshd.log"
"""


def inside(host, *argv):
    return ["nsenter", f"--target={host.pid}", "--net", "--mount", *map(str, argv)]


@pytest.fixture
def hosts(tmp_path):
    for name in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name], check=True)
    (tmp_path / "sshd_config").write_text(
        f"ListenAddress {PEER}\nHostKey {tmp_path}/host_key\nAuthorizedKeysFile {tmp_path}/user_key.pub\n"
        "StrictModes no\nPidFile none\nUsePAM yes\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
    )
    (tmp_path / "known_hosts").write_text(f"{PEER} {(tmp_path / 'host_key.pub').read_text()}")
    (tmp_path / "ssh_config").write_text(
        f"IdentityFile {tmp_path}/user_key\nUserKnownHostsFile {tmp_path}/known_hosts\n"
    )
    with ExitStack() as stack:
        outer_network = Path("/proc/self/ns/net").readlink()
        made = []
        for argv in (["sleep", "900"], ["--pid", "--fork", "--kill-child", "sh", "-c", PEER_SCRIPT, tmp_path]):
            host = stack.enter_context(subprocess.Popen(["unshare", "--net", "--mount", *argv]))
            stack.callback(host.kill)
            until(lambda host=host: Path(f"/proc/{host.pid}/ns/net").readlink() != outer_network)
            made.append(host)
        lab, peer = made
        until(lambda: psutil.Process(lab.pid).name() == "sleep")
        script = (
            f"ip link add here type veth peer name there netns {peer.pid}; ip address add {LAB}/24 dev here;"
            f"ip link set here up; mount --bind {tmp_path}/ssh_config /etc/ssh/ssh_config"
        )
        subprocess.run(inside(lab, "sh", "-ec", script), check=True)
        until(lambda: (tmp_path / "sshd.log").exists() and "listening" in (tmp_path / "sshd.log").read_text(), 30)
        yield lab, peer


def test_load_comes_from_the_peer_alone_and_a_lost_connection_stops_it(hosts, tmp_path, monkeypatch):
    monkeypatch.delenv("SUDO_UID", raising=False)
    lab, peer = hosts
    out = tmp_path / "run"
    flags = ("--vms", 1, "--ksm", "off", "--seconds", 5, "--load-host", f"root@{PEER}", "--out", out)

    def generator():
        """The command line of the ab that measures, as opposed to one that warms up."""
        for _, words in descendants(peer, "ab"):
            if "-t" in words and words[words.index("-t") + 1] == "5":
                return words
        return None

    def listening():
        return subprocess.check_output(inside(lab, "ss", "-Hltn"), text=True).splitlines()

    with started("sweep", quick_plan(tmp_path), *flags, log=tmp_path / "log", command=inside(lab, *COMMAND)) as child:
        url = until(generator, child=child)[-1]
        ssh = descendants(child, "ssh")[0][0]
        assert len(listening()) == 1
        assert url.startswith(f"http://{LAB}:")
        curl = ["curl", "--noproxy", "*", "-sfo", "/dev/null", "-m", "5", "--interface", STRANGER, url]
        assert subprocess.run(inside(peer, *curl)).returncode in (52, 56)
        ssh.kill()
        until(lambda: not generator(), 2)
        assert child.wait(300) == 0, (tmp_path / "log").read_text()

    lost, *_, good = rows(out)
    assert not lost["valid"]
    assert "the connection to the load host was lost" in lost["problems"]
    assert lost["rps"] is None
    assert good["valid"]
    assert good["relay_cpu_ms_per_request"] > 0
    assert good["load_cpu_ms_per_request"] is not None
    assert listening() == []
    assert not any(PEER.encode() in path.read_bytes() for path in out.rglob("*") if path.is_file())


def test_when_the_network_falls_silent_the_generator_ends_by_itself(hosts, tmp_path, monkeypatch):
    monkeypatch.delenv("SUDO_UID", raising=False)
    lab, peer = hosts
    out = tmp_path / "run"
    plan = quick_plan(tmp_path, "attempts = 1")
    flags = ("--vms", 1, "--ksm", "off", "--seconds", 120, "--load-host", f"root@{PEER}", "--out", out)
    with started("sweep", plan, *flags, log=tmp_path / "log", command=inside(lab, *COMMAND)) as child:
        until(lambda: any("120" in words for _, words in descendants(peer, "ab")), child=child)
        subprocess.run(inside(lab, "ip", "link", "set", "here", "down"), check=True)
        until(lambda: not descendants(peer, "ab"), 25)
        assert child.wait(300) == 1
    assert "the connection to the load host was lost" in rows(out)[0]["problems"]


def test_twins_are_loaded_from_the_peer_through_a_relay_each(hosts, tmp_path, monkeypatch):
    monkeypatch.delenv("SUDO_UID", raising=False)
    out = tmp_path / "run"
    flags = ("--pairing", "twins", "--vms", 1, "--ksm", "off,merged", "--seconds", 4, "--load-host", f"root@{PEER}")
    ksmlab("sweep", quick_plan(tmp_path), *flags, "--out", out, command=inside(hosts[0], *COMMAND))
    merged, off = (row for row in rows(out) if row["valid"])
    assert merged["baseline_rps"] == off["rps"]
    assert merged["saved_mib"] > 10
    assert off["saved_mib"] == 0
    for row in (merged, off):
        assert row["relay_cpu_ms_per_request"] > 0
        assert 0 < row["p50_ms"] < row["p99_ms"]
    assert not any(PEER.encode() in path.read_bytes() for path in out.rglob("*") if path.is_file())
