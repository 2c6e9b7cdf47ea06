"""Survey every host, and rank them by what is to gain."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from lab.cluster.ansible import Ansible, Event, EventKind, workspace
from lab.words import visible


class _Process(BaseModel):
    vm: bool
    pss_mib: float
    unmergeable: list[dict[str, Any]] = []

    @property
    def is_blocked(self) -> bool:
        """Whether KSM cannot take a good part of a VM. Every VM has a few pages of firmware."""
        return sum(obstacle.get("size_mib", 0) for obstacle in self.unmergeable) >= 1


class _Advice(BaseModel):
    enable: str
    gain_mib: float
    more_vms: int | None


class _Estimate(BaseModel):
    saving_mib: float
    left_out: list[Any] = []


class _Survey(BaseModel):
    """As much of a host's JSON as the table uses."""

    state: str
    processes: list[_Process]
    all_processes_visible: bool
    saved_mib: float | None
    memory_mib: float | None = None
    estimate: _Estimate | None = None
    advice: _Advice | None = None
    managers: list[str] = []
    risk: str | None = None


class Figures(NamedTuple):
    """The numbers in a host's row. None stands for what is unknown."""

    vms: float | None
    blocked_vms: float | None
    memory_mib: float | None
    held_mib: float | None
    saved_mib: float | None
    possible_mib: float | None
    gain_mib: float | None
    more_vms: float | None


class HostRow(NamedTuple):
    name: str
    state: str
    enable: str | None
    managed_by: str
    figures: Figures
    # The name under which this machine counts towards the totals, if that is another.
    same_as: str | None


def _figures(survey: _Survey) -> Figures:
    vms = [process for process in survey.processes if process.vm]
    seen = survey.all_processes_visible
    return Figures(
        vms=len(vms) if seen else None,
        blocked_vms=sum(vm.is_blocked for vm in vms) if seen else None,
        memory_mib=survey.memory_mib,
        held_mib=round(sum(vm.pss_mib for vm in vms), 1) if seen else None,
        saved_mib=survey.saved_mib,
        possible_mib=survey.estimate.saving_mib if survey.estimate else None,
        gain_mib=survey.advice.gain_mib if survey.advice else None,
        more_vms=(survey.advice.more_vms or 0) if survey.advice else None,
    )


@dataclass
class Inspection:
    hosts: dict[str, dict[str, Any]] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    machines: dict[str, str] = field(default_factory=dict)
    seen: set[str] = field(default_factory=set)

    def note(self, event: Event) -> None:
        self.seen.add(event.host)
        if event.is_failure:
            self.failed[event.host] = event.reason
        elif event.kind is EventKind.OK and event.action == "ksmlab":
            try:
                _Survey.model_validate(event.result.get("survey"))
            except ValidationError:
                self.failed[event.host] = "its answer is not a survey\n  fix: add -v to see it; no_log would hide it"
                return
            self.hosts[event.host] = event.result["survey"]
            self.machines[event.host] = str(event.result.get("machine", event.host))

    def same_machine(self) -> dict[str, str]:
        """Each further name of a machine, with the name that stands for it: one that saw everything, if any did."""
        first: dict[str, str] = {}
        further = {}
        for name in sorted(self.hosts, key=lambda name: (not self.hosts[name]["all_processes_visible"], name)):
            main_name = first.setdefault(self.machines[name], name)
            if main_name != name:
                further[name] = main_name
        return further

    def _surveys(self) -> dict[str, _Survey]:
        return {name: _Survey.model_validate(self.hosts[name]) for name in sorted(self.hosts)}

    def rows(self) -> list[HostRow]:
        """Rank the hosts by their gain. Without an estimate, what the VMs hold is the only bound on it."""
        same = self.same_machine()
        rows = []
        for name, survey in self._surveys().items():
            managed_by = ", ".join(manager.partition(" (")[0] for manager in survey.managers)
            enable = survey.advice.enable if survey.advice else None
            rows.append(HostRow(name, survey.state, enable, managed_by, _figures(survey), same.get(name)))
        return sorted(rows, key=lambda row: (-(row.figures.gain_mib or 0), -(row.figures.held_mib or 0), row.name))

    def notes(self) -> list[str]:
        """What the hosts' own answers say that the table cannot."""
        surveys = self._surveys()
        partial = [visible(name) for name, survey in surveys.items() if survey.estimate and survey.estimate.left_out]
        notes = [f"The estimate left out processes on {', '.join(partial)}; --json names them."] if partial else []
        return notes + sorted({visible(survey.risk) for survey in surveys.values() if survey.risk})

    def table(self) -> list[dict[str, Any]]:
        """A row for every host, those that failed too."""
        columns = ("host", "enable", "state", "managed_by", *Figures._fields, "same_as", "failed")
        lines = [{"host": row.name, **row._asdict(), **row.figures._asdict()} for row in self.rows()]
        lines += [{"host": name, "failed": reason} for name, reason in sorted(self.failed.items())]
        return [{column: line.get(column) for column in columns} for line in lines]

    def to_json(self) -> dict[str, Any]:
        return {
            "hosts": {row.name: self.hosts[row.name] for row in self.rows()},
            "failed": dict(sorted(self.failed.items())),
            "same_machine": self.same_machine(),
        }


def totals(rows: Sequence[HostRow]) -> Figures:
    """Add up the rows, each machine once. A sum with an unknown part is unknown."""
    columns = zip(*(row.figures for row in rows if row.same_as is None), strict=True)
    return Figures(*(None if None in column else sum(column) for column in columns))


def inspect(ansible: Ansible, *, estimate: bool) -> Inspection:
    inspection = Inspection()
    with workspace() as folder:
        no_result = ansible.play(folder, "inspect.yml", {"ksmlab_estimate": estimate}, inspection.note)
    inspection.failed = dict.fromkeys(inspection.seen - inspection.hosts.keys(), no_result) | inspection.failed
    return inspection
