"""A row on its way from a file into a run."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from lab.errors import BadInput
from lab.importer.question import Question
from lab.plan.arms import Arm

# Tells the user what was left out or assumed.
Note = Callable[[str], None]
MOST_LISTED = 10


@dataclass(frozen=True)
class Labels:
    """What the command line says about files that do not say it themselves."""

    vms: int | None = None
    ksm: Arm | None = None
    decimal_mark: str | None = None
    concurrency: int | None = None

    @property
    def given(self) -> dict[str, Any]:
        return {key: value for key, value in (("vms", self.vms), ("ksm", self.ksm)) if value is not None}

    def apply(self, values: dict[str, Any], where: str) -> None:
        stated = [(key, key, value) for key, value in self.given.items()]
        if self.concurrency:
            key = "clients" if values.get("tool") == "siege" or values.get("clients") else "concurrency"
            stated.append((key, "concurrency", self.concurrency))
        for key, flag, value in stated:
            if values.get(key) not in (None, value):
                raise BadInput(f"{where}: {key} is {values[key]}, but --{flag} says {value}", f"leave out --{flag}")
            values[key] = value


@dataclass(frozen=True, slots=True)
class Row:
    where: str
    values: dict[str, Any]
    question: Question = field(default_factory=Question)


def listed(items: Iterable[str], most: int = MOST_LISTED) -> str:
    found = list(dict.fromkeys(items))
    return ", ".join(found[:most]) + f" and {len(found) - most} more" * (len(found) > most)
