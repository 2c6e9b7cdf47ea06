"""HAProxy: its configuration, and steering and reading it through the runtime API."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jinja2

from lab import paths, process
from lab.errors import LabError
from lab.fleet.domain import BALANCER, Seat
from lab.plan.workload import Workload
from lab.sandbox.namespaces import Sandbox

API_PORT = 9999
_ERROR_COLUMNS = ("econ", "wretr", "wredis", "hrsp_1xx", "hrsp_3xx", "hrsp_4xx", "hrsp_5xx")


class BalancerTrouble(LabError):
    """HAProxy or a guest behind it stopped answering. A fresh fleet may do better."""


@dataclass(frozen=True)
class Backend:
    healthy: bool
    sessions: int
    served: int
    errors: int


def configuration(slots: int, workload: Workload) -> bytes:
    """Padded with blank lines to whole sectors, since the guest reads it from a disk."""
    template = jinja2.Template((paths.HAPROXY / "haproxy.cfg.j2").read_text(), trim_blocks=True)
    servers = [(seat.name, seat.address) for seat in map(Seat, range(1, slots + 1))]
    text: bytes = template.render(
        address=BALANCER.address, api_port=API_PORT, path=workload.path, port=workload.port, servers=servers
    ).encode()
    return text + b"\n" * (4096 - len(text) % 4096)


def parse_stats(text: str) -> dict[str, Backend]:
    """`show stat` by column name, since the columns differ between versions."""
    return {
        row["svname"]: Backend(
            # A server counts as UP before its first check, so the check's own result is needed too.
            healthy=row["status"] == "UP" and row["check_status"].lstrip("* ") == "L7OK",
            sessions=int(row["scur"]),
            served=int(row["hrsp_2xx"] or 0),
            errors=sum(int(row[column] or 0) for column in _ERROR_COLUMNS),
        )
        for row in csv.DictReader(text.removeprefix("# ").splitlines())
    }


class Balancer:
    def __init__(self, box: Sandbox) -> None:
        self._box = box

    def ask(self, command: str, timeout_s: float = 60) -> str:
        try:
            with self._box.connect(BALANCER.address, API_PORT, timeout_s) as connection:
                connection.sendall(command.encode() + b"\n")
                return b"".join(iter(lambda: connection.recv(65536), b"")).decode().strip()
        except OSError as error:
            raise BalancerTrouble(f"HAProxy does not answer: {error}") from None

    def _order(self, names: Sequence[str], *commands: str) -> None:
        lines = [command.format(f"web/{name}") for name in names for command in commands]
        for start in range(0, len(lines), 100):
            if complaint := self.ask(";".join(lines[start : start + 100])):
                raise BalancerTrouble(f"HAProxy refused '{lines[start]}': {complaint}")

    def backends(self) -> dict[str, Backend]:
        return parse_stats(self.ask("show stat -1 4 -1"))

    def withdraw(self, names: Sequence[str]) -> None:
        self._order(names, "set server {} state maint")

    def check(self, names: Sequence[str], timeout_s: float, hopeless: Callable[[], bool] = lambda: False) -> None:
        """Have each server earn its place by a real check. Checks are requests too, so they then stop."""
        self._order(names, "set server {} state ready", "enable health {}", "set server {} health down")
        waiting = list(names)

        def all_passed() -> bool:
            backends = self.backends()
            passed = [name for name in waiting if backends[name].healthy]
            self._order(passed, "disable health {}")
            waiting[:] = [name for name in waiting if name not in passed]
            if waiting and hopeless():
                raise LabError("a guest is down")
            return not waiting

        try:
            process.wait_for("HAProxy's health checks", all_passed, timeout_s=timeout_s, every_s=0.05)
        except LabError as error:
            raise BalancerTrouble(f"{', '.join(waiting)} did not pass HAProxy's health check: {error}") from None

    def settled(self) -> dict[str, Backend]:
        """The counters once no request is under way, so that none is counted on the wrong side of a measurement."""

        def idle() -> dict[str, Backend] | None:
            backends = self.backends()
            return None if any(backend.sessions for backend in backends.values()) else backends

        try:
            return process.wait_for("HAProxy to finish its requests", idle, timeout_s=90)
        except LabError as error:
            raise BalancerTrouble(str(error)) from None
