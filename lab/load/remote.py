"""Run a load tool on another machine, over the user's own ssh."""

import contextlib
import os
import pwd
import re
import shlex
import socket
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from lab import interrupts, process
from lab.errors import LabError
from lab.host import procfs
from lab.host.facts import version_in
from lab.load.generator import Local, Tick, ToolRun, collect
from lab.load.reading import Reading
from lab.load.tools import EXTRA_OUTPUT, SAMPLES, LoadSpec, Tool
from lab.results.files import scrub
from lab.sandbox.templates import render

SILENCE_S = 10
_SSH_OPTIONS = (
    *("BatchMode=yes", "ConnectTimeout=15", "ServerAliveInterval=3", "ServerAliveCountMax=3"),
    # A shared connection would outlive the lab, and with it the generator's lifeline.
    *("ControlPath=none", "ClearAllForwardings=yes", "LogLevel=ERROR"),
)
_END = re.compile(r"^ksmlab-end (\d+) (\d+)m([\d.,]+)s (\d+)m([\d.,]+)s$", re.MULTILINE)


def _ssh(destination: str, script: str) -> list[str]:
    """The command that runs a script there. Under sudo, ssh runs as the caller, with the caller's keys."""
    ssh = ["ssh", "-T", *(f"-o{option}" for option in _SSH_OPTIONS), "--", destination, f"sh -c {shlex.quote(script)}"]
    if not os.environ.get("SUDO_UID", "").isdigit():
        return ssh
    user = pwd.getpwuid(int(os.environ["SUDO_UID"]))
    become = [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--init-groups", "--pdeathsig=keep"]
    return ["setpriv", *become, "env", f"HOME={user.pw_dir}", *ssh]


@dataclass(frozen=True)
class Peer:
    """The machine that runs the load tool."""

    destination: str
    address: str
    # This is the lab host's address, as the peer sees it.
    own_address: str
    cpus: int
    tool_version: str | None

    @classmethod
    def reach(cls, destination: str, tool: Tool) -> Self:
        """Log in to check that the tool is there, and to learn the addresses of both ends."""
        script = (
            f'echo "ksmlab-peer $SSH_CONNECTION $(nproc)"; command -v {tool.name} timeout >/dev/null || exit 127; '
            f'h=$(mktemp -d); HOME=$h {tool.name} {tool.version_flag} 2>&1; rm -rf "$h"'
        )
        status, out, err = process.attempt(_ssh(destination, script), timeout_s=60)
        greeting = re.search(r"^ksmlab-peer (\S+) \d+ (\S+) \d+ (\d+)$", out, re.MULTILINE)
        if greeting is None:
            raise LabError(
                f"--load-host: ssh to {destination} failed\n{process.tail(err or out)}",
                f"make `ssh {destination} true` work without a prompt; for an agent, use sudo"
                " --preserve-env=SSH_AUTH_SOCK",
            )
        if status != 0:
            raise LabError(f"--load-host: {tool.name} is not installed on {destination}", "install it there")
        # SSH_CONNECTION has the client's address first, and the client is this host.
        own_address, address, cpus = greeting.groups()
        peer = cls(destination, address, own_address, int(cpus), version_in(out[greeting.end() :]))
        # Listen once now, so that NAT between the two shows before any VM boots.
        peer.listen().close()
        return peer

    def listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.own_address else socket.AF_INET
        try:
            return socket.create_server((self.own_address, 0), family=family, backlog=4096)
        except OSError:
            raise LabError(
                f"--load-host: {self.destination} sees this host as {self.own_address}, which is not one of its"
                " addresses",
                "use a load host that reaches this one directly, without NAT or a jump host",
            ) from None


@dataclass(frozen=True)
class Remote:
    """A generator on the peer. Its load comes in through the relay, which listens on `port`."""

    peer: Peer
    port: int
    relay_pid: int

    def _script(self, tool: Tool, job: LoadSpec) -> str:
        command = tool.command(job)
        return render(
            Path(__file__).with_name("remote.sh.j2"),
            command=shlex.join(command.argv),
            files=command.files,
            quote=shlex.quote,
            extra_output=EXTRA_OUTPUT,
            samples=SAMPLES,
            silence_s=SILENCE_S,
        )

    def run(self, tool: Tool, job: LoadSpec, tick: Tick = lambda: None) -> ToolRun:
        address = self.peer.own_address
        netloc = f"[{address}]:{self.port}" if ":" in address else f"{address}:{self.port}"
        job = replace(job, url=urlsplit(job.url)._replace(netloc=netloc).geturl(), cpus=self.peer.cpus)
        relay_before_s = procfs.cpu_seconds(self.relay_pid)
        # The script kills the tool if its stdin falls silent, so no load outlives the lab or the connection.
        lifeline, held = socket.socketpair()
        with lifeline, held:
            held.setblocking(False)

            def beat() -> None:
                with contextlib.suppress(OSError):
                    held.send(b".\n")
                tick()

            argv = _ssh(self.peer.destination, self._script(tool, job))
            child = process.spawn(argv, stdin=lifeline, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            _, output = collect(child, job.timeout_s, beat)
        relay_after_s = procfs.cpu_seconds(self.relay_pid)
        # The script prints the tool's output, then the samples, then a line with the exit status and CPU time.
        output, _, rest = output.partition("ksmlab-samples\n")
        samples, marker, last_lines = rest.rpartition("ksmlab-end")
        if marker:
            output += marker + last_lines
        elif rest:
            output += process.tail(rest, 3)
        end = _END.search(output)
        output = scrub(output, self.peer.address, self.peer.own_address, *self.peer.destination.split("@"))
        if end is None:
            lost = Reading(tool.name, complaints=["the connection to the load host was lost"])
            return ToolRun(lost, output, None, 1)
        user_m, user_s, system_m, system_s = (float(part.replace(",", ".")) for part in end.groups()[1:])
        return ToolRun(
            tool.read(job, int(end[1]), output.rpartition("ksmlab-end")[0], samples),
            output,
            cpu_s=60 * (user_m + system_m) + user_s + system_s,
            threads=tool.threads(job),
            relay_cpu_s=None if relay_before_s is None or relay_after_s is None else relay_after_s - relay_before_s,
        )


@contextlib.contextmanager
def opened_to(peer: Peer, balancer: tuple[str, int], beside: Local) -> Iterator[Remote]:
    """Open one port of the balancer to the peer for the length of the block. The relay runs where `beside` would."""
    with interrupts.Cleanup() as cleanup:
        with peer.listen() as listener:
            port = listener.getsockname()[1]
            descriptor = listener.fileno()
            argv = [*process.python_module("lab.load.relay"), str(descriptor), peer.address, *map(str, balancer)]
            child = process.spawn(
                [*beside.prefix, *argv],
                pass_fds=[descriptor],
                stdout=subprocess.DEVNULL,
            )
            cleanup.callback(process.end, child)
        yield Remote(peer, port, child.pid)
