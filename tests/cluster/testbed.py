"""A controller and hosts with real sshds, each in network and mount namespaces of its own, on one private bridge.

They share the machine's kernel and processes, and so its KSM and the lab's lock. What a host writes to a temporary,
home, log or /etc folder goes to an overlay in memory, where a test can see it and nothing outlasts the test.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

SUBNET = "10.202.0"
DEAD = f"{SUBNET}.250"
HOME = "/var/tmp/ksmlab-under-test"
_HOST_SCRIPT = """
cd "$0"; mount -t tmpfs layers layers; mkdir layers/run
mount -t tmpfs run layers/run; mkdir layers/run/sshd layers/run/ksmlab layers/run/layers
mkdir -p /run/ksmlab; mount --bind /run/ksmlab layers/run/ksmlab; mount --bind layers layers/run/layers
mount --rbind layers/run /run; cd /run/layers
for folder in /tmp /var/tmp /var/log /root /etc; do
    mkdir -p "upper$folder" "work$folder"; chmod --reference=$folder "upper$folder"
    mount -t overlay overlay -o "lowerdir=$folder,upperdir=$PWD/upper$folder,workdir=$PWD/work$folder" $folder
done
until ip link show there >/dev/null 2>&1; do sleep 0.05; done
ip address add "$1/24" dev there; ip link set there up; ip link set lo up
exec /usr/sbin/sshd -D -f "$0/sshd_config" -o "ListenAddress=$1" -E /run/sshd.log
"""


def _await(what: str, probe: Any) -> None:
    deadline = time.monotonic() + 60
    while not probe():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.02)


def _network_of(pid: int) -> Path | None:
    try:
        return Path(f"/proc/{pid}/ns/net").readlink()
    except OSError:
        return None


@dataclass(frozen=True)
class Machine:
    pid: int
    address: str

    def path(self, inner: str) -> Path:
        """Where the test finds a path of this machine's own file system."""
        return Path(f"/proc/{self.pid}/root{inner}")

    def inside(self, *argv: object) -> list[str]:
        return ["nsenter", f"--target={self.pid}", "--net", *map(str, argv)]

    def processes(self) -> list[psutil.Process]:
        """Every process in its network namespace, apart from the first."""
        network = _network_of(self.pid)
        processes = []
        for pid in psutil.pids():
            if pid != self.pid and network and _network_of(pid) == network:
                with contextlib.suppress(psutil.Error):
                    processes.append(psutil.Process(pid))
        return processes

    def written(self) -> set[str]:
        """Every file and folder that it has made or changed, logs apart."""
        upper = self.path("/run/layers/upper")
        tops = [upper / top for top in ("tmp", "var/tmp", "root", "etc")]
        return {f"/{path.relative_to(upper)}" for top in tops for path in top.rglob("*")}


@contextlib.contextmanager
def _machine(address: str, *argv: object) -> Iterator[Machine]:
    with subprocess.Popen(["unshare", "--net", "--mount", *map(str, argv)], stdin=subprocess.DEVNULL) as first:
        try:
            _await("a namespace", lambda: _network_of(first.pid) != _network_of(os.getpid()))
            machine = Machine(first.pid, address)
            try:
                yield machine
            finally:
                # SIGTERM lets a sweep restore KSM, which SIGKILL would not.
                left = machine.processes()
                for process in left:
                    with contextlib.suppress(psutil.Error):
                        process.send_signal(signal.SIGTERM)
                _await("a test host's processes to end", lambda: not set(left) & set(machine.processes()))
        finally:
            first.kill()


@dataclass(frozen=True)
class Bed:
    folder: Path
    controller: Machine
    hosts: list[Machine]

    def inventory(self, hosts: dict[str, Machine | str], **variables: object) -> Path:
        """A host may be given as a bare address."""
        entries = {name: {"ansible_host": getattr(host, "address", host)} for name, host in hosts.items()}
        common = {"ansible_python_interpreter": "/usr/bin/python3", "ksmlab_home": HOME, **variables}
        path = self.folder / "inventory.json"
        path.write_text(json.dumps({"all": {"hosts": entries, "vars": common}}))
        return path

    def command(self, *program: object) -> list[str]:
        """Run on the controller, in the folder that has ansible.cfg. By default the program is ksmlab."""
        ksmlab = (sys.executable, Path(__file__).resolve().parents[2] / "bench.py")
        env = ["env", f"--chdir={self.folder}", "--unset=ANSIBLE_CONFIG", f"ANSIBLE_HOME={self.folder}/home"]
        return self.controller.inside(*env, "LC_ALL=C.UTF-8", *(program or ksmlab))

    def add_visitor(self, host: Machine, root_password: str) -> None:
        """A login that is not root's. The accounts change in the host's overlay alone."""
        assert "overlay /etc overlay" in Path(f"/proc/{host.pid}/mounts").read_text()
        script = f"useradd -M -d /var/tmp visitor; echo root:{root_password} | chpasswd; chmod 755 {self.folder}"
        subprocess.run(host.inside("--mount", "sh", "-ec", script), check=True)

    def plug(self, host: Machine, state: str) -> None:
        link = f"to{self.hosts.index(host)}"
        subprocess.run(self.controller.inside("ip", "link", "set", link, state), check=True)


def _configure(folder: Path, addresses: list[str]) -> None:
    for name in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    (folder / "layers").mkdir()
    (folder / "sshd_config").write_text(
        f"HostKey {folder}/host_key\nAuthorizedKeysFile {folder}/user_key.pub\nSubsystem sftp internal-sftp\n"
        "StrictModes no\nPidFile none\nUsePAM yes\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        # This keeps logins away from root's own shell start-up files.
        "SetEnv HOME=/var/tmp\n"
    )
    (folder / "known_hosts").write_text(f"{','.join(addresses)} {(folder / 'host_key.pub').read_text()}")
    (folder / "ssh_config").write_text(f"IdentityFile {folder}/user_key\nUserKnownHostsFile {folder}/known_hosts\n")
    (folder / "ansible.cfg").write_text(
        "[defaults]\nremote_user = root\n"
        f"[ssh_connection]\nssh_args = -F {folder}/ssh_config -o ControlMaster=auto -o ControlPersist=5s\n"
    )


@contextlib.contextmanager
def bed(count: int) -> Iterator[Bed]:
    addresses = [f"{SUBNET}.{number + 2}" for number in range(count)]
    with contextlib.ExitStack() as stack:
        # The path is short, because ssh's control sockets are in it.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bed-", dir="/tmp")))
        _configure(folder, addresses)
        hosts = [
            stack.enter_context(_machine(address, "sh", "-ec", _HOST_SCRIPT, folder, address)) for address in addresses
        ]
        controller = stack.enter_context(_machine(f"{SUBNET}.1", "sleep", "infinity"))
        lines = ["link add lan type bridge", f"address add {controller.address}/24 dev lan"]
        lines += ["link set lan up", "link set lo up"]
        for place, host in enumerate(hosts):
            lines += [f"link add to{place} type veth peer name there netns {host.pid}"]
            lines += [f"link set to{place} master lan up"]
        subprocess.run(controller.inside("ip", "-batch", "-"), input="\n".join(lines), text=True, check=True)
        for log in (host.path("/run/sshd.log") for host in hosts):
            _await("an sshd", lambda log=log: log.exists() and "listening" in log.read_text())
        yield Bed(folder, controller, hosts)
