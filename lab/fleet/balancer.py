"""HAProxy: its configuration, and steering and reading it through the runtime API."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lab import paths, process
from lab.errors import FleetError, LabError
from lab.fleet.spec import BALANCER, POOL_NAMES, Layout, Slot
from lab.plan.workload import Workload
from lab.sandbox.namespaces import Sandbox
from lab.sandbox.templates import render

API_PORT = 9999
# Each pool has a port of its own, so that the load moves between them without a word to HAProxy.
POOL_PORTS = (80, 81)
_ERROR_COLUMNS = ("econ", "wretr", "wredis", "hrsp_1xx", "hrsp_3xx", "hrsp_4xx", "hrsp_5xx")


@dataclass(frozen=True)
class Backend:
    healthy: bool
    sessions: int
    served: int
    errors: int


def configuration(layout: Layout, workload: Workload) -> bytes:
    """Render haproxy.cfg, padded to whole sectors, since the guest reads it from a disk."""
    pools = [(POOL_NAMES[pool], POOL_PORTS[pool], layout.slots_of(pool)) for pool in range(layout.pools)]
    text = render(
        paths.HAPROXY / "haproxy.cfg.j2",
        address=BALANCER.address,
        api_port=API_PORT,
        path=workload.path,
        port=workload.port,
        pools=pools,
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
    def __init__(self, box: Sandbox, timeout_s: float) -> None:
        self._box = box
        self._timeout_s = timeout_s

    def ask(self, command: str, timeout_s: float | None = None) -> str:
        try:
            with self._box.connect(BALANCER.address, API_PORT, timeout_s or self._timeout_s) as connection:
                connection.sendall(command.encode() + b"\n")
                return b"".join(iter(lambda: connection.recv(65536), b"")).decode().strip()
        except OSError as error:
            raise FleetError(f"HAProxy does not answer: {error}") from None

    def _order(self, slots: Sequence[Slot], *commands: str) -> None:
        """Send each command for each slot, whose server's name replaces `{}`."""
        lines = [command.format(f"{POOL_NAMES[slot.pool]}/{slot.name}") for slot in slots for command in commands]
        for start in range(0, len(lines), 100):
            if complaint := self.ask(";".join(lines[start : start + 100])):
                raise FleetError(f"HAProxy refused '{lines[start]}': {complaint}")

    def backends(self) -> dict[str, Backend]:
        return parse_stats(self.ask("show stat -1 4 -1"))

    def withdraw(self, slots: Sequence[Slot]) -> None:
        self._order(slots, "set server {} state maint", "shutdown sessions server {}")

    def check(self, slots: Sequence[Slot], timeout_s: float, watch: Callable[[], None] = lambda: None) -> None:
        """Put each server into service once it passes a health check. Then stop its checks, which are requests too."""
        self._order(slots, "set server {} state ready", "enable health {}", "set server {} health down")
        waiting = list(slots)

        def all_passed() -> bool:
            backends = self.backends()
            passed = [slot for slot in waiting if backends[slot.name].healthy]
            self._order(passed, "disable health {}")
            waiting[:] = [slot for slot in waiting if slot not in passed]
            watch()
            return not waiting

        try:
            process.wait_for("HAProxy's health checks", all_passed, timeout_s=timeout_s, every_s=0.05)
        except LabError as error:
            names = ", ".join(slot.name for slot in waiting)
            raise FleetError(f"{names} did not pass HAProxy's health check: {error}") from None
