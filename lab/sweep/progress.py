"""What a sweep tells whoever watches it. It does so only between loads."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from lab.plan.factors import Level
from lab.results.row import Row


class Step(NamedTuple):
    repeat: int | None
    levels: Mapping[str, Level]
    vms: int


class Progress(Protocol):
    def expect(self, costs_s: Sequence[float]) -> None:
        """Roughly how long each block that is left will take."""

    def step(self, step: Step, doing: str) -> None: ...
    def measured(self, row: Row) -> None: ...
    def block_done(self) -> None: ...
