"""What ansible-runner's events say about a host."""

from enum import Enum, auto
from typing import Any, NamedTuple


class Kind(Enum):
    BEGAN = auto()
    OK = auto()
    RETRY = auto()
    SKIPPED = auto()
    FAILED = auto()
    UNREACHABLE = auto()


_KINDS = {
    "runner_on_start": Kind.BEGAN,
    "runner_on_ok": Kind.OK,
    "runner_retry": Kind.RETRY,
    "runner_on_skipped": Kind.SKIPPED,
    "runner_on_failed": Kind.FAILED,
    "runner_on_unreachable": Kind.UNREACHABLE,
}


class Event(NamedTuple):
    host: str
    kind: Kind
    # The task's module, without its collection.
    action: str
    result: dict[str, Any]

    @property
    def is_failure(self) -> bool:
        return self.kind in (Kind.FAILED, Kind.UNREACHABLE)

    @property
    def is_silence(self) -> bool:
        return self.kind is Kind.UNREACHABLE or "timedout" in self.result

    @property
    def reason(self) -> str:
        items = [one for one in self.result.get("results", []) if one.get("failed") or one.get("unreachable")]
        result = items[0] if items else self.result
        message = str(result.get("msg") or result.get("censored") or "").strip().removeprefix("Task failed: ")
        if self.is_silence:
            return f"unreachable: {' '.join(message.split())[:600]}"
        # A missing Python or a refusing sudo explains itself only there.
        output = " ".join(str(result.get(key) or "") for key in ("module_stdout", "module_stderr", "stdout")).split()
        return message[:2000] + (f": {' '.join(output)[-300:]}" if output else "")


def host_event(raw: dict[str, Any]) -> Event | None:
    data = raw.get("event_data", {})
    if raw["event"] not in _KINDS or "host" not in data:
        return None
    action = str(data.get("task_action")).rpartition(".")[2]
    return Event(str(data["host"]), _KINDS[raw["event"]], action, data.get("res") or {})
