"""One plan on every host: start or find each sweep, follow it, take in its run; or stop them all."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from lab.cluster.ansible import Ansible, Event, EventKind, workspace
from lab.cluster.bundle import PlanBundle
from lab.cluster.collection import Collection
from lab.cluster.names import digest, folder_name
from lab.errors import LabError

NOT_COLLECTED = "its run has not been collected\n  fix: the same command collects or resumes it"
_GOES_ON = "\n  fix: its sweep does not depend on the connection; the same command collects or resumes it"


class Campaign:
    def __init__(self, ansible: Ansible, collection: Collection, tell: Callable[[str, str], None]) -> None:
        """`tell` gets a host's name and its latest news."""
        self._ansible = ansible
        self._collection = collection
        self._tell = tell
        self._collected_earlier = set(collection.collected())
        self._followed: set[str] = set()
        self._finished: set[str] = set()
        # These are the hosts that the inventory and --limit select. Each is added at its first event.
        self.selected: set[str] = set()
        self.restored: list[str] = []

    def _variables(self) -> dict[str, Any]:
        collected = [digest(host) for host in self._collection.collected()]
        return {"ksmlab_job": self._collection.ledger.job, "ksmlab_collected": collected}

    def _fail(self, host: str, reason: str) -> None:
        self._collection.record(host, reason)
        self._tell(host, "failed: " + reason.partition("\n")[0])

    def _receive(self, host: str, sent: Path) -> None:
        """Store the archive that a host sent. The host is done only if its sweep had finished."""
        try:
            self._collection.receive(host, sent)
        except LabError as error:
            self._fail(host, error.with_fix)
            return
        except OSError as error:
            self._fail(host, f"its run could not be stored: {error}\n  fix: the same command fetches it again")
            return
        finally:
            sent.unlink(missing_ok=True)
        if host in self._finished:
            self._collection.record(host, None)
            self._tell(host, "done")

    def _note(self, event: Event, inbox: Path) -> None:
        host = event.host
        if host not in self.selected:
            self.selected.add(host)
            if host in self._collected_earlier:
                self._tell(host, "collected earlier")
            else:
                self._collection.record(host, NOT_COLLECTED)
                self._tell(host, "checking")
        if event.is_failure:
            reason = event.reason
            if event.is_silence and host in self._followed:
                reason += _GOES_ON
            self._fail(host, reason)
        elif event.kind in (EventKind.OK, EventKind.RETRY):
            self._note_result(event, inbox)

    def _note_result(self, event: Event, inbox: Path) -> None:
        """Follow a host through the role's tasks, which are told apart by their modules."""
        host = event.host
        state = event.result.get("state")
        if event.action == "raw" and event.kind is EventKind.RETRY:
            log_lines = str(event.result.get("stdout", "")).strip().splitlines()
            self._tell(host, log_lines[-1][:200] if log_lines else "running")
        elif event.action == "fetch":
            self._receive(host, inbox / f"{folder_name(host)}.tar.gz")
        elif event.action == "ksmlab" and state == "done":
            self._finished.add(host)
        elif event.action == "ksmlab" and state == "running":
            self._followed.add(host)
            self._tell(host, "started" if event.result.get("changed") else "its sweep is still running")
        elif event.action == "ksmlab" and event.result.get("changed"):
            self._tell(host, "copying the plan and its files")

    def sweep(self, bundle: PlanBundle) -> None:
        with workspace() as folder:
            inbox = folder / "inbox"
            variables = {"ksmlab_plan": str(bundle.write(folder / "plan")), "ksmlab_files": list(bundle.files)}
            variables |= self._variables() | {"ksmlab_out": str(inbox)}
            no_result = self._ansible.play(folder, "sweep.yml", variables, lambda event: self._note(event, inbox))
        for host in self.selected:
            if self._collection.ledger.hosts[host] == NOT_COLLECTED:
                self._fail(host, no_result)

    def stop(self) -> dict[str, str]:
        """Stop every sweep. Return the hosts on which one may still be running, each with the reason."""
        failed: dict[str, str] = {}
        pending: set[str] = set()

        def note(event: Event) -> None:
            if event.kind is EventKind.BEGAN:
                pending.add(event.host)
            else:
                pending.discard(event.host)
            if event.is_failure:
                failed[event.host] = event.reason
            elif event.result.get("state") in ("stopped", "done"):
                self.restored.append(event.host)
                self._tell(event.host, "stopped and restored")

        with workspace() as folder:
            no_result = self._ansible.play(folder, "stop.yml", self._variables(), note)
        return failed | dict.fromkeys(pending, no_result)
